package main

import (
	"context"
	"path/filepath"
	"slices"
	"time"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/backend/embedded"
	"github.com/lethe/lethe/node"
)

func (t *trial) openEmbeddedAt(ctx context.Context, dir string, config lethe.Config) (*lethe.Store, error) {
	be, err := embedded.Open(filepath.Join(dir, "data"), filepath.Join(dir, "keys"))
	if err != nil {
		return nil, err
	}
	store, err := lethe.Open(ctx, be, config)
	if err == nil {
		t.onExit(store.Close)
	}
	return store, err
}

func (t *trial) openEmbedded(ctx context.Context, config lethe.Config) (*lethe.Store, error) {
	dir, err := t.tempDir()
	if err != nil {
		return nil, err
	}
	return t.openEmbeddedAt(ctx, dir, config)
}

// fill appends count drafts in the largest batches.
func fill(ctx context.Context, store *lethe.Store, count int, draft func(n int) archive.Draft) error {
	batch := make([]archive.Draft, 0, min(count, archive.MaxBatch))
	for n := range count {
		if batch = append(batch, draft(n)); len(batch) < cap(batch) && n < count-1 {
			continue
		}
		if _, err := store.Messages.AppendBatch(ctx, batch); err != nil {
			return err
		}
		batch = batch[:0]
	}
	return nil
}

// letheLog is a chatLog on one or more nodes of a store.
type letheLog struct {
	nodes         []*lethe.Store
	conversations []string
	// route picks the node for an append. Without it, that is the first.
	route route
	// manual says that no archiver runs.
	manual bool
}

func embeddedLethe(ctx context.Context, t *trial, tr traffic) (chatLog, error) {
	store, err := t.openEmbedded(ctx, lethe.Config{})
	if err != nil {
		return nil, err
	}
	log := &letheLog{nodes: []*lethe.Store{store}}
	return log, log.introduce(ctx, tr)
}

// introduce appends the openers on every node, which warms its caches.
func (l *letheLog) introduce(ctx context.Context, tr traffic) error {
	l.conversations = tr.conversations
	for _, store := range l.nodes {
		err := fill(ctx, store, len(tr.openers), func(n int) archive.Draft {
			draft := tr.openers[n]
			draft.ClientID = ""
			return draft
		})
		if err != nil {
			return err
		}
	}
	return l.settle(ctx)
}

func (l *letheLog) append(ctx context.Context, writer int, draft *archive.Draft) (uint64, error) {
	store := l.nodes[0]
	if l.route != nil {
		store = l.nodes[l.route(writer, draft.Conversation)]
	}
	message, err := store.Messages.Append(ctx, *draft)
	if message.Duplicate {
		return 0, err
	}
	return message.Seq, err
}

func (l *letheLog) body(ctx context.Context, conversation string, seq uint64) ([]byte, error) {
	slots, err := l.nodes[0].Messages.Get(ctx, tenant, conversation, seq)
	if err != nil {
		return nil, err
	}
	return slots[0].Message.Body, nil
}

func (l *letheLog) count(ctx context.Context) (total int, err error) {
	for names := range slices.Chunk(l.conversations, archive.MaxPage) {
		heads, err := l.nodes[0].Messages.Heads(ctx, tenant, names...)
		if err != nil {
			return 0, err
		}
		for _, head := range heads {
			total += int(head.Seq)
		}
	}
	return total, nil
}

// settle waits until the archiver has caught up.
func (l *letheLog) settle(ctx context.Context) error {
	if l.manual {
		return nil
	}
	return await(ctx, func() (bool, error) {
		backlog, err := l.nodes[0].Messages.Backlog(ctx)
		return backlog.Conversations == 0, err
	})
}

// await polls until done says so or fails, and gives up after five minutes.
func await(ctx context.Context, done func() (bool, error)) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := node.Sleep(ctx, 10*time.Millisecond); err != nil {
			return err
		}
	}
}
