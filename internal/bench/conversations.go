package main

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/audit"
)

const (
	memoryLimit mebibytes = 512
	rewrapLimit           = time.Minute
)

func manyConversations(ctx context.Context, t *trial) error {
	store, err := t.openEmbedded(ctx, lethe.Config{})
	if err != nil {
		return err
	}
	count := t.scaled(million)
	// The names are made as needed, since a million of them would count as memory.
	draft := func(n int) archive.Draft { return draftOf("conversation-"+strconv.Itoa(n), n, 0, usualBody) }
	readSome := func() error {
		for n := 0; n < count; n += 100 {
			want := draft(n)
			page, err := pageOf(ctx, store, want.Conversation, 0)
			if err != nil {
				return err
			}
			if len(page) != 1 || !bytes.Equal(page[0].Body, want.Body) {
				return fmt.Errorf("conversation %d does not have its message", n)
			}
		}
		return nil
	}
	create := func() error { return fill(ctx, store, count, draft) }
	took, err := timed(func() error {
		if t.wants(memoryKey) {
			return t.profiled(create)
		}
		return create()
	})
	if err != nil {
		return err
	}
	if err := readSome(); err != nil {
		return err
	}
	peak, err := peakMemory()
	if err != nil {
		return err
	}
	err = t.reportAs(memoryKey, float64(memoryLimit/peak),
		fmt.Sprintf("peak %v, limit %v", peak, memoryLimit), fmt.Sprintf("%d conversations made in %v", count, brief(took)))
	if err != nil || !t.wants(rewrapKey) {
		return err
	}
	return rewrap(ctx, t, store, count, readSome)
}

func rewrap(ctx context.Context, t *trial, store *lethe.Store, conversations int, readSome func() error) error {
	s, err := t.whileAppending(ctx, store, func() error { return store.MasterKeys.Rotate(ctx, tenant, by) })
	if err != nil {
		return err
	}
	status, err := store.MasterKeys.Status(ctx, tenant)
	if err != nil {
		return err
	}
	entry, err := recorded(ctx, store, audit.Query{Action: audit.MasterKeyRotated})
	if err != nil {
		return err
	}
	keys := entry.Counts["rewrapped"]
	if keys < int64(conversations) || status.Oldest != status.Newest {
		return fmt.Errorf("%d keys were rewrapped, and master keys %d to %d are left", keys, status.Oldest, status.Newest)
	}
	if err := readSome(); err != nil {
		return err
	}
	return t.reportAs(rewrapKey, rewrapLimit.Seconds()/s.took.Seconds(),
		fmt.Sprintf("%d keys in %v, limit %v", keys, brief(s.took), rewrapLimit), s.String())
}
