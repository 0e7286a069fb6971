package archive

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/random"
	"github.com/lethe/lethe/internal/table"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/node"
)

const (
	claimMarks   = 128
	queueWorkers = 32
	// maxFailedMarks is how many failed marks a drain holds before it gives up.
	maxFailedMarks = 1 << 16
	// reportedFailures is how many failures a drain's error names.
	reportedFailures = 3
	// finishTimeout bounds giving marks back after the caller has given up.
	finishTimeout = 5 * time.Second
)

type markWorker func(context.Context, backend.Mark) (next []backend.Mark, err error)

// drainer is one pass over a queue. Marks that fail stay claimed until it ends, so
// that they hold up no others, and then wait again with their due time unchanged.
type drainer struct {
	k    *Keeper
	work markWorker

	mu       sync.Mutex
	failures []error
	failed   map[backend.Mark]bool
	// held is the failed marks by claim. A mark whose claim ran out is in several.
	held      map[uint64][]backend.Mark
	heldCount int
}

// drain works through the marks that are due. With wait, it also outlasts other
// nodes' claims on them.
func (k *Keeper) drain(ctx context.Context, queue backend.Queue, wait bool, work markWorker) error {
	d := drainer{k: k, work: work, failed: map[backend.Mark]bool{}, held: map[uint64][]backend.Mark{}}
	err := d.run(ctx, queue, wait)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), finishTimeout)
	defer cancel()
	for token, marks := range d.held {
		// If this fails too, the claim runs out by itself.
		_ = k.hot.Finish(ctx, token, marks, marks)
	}
	return errors.Join(append(d.failures, err)...)
}

func (d *drainer) run(ctx context.Context, queue backend.Queue, wait bool) error {
	k := d.k
	for through := backend.Time(backend.MaxSeq); d.heldCount < maxFailedMarks; {
		now, err := k.node.TrustedNow()
		if err != nil {
			return err
		}
		// It follows a clock that is set back: marks that are not due would come round at once.
		through = min(through, now)
		claim := backend.Claim{Queue: queue, Through: through, Limit: claimMarks, Token: random.Token(), Lease: k.node.JobLease()}
		marks, err := k.hot.Claim(ctx, claim)
		switch {
		case err != nil:
		case len(marks) > 0:
			err = d.serve(ctx, claim.Token, marks)
		case !wait || d.heldCount > 0:
			return nil
		default:
			if backlog, err := k.hot.Backlog(ctx, queue, through); err != nil || backlog.Marks == 0 {
				return err
			}
			err = node.Sleep(ctx, 10*time.Millisecond)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// serve works on the marks of one claim. Those of one log take turns, because
// each ends in a swap that would make the others start over.
func (d *drainer) serve(ctx context.Context, token uint64, marks []backend.Mark) error {
	slices.SortFunc(marks, func(a, b backend.Mark) int { return cmp.Compare(a.Tag, b.Tag) })
	byLog := map[backend.LogID][]backend.Mark{}
	for _, mark := range marks {
		byLog[mark.Log] = append(byLog[mark.Log], mark)
	}
	var done, next []backend.Mark
	logs := slices.Collect(maps.Values(byLog))
	_ = inParallel(len(logs), queueWorkers, func(i int) error {
		for _, mark := range logs[i] {
			more, ok := d.try(ctx, mark)
			d.mu.Lock()
			if ok {
				done, next = append(done, mark), append(next, more...)
			} else {
				d.held[token], d.heldCount = append(d.held[token], mark), d.heldCount+1
			}
			d.mu.Unlock()
		}
		return nil
	})
	if len(done) == 0 {
		// One tenant's trouble must not stop the pass. An outage should.
		_, err := d.k.readLedger(ctx, backend.LogID{})
		return cmp.Or(ctx.Err(), err)
	}
	err := d.k.hot.Finish(ctx, token, done, next)
	if err != nil {
		d.held[token] = marks
	}
	return err
}

// try works on a mark, unless it has already failed in this pass.
func (d *drainer) try(ctx context.Context, mark backend.Mark) (next []backend.Mark, ok bool) {
	d.mu.Lock()
	failed := d.failed[mark]
	d.mu.Unlock()
	if failed {
		return nil, false
	}
	err := table.Retry(ctx, func() (err error) {
		next, err = d.work(ctx, mark)
		return err
	})
	if err == nil || errors.Is(err, keyring.ErrErased) {
		return next, true
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.failed[mark] = true; len(d.failures) < reportedFailures {
		d.failures = append(d.failures, err)
	}
	return nil, false
}
