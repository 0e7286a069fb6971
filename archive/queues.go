package archive

import (
	"context"
	"errors"
	"time"

	"github.com/lethe/lethe/backend"
)

// The queues of marks. Their values are stored.
const (
	// queueArchive is the archiver's outbox: logs with records to copy.
	queueArchive backend.Queue = 1
	// queueSweep has blocks of the hot log with records to remove.
	queueSweep backend.Queue = 2
	// queueReview has cold buckets whose ledger or TTLs need attention.
	queueReview backend.Queue = 3
)

// Archive copies to the cold tier all that was committed before the call.
// With wait it also outlasts other nodes' claims on that work.
func (k *Keeper) Archive(ctx context.Context, wait bool) error {
	if k.cold == nil {
		return nil
	}
	return k.drain(ctx, queueArchive, wait, func(ctx context.Context, mark backend.Mark) ([]backend.Mark, error) {
		return nil, k.archive(ctx, conversationLog{id: mark.Log})
	})
}

// Sweep removes from both tiers what is due and not held.
func (k *Keeper) Sweep(ctx context.Context, wait bool) error {
	err := k.drain(ctx, queueSweep, wait, k.sweep)
	if k.cold != nil {
		err = errors.Join(err, k.drain(ctx, queueReview, wait, k.review))
	}
	return err
}

// Backlog is what the archiver has yet to copy.
type Backlog struct {
	// Conversations is how many have records that are only in the hot tier. One
	// that is being archived may count twice.
	Conversations int
	// Lag is the age of the oldest such record. Losing the hot tier now would
	// lose at most this much.
	Lag time.Duration
}

// Backlog returns the archiver's backlog, over all nodes. With one tier there is none.
func (m *MessageStore) Backlog(ctx context.Context) (Backlog, error) {
	backlog, err := m.k.hot.Backlog(ctx, queueArchive, backend.MaxSeq)
	if err != nil || backlog.Marks == 0 {
		return Backlog{}, err
	}
	return Backlog{backlog.Marks, max(0, m.k.node.Now().Sub(backlog.Oldest))}, nil
}
