package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/audit"
)

const (
	million          = 1_000_000
	meanwhileWriters = 4
)

var by = audit.By{Actor: "bench", Reason: "measurement"}

// strain is how a store fared during a long job.
type strain struct {
	took    time.Duration
	peak    mebibytes
	appends figures
}

func (s strain) String() string {
	return fmt.Sprintf("peak %v | appends meanwhile %v, slowest %v", s.peak, s.appends, brief(s.appends.slowest))
}

// whileAppending runs a job while writers append to other conversations of the tenant.
func (t *trial) whileAppending(ctx context.Context, store *lethe.Store, job func() error) (s strain, err error) {
	tr, log := synthetic(numbered("busy-", 100), usualBody, evenly(100)), &letheLog{nodes: []*lethe.Store{store}}
	if err := log.introduce(ctx, tr); err != nil {
		return s, err
	}
	load, err := newAppends(ctx, log, tr, meanwhileWriters)
	if err != nil {
		return s, err
	}
	if err := resetPeakMemory(); err != nil {
		return s, err
	}
	var (
		done  atomic.Bool
		group errgroup.Group
	)
	group.Go(func() (err error) {
		s.appends, err = load.until(ctx, func(time.Duration) bool { return done.Load() })
		return err
	})
	group.Go(func() error {
		defer done.Store(true)
		return t.profiled(func() (err error) {
			s.took, err = timed(job)
			return err
		})
	})
	if err := group.Wait(); err != nil {
		return s, err
	}
	if s.peak, err = peakMemory(); err != nil {
		return s, err
	}
	return s, load.check(ctx)
}

// recorded returns the first audit entry of an action that says it is done.
func recorded(ctx context.Context, store *lethe.Store, q audit.Query) (audit.Entry, error) {
	page, err := store.Audit.Entries(ctx, q)
	if err != nil {
		return audit.Entry{}, err
	}
	for _, entry := range page.Entries {
		if entry.Result == audit.Done {
			return entry, nil
		}
	}
	return audit.Entry{}, fmt.Errorf("the audit log has no %s", q.Action)
}
