package main

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/archive"
)

const pageSize = 50

// history is conversations of equal length, whose messages a reader can predict.
type history struct {
	names []string
	each  int
}

func (t *trial) history(each int) history {
	return history{numbered("conversation-", t.scaled(usualConversations)), each}
}

func (h history) size() int { return len(h.names) * h.each }

func (h history) draft(n int) archive.Draft { return inTurn(h.names, n, usualBody) }

// pager returns the pageSize messages after from.
type pager func(ctx context.Context, conversation string, from uint64) ([]archive.Message, error)

// read asks for a page and checks every message in it.
func (h history) read(ctx context.Context, page pager, conversation, from int) error {
	messages, err := page(ctx, h.names[conversation], uint64(from))
	if err != nil {
		return err
	}
	for i := range messages {
		m, index := &messages[i], from+i
		if m.Seq != uint64(index+1) || m.Sender == "" || m.ClientID == "" || !bytes.Equal(m.Body, bodyOf(conversation, index, usualBody)) {
			return fmt.Errorf("the message at seq %d is wrong", index+1)
		}
	}
	return expect("messages in a page", len(messages), pageSize)
}

// library is one history, in Lethe and in SQLite.
type library struct {
	history
	dir    string
	store  *lethe.Store
	sqlite *sqliteStore
}

func (t *trial) newLibrary(ctx context.Context, each int) (l *library, err error) {
	l = &library{history: t.history(each)}
	if l.dir, err = t.tempDir(); err != nil {
		return nil, err
	}
	if l.store, err = t.openEmbeddedAt(ctx, l.dir, lethe.Config{}); err != nil {
		return nil, err
	}
	if err := fill(ctx, l.store, l.size(), l.draft); err != nil {
		return nil, err
	}
	if l.sqlite, err = t.openSQLite(); err != nil {
		return nil, err
	}
	return l, l.sqlite.fill(ctx, l.history)
}

func (l *library) page(ctx context.Context, conversation string, from uint64) ([]archive.Message, error) {
	return pageOf(ctx, l.store, conversation, from)
}

func pageOf(ctx context.Context, store *lethe.Store, conversation string, from uint64) ([]archive.Message, error) {
	page, err := store.Messages.History(ctx, archive.Query{
		Tenant: tenant, Conversation: conversation, Direction: archive.Newer, From: from, Limit: pageSize,
	})
	return page.Messages, err
}

func (l *library) reopenLethe(ctx context.Context, t *trial) (err error) {
	if err = l.store.Close(); err == nil {
		l.store, err = t.openEmbeddedAt(ctx, l.dir, lethe.Config{})
	}
	return err
}

func coldPages(ctx context.Context, t *trial) error {
	l, err := t.newLibrary(ctx, 2*pageSize)
	if err != nil {
		return err
	}
	reader := func(name string, page pager, reopen func() error) side {
		return side{
			name: name,
			prepare: func(ctx context.Context) error {
				if err := reopen(); err != nil {
					return err
				}
				return awaitQuiet(ctx)
			},
			turn: func(ctx context.Context, _ time.Duration) (figures, error) {
				left := seeded(0).Perm(len(l.names))
				return drive(ctx, 1, func(time.Duration) bool { return len(left) == 0 }, func(int) error {
					conversation := left[0]
					left = left[1:]
					return l.read(ctx, page, conversation, 0)
				})
			},
		}
	}
	return t.compare(ctx,
		reader("lethe", l.page, func() error { return l.reopenLethe(ctx, t) }),
		reader("sqlite", l.sqlite.page, l.sqlite.reopen))
}

func randomPages(ctx context.Context, t *trial) error {
	l, err := t.newLibrary(ctx, 500)
	if err != nil {
		return err
	}
	reader := func(name string, page pager) side {
		rng := seeded(0)
		return side{name: name, turn: func(ctx context.Context, length time.Duration) (figures, error) {
			return drive(ctx, 1, after(length), func(int) error {
				return l.read(ctx, page, rng.IntN(len(l.names)), rng.IntN(l.each-pageSize+1))
			})
		}}
	}
	return t.compare(ctx, reader("lethe", l.page), reader("sqlite", l.sqlite.page))
}
