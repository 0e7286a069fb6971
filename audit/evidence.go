package audit

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/gowebpki/jcs"

	"github.com/lethe/lethe/internal/input"
	"github.com/lethe/lethe/subject"
)

const (
	maxDocumentBytes = 16 << 20
	maxExactInteger  = 1<<53 - 1
)

// Evidence is a business event to anchor in the log.
type Evidence struct {
	// Document is JSON of up to 16 MiB. Only its digest is stored, and that is
	// published: a document that could be guessed needs a random field.
	Document []byte
	Subject  subject.Subject // zero for the whole store
	By       By              // required
	Ref      string          // published as it stands
}

// Anchor records the digest of a document and returns a proof of that, to be kept
// with the document. Each call adds an entry.
func (l *Log) Anchor(ctx context.Context, evidence Evidence) (InclusionProof, error) {
	if err := validateHostInput(evidence.Subject, evidence.By); err != nil {
		return InclusionProof{}, err
	}
	digest, err := digestDocument(evidence.Document)
	if err != nil {
		return InclusionProof{}, err
	}
	index, err := l.append(ctx, Event{
		Action: EvidenceAnchored, Tenant: evidence.Subject.Tenant(), Subject: l.Hash(evidence.Subject),
		By: evidence.By, Result: Done, Ref: evidence.Ref,
	}, attachment{Digest: digest})
	if err != nil {
		return InclusionProof{}, err
	}
	proof, err := l.ProveInclusion(ctx, index)
	if err != nil {
		return InclusionProof{}, partlyWritten("the evidence is entry "+strconv.FormatInt(index, 10)+", but has no proof yet", err)
	}
	return proof, nil
}

// VerifyEvidence is Verify, and also checks that the entry anchors the document.
// The order of keys and the spelling of strings and numbers do not matter.
func (p InclusionProof) VerifyEvidence(first PublicKey, document []byte) (Entry, error) {
	digest, err := digestDocument(document)
	if err != nil {
		return Entry{}, err
	}
	entry, err := p.Verify(first)
	if err != nil {
		return Entry{}, err
	}
	if entry.Action != EvidenceAnchored || entry.Digest != digest {
		return Entry{}, tampered("entry %d does not anchor this document", p.Index)
	}
	return entry, nil
}

// digestDocument returns the SHA-256 of a document's RFC 8785 form.
func digestDocument(document []byte) (Hash, error) {
	if err := input.AtMost("document", len(document), maxDocumentBytes); err != nil {
		return Hash{}, err
	}
	canonical, err := jcs.Transform(document)
	if err != nil || !json.Valid(document) {
		// The library's error quotes the document.
		return Hash{}, input.Invalid("document", "is not JSON with unique keys and valid Unicode")
	}
	if hasInexactInteger(document) {
		return Hash{}, input.Invalid("document", "has an integer beyond 2^53-1, which must be written as a string")
	}
	return sha256.Sum256(canonical), nil
}

// hasInexactInteger looks for integers that RFC 8785 would round, so that
// documents with different ids would share a digest.
func hasInexactInteger(document []byte) bool {
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.UseNumber()
	for {
		token, err := decoder.Token()
		if err != nil {
			return false
		}
		if n, ok := token.(json.Number); ok && !strings.ContainsAny(string(n), ".eE") {
			if value, err := n.Int64(); err != nil || value > maxExactInteger || value < -maxExactInteger {
				return true
			}
		}
	}
}
