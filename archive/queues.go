package archive

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/random"
	"github.com/lethe/lethe/internal/table"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/node"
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

const (
	claimMarks   = 128
	queueWorkers = 32
	// finishTimeout bounds giving marks back after the caller has given up.
	finishTimeout = 5 * time.Second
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
	// Conversations is how many have records that are only in the hot tier.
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

type markWorker func(context.Context, backend.Mark) (next []backend.Mark, err error)

// drain works through the marks that are due. Those that fail stay claimed until
// it returns, so that they hold up no others, and then wait again.
func (k *Keeper) drain(ctx context.Context, queue backend.Queue, wait bool, work markWorker) (failure error) {
	through, err := k.node.TrustedNow()
	if err != nil {
		return err
	}
	failed, failures := map[uint64][]backend.Mark{}, 0
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), finishTimeout)
		defer cancel()
		for token, marks := range failed {
			// If this fails too, the claim runs out by itself.
			_ = k.hot.Finish(ctx, token, marks, marks)
		}
	}()
	for failures < 8*claimMarks {
		claim := backend.Claim{Queue: queue, Through: through, Limit: claimMarks, Token: random.Token(), Lease: k.node.JobLease()}
		marks, err := k.hot.Claim(ctx, claim)
		if err != nil {
			return errors.Join(failure, err)
		}
		if len(marks) == 0 {
			if !wait || failure != nil {
				break
			}
			if backlog, err := k.hot.Backlog(ctx, queue, through); err != nil || backlog.Marks == 0 {
				return err
			}
			if err := node.Sleep(ctx, 10*time.Millisecond); err != nil {
				return err
			}
			continue
		}
		var (
			mu         sync.Mutex
			done, next []backend.Mark
		)
		_ = inParallel(len(marks), queueWorkers, func(i int) error {
			var more []backend.Mark
			err := table.Retry(ctx, func() (err error) {
				more, err = work(ctx, marks[i])
				return err
			})
			mu.Lock()
			defer mu.Unlock()
			if err == nil || errors.Is(err, keyring.ErrErased) {
				done, next = append(done, marks[i]), append(next, more...)
				return nil
			}
			if failures++; failures <= 3 {
				failure = errors.Join(failure, err)
			}
			failed[claim.Token] = append(failed[claim.Token], marks[i])
			return nil
		})
		if len(done) == 0 && errors.Is(failure, backend.ErrUnavailable) || ctx.Err() != nil {
			failed[claim.Token] = marks
			return errors.Join(failure, ctx.Err())
		}
		if err := k.hot.Finish(ctx, claim.Token, done, next); err != nil {
			return errors.Join(failure, err)
		}
	}
	return failure
}
