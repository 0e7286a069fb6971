package embedded

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/lethe/lethe/backend"
)

// knownMarks is how many waiting marks are remembered.
const knownMarks = 1 << 15

// agenda stores marks as a set ordered by queue, due time, log and tag. Claims
// live in memory, so they end with the process.
type agenda struct {
	queues map[backend.Queue]*queue
	// waiting has the due time of marks that are stored and not claimed, so that
	// a run of appends to one log writes its mark once.
	waiting recent[markName, backend.Time]
}

// markName is what twins have in common.
type markName struct {
	log   backend.LogID
	tag   uint64
	queue backend.Queue
}

func nameOf(mark backend.Mark) markName { return markName{mark.Log, mark.Tag, mark.Queue} }

func checkMarks(marks []backend.Mark) error {
	if slices.ContainsFunc(marks, func(mark backend.Mark) bool { return mark.Due < 0 }) {
		return fmt.Errorf("%w: a mark due before 1970", errBadInput)
	}
	return nil
}

func (a *agenda) queue(id backend.Queue) *queue {
	if a.queues[id] == nil {
		if a.queues == nil {
			a.queues = map[backend.Queue]*queue{}
		}
		a.queues[id] = newQueue(id)
	}
	return a.queues[id]
}

func (a *agenda) add(c *commit, marks []backend.Mark) {
	for _, mark := range marks {
		if due, ok := a.waiting.get(nameOf(mark)); ok && due <= mark.Due {
			continue
		}
		key := markKeyOf(mark)
		c.set(key[:], nil)
		a.queue(mark.Queue).wait(key)
		a.waiting.put(nameOf(mark), mark.Due, 1, 0)
	}
}

// Claim is a write that changes nothing on disk. That way it returns only when
// readers can see every append that counted on one of its marks.
func (h *hotLog) Claim(ctx context.Context, claim backend.Claim) ([]backend.Mark, error) {
	var marks []backend.Mark
	err := h.engine.write(ctx, &h.writing, func(*commit) error {
		if claim.Limit <= 0 || claim.Through < 0 {
			return nil
		}
		keys, err := h.agenda.queue(claim.Queue).claim(h.engine.db, claim)
		for _, key := range keys {
			mark := key.mark()
			h.agenda.waiting.forget(nameOf(mark))
			marks = append(marks, mark)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return marks, nil
}

func (h *hotLog) Finish(ctx context.Context, token uint64, done, next []backend.Mark) error {
	return h.engine.write(ctx, &h.writing, func(c *commit) error {
		if err := checkMarks(next); err != nil {
			return err
		}
		now := time.Now()
		for _, mark := range done {
			if key := markKeyOf(mark); h.agenda.queue(mark.Queue).finish(key, token, now) {
				c.delete(key[:])
			}
		}
		h.agenda.add(c, next)
		return nil
	})
}

func (h *hotLog) Backlog(ctx context.Context, id backend.Queue, through backend.Time) (backend.Backlog, error) {
	var backlog backend.Backlog
	err := h.engine.call(ctx, func() error {
		// The bound and the snapshot are of one instant. The count, which may be
		// long, then runs without holding up writers.
		var lower markKey
		var snapshot *pebble.Snapshot
		err := h.engine.commit(&h.writing, func(*commit) error {
			lower, snapshot = h.agenda.queue(id).lowest(), h.engine.db.NewSnapshot()
			return nil
		})
		defer func() { _ = snapshot.Close() }() // never fails
		if err != nil || through < 0 {
			return err
		}
		upper := afterDue(id, through)
		return scan(snapshot, lower[:], upper[:], false, func(key, _ []byte) bool {
			if backlog.Marks++; backlog.Marks == 1 {
				backlog.Oldest = markKey(key).mark().Due
			}
			return true
		})
	})
	if err != nil {
		return backend.Backlog{}, err
	}
	return backlog, nil
}
