package main

import (
	"context"
	"time"

	"github.com/lethe/lethe/archive"
)

// letheTable is where Lethe's schema keeps archived messages.
const letheTable = "records"

// unarchived returns a backlog and two empty stores for it. None can build up
// while Lethe's archiver runs by itself, so maintenance is manual.
func (t *trial) unarchived(ctx context.Context, each int) (h history, ours *tieredLog, theirs *plainRedis, err error) {
	h, manual := t.history(each), deployment{manual: true}
	if ours, err = manual.open(ctx, t, traffic{}, 1); err == nil {
		theirs, err = manual.openPlain(t, h.names)
	}
	return h, ours, theirs, err
}

func archiveBacklog(each int) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error { return t.archiveBacklog(ctx, each) }
}

func (t *trial) archiveBacklog(ctx context.Context, each int) error {
	h, ours, hot, err := t.unarchived(ctx, each)
	if err != nil {
		return err
	}
	theirs, err := newPlainArchiver(ctx, hot, ours.cold)
	if err != nil {
		return err
	}
	archiver := func(name, table string, add func(first int) error, drain func(context.Context) error) side {
		added := 0
		return side{
			name: name, long: true,
			prepare: func(context.Context) error {
				added += h.size()
				return add(added - h.size())
			},
			turn: func(ctx context.Context, _ time.Duration) (figures, error) {
				took, err := timed(func() error { return drain(ctx) })
				return figures{rate: float64(h.size()) / took.Seconds()}, err
			},
			check: func(ctx context.Context) error { return ours.cold.expectRows(ctx, table, added) },
		}
	}
	store := ours.nodes[0]
	return t.compare(ctx,
		archiver("lethe", letheTable, func(first int) error {
			return fill(ctx, store, h.size(), func(n int) archive.Draft { return h.draft(first + n) })
		}, store.Maintain),
		archiver("plain", plainTable, func(first int) error { return hot.fill(ctx, h, first, h.size()) }, theirs.drain))
}
