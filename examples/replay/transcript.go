package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"time"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/archive"
)

const (
	batchMessages = 2000
	batchBytes    = 16 << 20
)

// transcript is a running hash of each conversation, so that comparing a large
// log needs no copy of it.
type transcript struct {
	order    []string
	hashes   map[string]hash.Hash
	messages int
	repeats  int
}

func addMessage(h hash.Hash, sender, clientID string, sentAt time.Time, body []byte) {
	h.Write(fmt.Appendf(nil, "%q %q %d %q\n", sender, clientID, sentAt.UnixMicro(), body))
}

func appendLog(ctx context.Context, store *lethe.Store, file io.Reader) (*transcript, error) {
	t := &transcript{hashes: map[string]hash.Hash{}}
	var batch []line
	size := 0
	for l, err := range readLog(file) {
		if err != nil {
			return nil, err
		}
		if batch, size = append(batch, l), size+len(l.draft.Body); len(batch) == batchMessages || size >= batchBytes {
			if err := t.append(ctx, store, batch); err != nil {
				return nil, err
			}
			batch, size = batch[:0], 0
		}
	}
	if err := t.append(ctx, store, batch); err != nil {
		return nil, err
	}
	if t.messages == 0 {
		return nil, errors.New("the file has no messages")
	}
	return t, nil
}

func (t *transcript) append(ctx context.Context, store *lethe.Store, batch []line) error {
	drafts := make([]archive.Draft, len(batch))
	for i, l := range batch {
		drafts[i] = l.draft
	}
	results, err := store.Messages.AppendBatch(ctx, drafts)
	if failed, ok := errors.AsType[*archive.DraftError](err); ok {
		return fmt.Errorf("line %d: %w", batch[failed.Index].number, failed.Err)
	}
	if err != nil {
		return err
	}
	for i, d := range drafts {
		if results[i].Message.Duplicate {
			t.repeats++
			continue
		}
		if t.hashes[d.Conversation] == nil {
			t.order, t.hashes[d.Conversation] = append(t.order, d.Conversation), sha256.New()
		}
		addMessage(t.hashes[d.Conversation], d.Sender, d.ClientID, d.SentAt, d.Body)
		t.messages++
	}
	return nil
}

// compare reads conversations from the store, and fails if one differs from the log.
func (t *transcript) compare(ctx context.Context, store *lethe.Store, conversations []string) error {
	for _, conversation := range conversations {
		stored := sha256.New()
		query := archive.Query{Tenant: tenant, Conversation: conversation, Direction: archive.Newer, Limit: 500}
		for more := true; more; {
			page, err := store.Messages.History(ctx, query)
			if err != nil {
				return err
			}
			for _, m := range page.Messages {
				if m.SentAt.Equal(m.CommittedAt) {
					m.SentAt = time.Time{} // the log gave none
				}
				addMessage(stored, m.Sender, m.ClientID, m.SentAt, m.Body)
			}
			query, more = query.After(page), page.More
		}
		if !bytes.Equal(stored.Sum(nil), t.hashes[conversation].Sum(nil)) {
			return fmt.Errorf("conversation %q came back changed", conversation)
		}
	}
	return nil
}

// digest is a short hash of the whole log.
func (t *transcript) digest() []byte {
	var all []byte
	for _, conversation := range t.order {
		all = t.hashes[conversation].Sum(fmt.Appendf(all, "%q", conversation))
	}
	sum := sha256.Sum256(all)
	return sum[:8]
}
