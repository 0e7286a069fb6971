package audit

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/trace"
	"golang.org/x/crypto/cryptobyte"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/subject"
)

const (
	leafVersion = 1
	saltBytes   = 16
	textPurpose = "audit/text"
)

// leaf is the public part of an entry. The tree holds it as one line of JSON.
type leaf struct {
	Version  int              `json:"v"`
	Action   Action           `json:"action"`
	Result   Result           `json:"result"`
	Time     time.Time        `json:"time"`
	Tenant   string           `json:"tenant,omitempty"`
	Subject  Hash             `json:"subject,omitzero"`
	Actor    Hash             `json:"actor,omitzero"`
	Text     Hash             `json:"text"` // of the salted actor and reason; no two leaves share it
	Ref      string           `json:"ref,omitempty"`
	PolicyID string           `json:"policy,omitempty"`
	TraceID  string           `json:"trace,omitempty"`
	Counts   map[string]int64 `json:"counts,omitempty"`
	attachment
}

// attachment has the fields that only the log's own actions use.
type attachment struct {
	Digest      Hash   `json:"digest,omitzero"`
	Endorsement string `json:"endorsement,omitempty"`
	Pruned      []run  `json:"pruned,omitempty"`
}

// run is the indexes from its first number up to, but without, its second.
type run [2]int64

func parseLeaf(data []byte) (leaf, error) {
	var f leaf
	err := json.Unmarshal(data, &f)
	switch {
	case f.Version > leafVersion:
		return leaf{}, fmt.Errorf("audit entry: %w", backend.ErrNewerFormat)
	case err != nil || f.Version != leafVersion:
		return leaf{}, tampered("an entry is malformed")
	}
	return f, nil
}

// leafField returns a string field that needs no escapes, many times faster than
// parseLeaf. Nothing else can match: quotes in strings are escaped, and the only
// nested values are numbers.
func leafField(data []byte, name string) []byte {
	_, rest, _ := bytes.Cut(data, []byte(`"`+name+`":"`))
	value, _, _ := bytes.Cut(rest, []byte(`"`))
	return value
}

// subjects returns the hashes by which a leaf is looked up and held.
func (f leaf) subjects() []Hash {
	var hashes []Hash
	for _, hash := range []Hash{f.Subject, f.Actor} {
		if hash != (Hash{}) {
			hashes = append(hashes, hash)
		}
	}
	return hashes
}

func (f leaf) entry(index int64) Entry {
	return Entry{
		Index: index, Time: f.Time, ActorHash: f.Actor, TraceID: f.TraceID, Digest: f.Digest,
		Event: Event{
			Action: f.Action, Tenant: f.Tenant, Subject: f.Subject, Result: f.Result,
			Ref: f.Ref, PolicyID: f.PolicyID, Counts: f.Counts,
		},
	}
}

// newRecord encodes an event and seals its free text.
func (l *Log) newRecord(ctx context.Context, e Event, extra attachment) (record, error) {
	if err := e.validate(); err != nil {
		return record{}, err
	}
	text := encodeText(e.By)
	f := leaf{
		Version: leafVersion, Action: e.Action, Result: e.Result, Time: backend.TimeOf(l.config.Now()).UTC(),
		Tenant: e.Tenant, Subject: e.Subject, Text: sha256.Sum256(text),
		Ref: e.Ref, PolicyID: e.PolicyID, Counts: e.Counts, attachment: extra,
	}
	if e.By.Actor != "" {
		f.Actor = l.Hash(subject.User(e.Tenant, e.By.Actor))
	}
	if span := trace.SpanContextFromContext(ctx); span.HasTraceID() {
		f.TraceID = span.TraceID().String()
	}
	data, err := json.Marshal(f)
	if err != nil {
		return record{}, fmt.Errorf("encode an audit entry: %w", err)
	}
	sealed, err := l.sealer.SealInternal(ctx, textPurpose, text)
	if err != nil {
		return record{}, fmt.Errorf("seal an audit entry: %w", err)
	}
	return record{leaf: data, sealed: sealed}, nil
}

// encodeText lays out: salt, length of the actor (2 bytes), actor, reason.
func encodeText(by By) []byte {
	text := make([]byte, saltBytes, saltBytes+2+len(by.Actor)+len(by.Reason))
	_, _ = rand.Read(text) // never fails
	text = append(text, byte(len(by.Actor)>>8), byte(len(by.Actor)))
	return append(append(text, by.Actor...), by.Reason...)
}

func (l *Log) openText(ctx context.Context, f leaf, sealed []byte) (By, error) {
	text, err := l.sealer.OpenInternal(ctx, textPurpose, sealed)
	if err != nil {
		return By{}, fmt.Errorf("open an audit entry: %w", err)
	}
	var actor cryptobyte.String
	rest := cryptobyte.String(text)
	if sha256.Sum256(text) != f.Text || !rest.Skip(saltBytes) || !rest.ReadUint16LengthPrefixed(&actor) {
		return By{}, tampered("an actor and reason are not those of their entry")
	}
	return By{Actor: string(actor), Reason: string(rest)}, nil
}
