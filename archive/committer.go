package archive

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/keyring"
)

const (
	maxFlights       = 2
	maxYields        = 8
	maxFlightRecords = 512
	maxFlightBytes   = 4 << 20
)

// committer gathers concurrent appends so that they share round trips and flushes.
type committer struct {
	k *Keeper

	mu      sync.Mutex
	lanes   map[keyring.Handle]*lane
	ready   []*lane
	flights int
	buffers [maxFlights]flight
}

// submit returns when each item of c has an outcome.
func (cm *committer) submit(ctx context.Context, c *call) {
	cm.mu.Lock()
	for i := range c.items {
		it := &c.items[i]
		if it.resolved = it.err != nil; it.resolved {
			continue
		}
		it.call = c
		c.waiting++
		l := cm.lanes[it.conversation.Handle]
		if l == nil {
			l = &lane{conversation: it.conversation}
			cm.lanes[it.conversation.Handle] = l
			cm.ready = append(cm.ready, l)
		}
		l.queue = append(l.queue, it)
	}
	// A lone writer flies by itself, which saves two handovers between goroutines.
	// It carries nobody else's appends, so its context ends only its own.
	if cm.flights == 0 && len(c.items) == 1 && len(cm.ready) == 1 && len(cm.ready[0].queue) == 1 && cm.ready[0].queue[0].call == c {
		cm.flights++
		cm.fly(ctx)
		cm.flights--
	}
	cm.launch()
	if c.waiting == 0 {
		cm.mu.Unlock()
		return
	}
	c.done = make(chan struct{})
	cm.mu.Unlock()

	select {
	case <-c.done:
	case <-ctx.Done():
		cm.abandon(c, ctx.Err())
	}
}

func (cm *committer) abandon(c *call, cause error) {
	cm.mu.Lock()
	defer cm.mu.Unlock()
	left := map[*lane]bool{}
	for i := range c.items {
		if it := &c.items[i]; !it.resolved {
			it.uncertain = it.uncertain || it.flying
			it.fail(cause)
			left[cm.lanes[it.conversation.Handle]] = true
		}
	}
	// Or callers that time out and retry would grow the queues while storage hangs.
	for l := range left {
		l.queue = slices.DeleteFunc(l.queue, func(it *item) bool { return it.resolved && !it.flying })
	}
}

// flightLimit lets one group of appends be sealed while a server works on another.
// An embedded log works in this process, where a second flight only splits the flush.
func (cm *committer) flightLimit() int {
	if cm.k.node.Backend.Board == nil {
		return 1
	}
	return maxFlights
}

// launch starts a flight in the background if there is work and room for one.
func (cm *committer) launch() {
	if len(cm.ready) == 0 || cm.flights == cm.flightLimit() {
		return
	}
	cm.flights++
	if !cm.k.node.Go(cm.work) {
		cm.flights--
		for _, l := range cm.ready {
			cm.fail(l, len(l.queue), backend.ErrClosed)
			delete(cm.lanes, l.conversation.Handle)
		}
		cm.ready = nil
	}
}

func (cm *committer) work(ctx context.Context) {
	for {
		cm.mu.Lock()
		// Let the writers that the last flight woke queue their next messages.
		for seen, yields := -1, 0; seen != len(cm.ready) && yields < maxYields; yields++ {
			seen = len(cm.ready)
			cm.mu.Unlock()
			runtime.Gosched()
			cm.mu.Lock()
		}
		if len(cm.ready) == 0 {
			cm.flights--
			cm.mu.Unlock()
			return
		}
		cm.fly(ctx)
		cm.mu.Unlock()
	}
}

// fly sends what is ready. It is called with the lock held, and lets go of it
// while the hot tier works.
func (cm *committer) fly(ctx context.Context) {
	f := &cm.buffers[0]
	if f.busy {
		f = &cm.buffers[1]
	}
	f.busy = true
	defer f.reset()
	cm.board(f)
	cm.launch()
	cm.mu.Unlock()
	cm.k.send(ctx, f)
	cm.mu.Lock()
	for i := range f.legs {
		cm.land(&f.legs[i])
	}
}

// board fills f from the lanes that are ready.
func (cm *committer) board(f *flight) {
	size, taken := 0, 0
	for _, l := range cm.ready {
		if len(f.items) >= maxFlightRecords || size >= maxFlightBytes {
			break
		}
		taken++
		start := len(f.items)
		size += l.take(f, size)
		if l.flying == 0 {
			delete(cm.lanes, l.conversation.Handle)
			continue
		}
		f.legs = append(f.legs, leg{lane: l, items: f.items[start:len(f.items):len(f.items)]})
	}
	cm.ready = append(cm.ready[:0], cm.ready[taken:]...)
}

// land applies the answer to one lane's append.
func (cm *committer) land(g *leg) {
	l, result := g.lane, &g.result
	l.promised, l.flying, l.detoured = 0, 0, false
	for i, it := range g.items {
		it.flying = false
		switch {
		case it.resolved:
		case result.Outcome == backend.Committed:
			it.seq, it.committed = g.after+uint64(i)+1, g.time
			it.resolve()
		case result.Outcome == backend.Duplicate && result.Seen[i] != 0:
			it.seq, it.duplicate = result.Seen[i], true
			it.resolve()
		case g.sent && errors.Is(result.Err, backend.ErrOutcomeUnknown):
			it.uncertain = true
		}
	}
	if errors.Is(result.Err, errKeyNotCached) {
		cm.detour(l)
		return
	}
	switch result.Outcome {
	case backend.Failed:
		cm.fail(l, len(g.items), result.Err)
	case backend.Moved:
		l.promised, l.after, l.time = len(g.items), result.After, result.Time
		if result.After < l.conversation.BaseSeq {
			cm.detour(l)
			return
		}
	case backend.Doubted, backend.Closed:
		cm.detour(l)
		return
	}
	cm.release(l)
}

// detour clears a lane's way in the background, so that other lanes need not wait.
func (cm *committer) detour(l *lane) {
	l.promised, l.detoured = 0, true
	for _, it := range l.queue {
		it.stalled = true
	}
	resume := func(err error) {
		if err != nil {
			// Items that came later, which are behind these, get a try of their own.
			stalled := slices.IndexFunc(l.queue, func(it *item) bool { return !it.stalled })
			if stalled < 0 {
				stalled = len(l.queue)
			}
			cm.fail(l, stalled, err)
		}
		cm.release(l)
	}
	started := cm.k.node.Go(func(ctx context.Context) {
		err := cm.k.reopen(ctx, l.conversation)
		cm.mu.Lock()
		defer cm.mu.Unlock()
		resume(err)
		cm.launch()
	})
	if !started {
		resume(backend.ErrClosed)
	}
}

func (cm *committer) release(l *lane) {
	if l.prune(); len(l.queue) == 0 {
		delete(cm.lanes, l.conversation.Handle)
	} else {
		cm.ready = append(cm.ready, l)
	}
}

// fail fails the first count items of l, and later ones of the same calls.
func (cm *committer) fail(l *lane, count int, cause error) {
	if errors.Is(cause, context.Canceled) && cm.k.node.Closed() {
		cause = backend.ErrClosed
	}
	failed := map[*call]bool{}
	for i, it := range l.queue {
		if !it.resolved && (i < count || failed[it.call]) {
			failed[it.call] = true
			it.fail(cause)
		}
	}
}
