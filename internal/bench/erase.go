package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/audit"
	"github.com/lethe/lethe/erasure"
	"github.com/lethe/lethe/subject"
)

// erased is how long an erasure took to destroy the key, and to return.
type erased struct{ key, whole time.Duration }

func (e erased) String() string { return fmt.Sprintf("key %v whole %v", brief(e.key), brief(e.whole)) }

func largeErasure(ctx context.Context, t *trial) error {
	const few = 10
	store, err := t.openEmbedded(ctx, lethe.Config{EnableErasure: true})
	if err != nil {
		return err
	}
	// The large one goes between small ones, so that they meet the same store.
	many := t.scaled(million)
	sizes := []int{few, few, few, many, few, few}
	names := numbered("conversation-", len(sizes))
	for i, size := range sizes {
		if err := fill(ctx, store, size, func(n int) archive.Draft { return draftOf(names[i], i, n, usualBody) }); err != nil {
			return err
		}
	}
	results := map[int][]erased{}
	for i, size := range sizes {
		if err := awaitQuiet(ctx); err != nil {
			return err
		}
		e, err := t.erase(ctx, store, names[i])
		if err != nil {
			return err
		}
		results[size] = append(results[size], e)
	}
	typical := func(size int) erased {
		return erased{
			key:   median(results[size], func(e erased) time.Duration { return e.key }),
			whole: median(results[size], func(e erased) time.Duration { return e.whole }),
		}
	}
	small, large := typical(few), typical(many)
	return t.report(small.key.Seconds()/large.key.Seconds(), fmt.Sprintf("%d messages: %v", many, large), fmt.Sprintf("%d messages: %v", few, small))
}

func (t *trial) erase(ctx context.Context, store *lethe.Store, conversation string) (e erased, err error) {
	var start time.Time
	target := subject.Conversation(tenant, conversation)
	err = t.profiled(func() error {
		start = time.Now()
		receipt, err := store.Deleter.Erase(ctx, target, by)
		e.whole = time.Since(start)
		if err == nil && (!receipt.Existed || receipt.State != erasure.Destroyed && receipt.State != erasure.Final) {
			return fmt.Errorf("the receipt says %s, and existed %t", receipt.State, receipt.Existed)
		}
		return err
	})
	if err != nil {
		return e, err
	}
	if _, err := pageOf(ctx, store, conversation, 0); !errors.Is(err, lethe.ErrErased) {
		return e, errors.Join(errors.New("an erased conversation does not say so"), err)
	}
	entry, err := recorded(ctx, store, audit.Query{Subject: target, Action: audit.KeyDestroyed})
	e.key = entry.Time.Sub(start)
	return e, err
}
