package audit

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/lethe/lethe/backend"
)

const (
	maxWaitingCalls = 1024
	commitTimeout   = time.Minute
)

// appender lets concurrent calls share commits. Its goroutine runs only while
// calls are waiting, so there is nothing to close.
type appender struct {
	storage *storage
	slots   chan struct{}

	mu       sync.Mutex
	queue    []*request
	draining bool
	waiters  int                // callers who still wait for the commit in flight
	abandon  context.CancelFunc // cancels that commit
}

type request struct {
	records []record
	done    chan struct{}
	index   int64
	err     error
}

func newAppender(s *storage) *appender {
	return &appender{storage: s, slots: make(chan struct{}, maxWaitingCalls)}
}

// append commits records that fit in a block, and returns the index of the first.
func (a *appender) append(ctx context.Context, records ...record) (int64, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	select {
	case a.slots <- struct{}{}:
		defer func() { <-a.slots }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	r := &request{records: records, done: make(chan struct{})}
	a.mu.Lock()
	a.queue = append(a.queue, r)
	if !a.draining {
		a.draining = true
		go a.drain()
	}
	a.mu.Unlock()

	select {
	case <-r.done:
		return r.index, r.err
	case <-ctx.Done():
		return a.leave(r, ctx.Err())
	}
}

// leave withdraws a request if it can, and says what became of it.
func (a *appender) leave(r *request, cause error) (int64, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	select {
	case <-r.done:
		return r.index, r.err
	default:
	}
	if i := slices.Index(a.queue, r); i >= 0 {
		a.queue = slices.Delete(a.queue, i, i+1)
		return 0, cause
	}
	if a.waiters--; a.waiters == 0 {
		a.abandon()
	}
	return 0, fmt.Errorf("%w: %w", backend.ErrOutcomeUnknown, cause)
}

func (a *appender) drain() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for len(a.queue) > 0 {
		requests, records := a.takeBlock()
		ctx, cancel := context.WithTimeout(context.Background(), commitTimeout)
		a.waiters, a.abandon = len(requests), cancel

		a.mu.Unlock()
		index, err := a.storage.commit(ctx, records)
		cancel()
		a.mu.Lock()

		for _, r := range requests {
			r.index, r.err = index, err
			index += int64(len(r.records))
			close(r.done)
		}
	}
	a.draining = false
}

// takeBlock removes from the queue as many requests as fit in a block.
func (a *appender) takeBlock() (requests []*request, records []record) {
	size := 0
	for _, r := range a.queue {
		size += recordBytes(r.records)
		if len(requests) > 0 && !fitsBlock(len(records)+len(r.records), size) {
			break
		}
		requests, records = append(requests, r), append(records, r.records...)
	}
	a.queue = slices.Delete(a.queue, 0, len(requests))
	return requests, records
}

func fitsBlock(records, size int) bool { return records <= maxBlockRecords && size <= maxBlockBytes }
