package archive

import (
	"context"
	"errors"
	"time"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/wire"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/retention"
)

// unsealed is a record before it has a seq.
type unsealed struct {
	header
	plaintext []byte
	bucket    uint64
}

// retain gives u a decision's expiry, and the time bucket that it calls for.
func (u *unsealed) retain(ctx context.Context, conversation *keyring.Identity, decision retention.Decision, now backend.Time) (err error) {
	u.policy, u.expiry = decision.Policy, decision.Expiry
	if !decision.Bucketed {
		u.bucket = 0
		return nil
	}
	u.bucket, err = conversation.Bucket(ctx, now, decision.Expiry)
	return err
}

// seal appends u's entry to dst, which is empty.
func (u *unsealed) seal(ctx context.Context, dst []byte, conversation *keyring.Identity, seq uint64, kept bool, stamp uint32) (backend.Entry, error) {
	var buffer [maxHeaderSize]byte
	encoded := u.appendTo(buffer[:0])
	dst = wire.AppendBytes(beginEntry(dst, recordType(kept), stamp), encoded)
	binding := keyring.Binding{Purpose: recordPurpose, Seq: seq, Header: dst[len(dst)-len(encoded):]}
	dst, err := conversation.Seal(ctx, dst, u.plaintext, &binding, u.bucket)
	if err != nil {
		return backend.Entry{}, err
	}
	return finishEntry(seq, dst), nil
}

// errKeyExpired means that a record's time bucket has been destroyed. The record
// has expired, whatever this node's clock says.
var errKeyExpired = errors.New("the record's time bucket is destroyed")

// decrypt returns a record's plaintext, overwriting its ciphertext.
func (k *Keeper) decrypt(ctx context.Context, conversation *keyring.Identity, e *entry) ([]byte, error) {
	binding := keyring.Binding{Purpose: recordPurpose, Seq: e.First, Header: e.clearHeader}
	plaintext, err := conversation.Open(ctx, e.ciphertext, &binding)
	switch {
	case err == nil:
		return plaintext, nil
	case errors.Is(err, keyring.ErrErased):
		// This log has one generation, so a record that names another is forged.
		if _, err := k.keys.Reread(ctx, conversation); err != nil {
			return nil, err
		}
		if keyring.BucketOf(e.ciphertext) != 0 {
			return nil, errKeyExpired
		}
		err = keyring.ErrTampered
	case !errors.Is(err, keyring.ErrTampered) && !errors.Is(err, keyring.ErrUnknownKey):
		return nil, err
	}
	return nil, &RecordError{Seq: e.First, Err: err}
}

// opener turns the records of one conversation into messages.
type opener struct {
	k            *Keeper
	conversation *keyring.Identity

	// Neighbours tend to share these.
	sender      keyring.Handle
	senderName  string
	contentType string
}

func (o *opener) open(ctx context.Context, e *entry, m *Message) error {
	plaintext, err := o.k.decrypt(ctx, o.conversation, e)
	if err != nil {
		return err
	}
	c, err := parseContent(plaintext)
	if err != nil {
		return &RecordError{Seq: e.First, Err: err}
	}
	if e.sender != o.sender || o.senderName == "" {
		if o.senderName, err = o.conversation.NameOf(ctx, e.sender); err != nil {
			return err
		}
		o.sender = e.sender
	}
	if string(c.contentType) != o.contentType {
		o.contentType = string(c.contentType)
	}
	m.Sender, m.ClientID, m.ContentType, m.Body = o.senderName, string(c.clientID), o.contentType, c.body
	e.describe(e.First, m)
	return nil
}

func (h *header) describe(seq uint64, m *Message) {
	m.Seq, m.ID, m.Class, m.EndToEnd = seq, h.id, h.class, h.flags&flagEndToEnd != 0
	m.CommittedAt, m.ExpiresAt = h.committed.UTC(), h.expiry.UTC()
	if m.SentAt = m.CommittedAt; h.flags&flagSentAt != 0 {
		m.SentAt = time.UnixMicro(int64(h.sent)).UTC()
	}
}
