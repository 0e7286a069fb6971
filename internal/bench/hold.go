package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/retention"
	"github.com/lethe/lethe/subject"
)

const holdLimit = time.Minute

func largeHold(ctx context.Context, t *trial) error {
	var ahead atomic.Int64
	store, err := t.openEmbedded(ctx, lethe.Config{Now: func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }})
	if err != nil {
		return err
	}
	// These messages live for an hour, and those appended meanwhile for the default.
	h, scope := t.history(1000), retention.ForTenant(tenant)
	if _, err := store.Policies.Set(ctx, scope, retention.Policy{Lifetime: time.Hour}, by); err != nil {
		return err
	}
	if err := errors.Join(fill(ctx, store, h.size(), h.draft), store.Policies.Clear(ctx, scope, by)); err != nil {
		return err
	}
	expectHeld := func(want int) error {
		report, err := store.Compliance.Patrol(ctx)
		if err != nil {
			return err
		}
		return errors.Join(expect("held messages", report.Held, int64(want)), expect("overdue messages", report.Overdue, 0))
	}
	var hold retention.Hold
	steps := []struct {
		name string
		run  func() error
	}{
		{"place", func() (err error) {
			hold, err = store.Holds.Place(ctx, subject.Tenant(tenant), by)
			return err
		}},
		{"rescue", func() error {
			return await(ctx, func() (bool, error) {
				current, err := store.Holds.Get(ctx, hold.ID)
				return current.Rescue.Done, err
			})
		}},
		{"sweep under the hold", func() error {
			ahead.Store(int64(3 * retention.Day))
			return store.Maintain(ctx)
		}},
		{"", func() error { return expectHeld(h.size()) }},
		{"release and cleanup", func() error {
			return errors.Join(store.Holds.Release(ctx, hold.ID, by), store.Maintain(ctx))
		}},
	}
	var total time.Duration
	times := fmt.Sprintf("%d messages", h.size())
	s, err := t.whileAppending(ctx, store, func() error {
		for _, step := range steps {
			took, err := timed(step.run)
			if err != nil {
				return err
			}
			// A step without a name is a check.
			if step.name != "" {
				total, times = total+took, fmt.Sprintf("%s, %s %v", times, step.name, brief(took))
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := expectHeld(0); err != nil {
		return err
	}
	return t.report(holdLimit.Seconds()/total.Seconds(), fmt.Sprintf("%s, limit %v", times, holdLimit), s.String())
}
