package archive

import (
	"errors"
	"sync/atomic"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/keyring"
)

// call is one Append or AppendBatch.
type call struct {
	items []item

	// The committer's lock guards the rest.
	waiting int
	done    chan struct{} // made only by a caller that has to wait
}

// item is one draft on its way to the hot log.
type item struct {
	unsealed
	conversation *keyring.Identity
	dedup        backend.DedupKey

	// The committer's lock guards the rest, until the call is done or abandoned.
	call      *call
	flying    bool
	stalled   bool // it has waited for a detour
	uncertain bool // an earlier try may have been stored
	resolved  bool
	seq       uint64
	duplicate bool
	err       error
}

// position is where this node last saw a conversation's head. It is only a
// guess, which saves a round trip when it is right.
type position struct{ head, time atomic.Int64 }

// lane is the queue of one conversation. It has one append under way at most.
type lane struct {
	conversation *keyring.Identity
	queue        []*item
	// flying is how many items at the front of the queue are under way.
	flying int
	// promised, if not 0, is the number of records that after and time are for.
	promised int
	after    uint64
	time     backend.Time
	// detoured is set for the first flight after a detour.
	detoured bool
}

// take moves items from the front of l into f, and returns their size.
func (l *lane) take(f *flight, used int) (size int) {
	l.prune()
	limit := min(len(l.queue), maxFlightRecords-len(f.items))
	if l.promised != 0 {
		limit = min(len(l.queue), l.promised)
	}
	if limit > 1 {
		if f.keys == nil {
			f.keys = map[backend.DedupKey]bool{}
		}
		clear(f.keys)
	}
	for _, it := range l.queue[:limit] {
		if l.flying > 0 && l.promised == 0 && used+size >= maxFlightBytes {
			break
		}
		if limit > 1 {
			if f.keys[it.dedup] {
				break // a repeat waits for the first one's outcome
			}
			f.keys[it.dedup] = true
		}
		it.flying = true
		l.flying++
		f.items = append(f.items, it)
		size += len(it.plaintext)
	}
	return size
}

// prune drops resolved items from the front of the queue, as far as a flight reaches.
func (l *lane) prune() {
	for {
		front := min(len(l.queue), maxFlightRecords)
		kept := front
		for i := front - 1; i >= 0; i-- {
			if it := l.queue[i]; !it.resolved {
				kept--
				l.queue[kept] = it
			}
		}
		if kept == 0 {
			return
		}
		clear(l.queue[:kept])
		l.queue = l.queue[kept:]
	}
}

func (it *item) fail(cause error) {
	switch {
	case it.uncertain:
		it.err = unknown(cause)
	case errors.Is(cause, backend.ErrOutcomeUnknown):
		it.err = notStored(cause)
	default:
		it.err = cause
	}
	it.resolve()
}

func (it *item) resolve() {
	it.resolved = true
	if it.call.waiting--; it.call.waiting == 0 && it.call.done != nil {
		close(it.call.done)
	}
}
