package backendtest

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
)

const lastTime backend.Time = 1<<53 - 1

// testQueue is a queue that was empty when the check began.
type testQueue struct {
	t    *testing.T
	hot  backend.HotLog
	id   backend.Queue
	held []held
}

// held is the answer to one claim.
type held struct {
	token uint64
	marks []backend.Mark
}

func newQueue(t *testing.T, hot backend.HotLog, except ...backend.Queue) *testQueue {
	t.Helper()
	for _, id := range rand.Perm(256) {
		q := &testQueue{t: t, hot: hot, id: backend.Queue(id)}
		if !slices.Contains(except, q.id) && q.backlog(lastTime).Marks == 0 {
			t.Cleanup(q.empty)
			return q
		}
	}
	require.FailNow(t, "no queue is empty")
	return nil
}

func (q *testQueue) empty() {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(q.t.Context()), patience)
	defer cancel()
	for _, h := range q.held {
		require.NoError(q.t, q.hot.Finish(ctx, h.token, h.marks, nil))
	}
	for {
		claim := q.request(lastTime, 100)
		marks, err := q.hot.Claim(ctx, claim)
		require.NoError(q.t, err)
		if len(marks) == 0 {
			return
		}
		require.NoError(q.t, q.hot.Finish(ctx, claim.Token, marks, nil))
	}
}

func (q *testQueue) mark(l *testLog, tag uint64, due backend.Time) backend.Mark {
	return backend.Mark{Queue: q.id, Log: l.id, Tag: tag, Due: due}
}

func (q *testQueue) request(through backend.Time, limit int) backend.Claim {
	return backend.Claim{Queue: q.id, Through: through, Limit: limit, Token: randomToken(), Lease: time.Hour}
}

func (q *testQueue) claim(claim backend.Claim) held {
	q.t.Helper()
	marks, err := q.hot.Claim(q.t.Context(), claim)
	require.NoError(q.t, err)
	require.LessOrEqual(q.t, len(marks), claim.Limit)
	h := held{claim.Token, marks}
	if len(marks) > 0 {
		q.held = append(q.held, h)
	}
	return h
}

// claimOne claims the one mark that should be due.
func (q *testQueue) claimOne(want backend.Mark) held {
	q.t.Helper()
	h := q.claim(q.request(want.Due, 10))
	require.Equal(q.t, []backend.Mark{want}, h.marks)
	return h
}

// claimAll goes on until it gets nothing, since one claim may take only some.
func (q *testQueue) claimAll(through backend.Time) (marks []backend.Mark) {
	q.t.Helper()
	for {
		h := q.claim(q.request(through, 3))
		if len(h.marks) == 0 {
			return marks
		}
		marks = append(marks, h.marks...)
		require.Less(q.t, len(marks), 1000, "claimed marks keep coming back")
	}
}

func (q *testQueue) finish(h held, next ...backend.Mark) {
	q.t.Helper()
	require.NoError(q.t, q.hot.Finish(q.t.Context(), h.token, h.marks, next))
}

func (q *testQueue) backlog(through backend.Time) backend.Backlog {
	q.t.Helper()
	backlog, err := q.hot.Backlog(q.t.Context(), q.id, through)
	require.NoError(q.t, err)
	return backlog
}

func (q *testQueue) requireBacklog(through backend.Time, marks int, oldest backend.Time) {
	q.t.Helper()
	backlog := q.backlog(through)
	require.Equal(q.t, marks, backlog.Marks)
	if marks > 0 {
		require.Equal(q.t, oldest, backlog.Oldest)
	}
}

// appendMarked commits a record with marks.
func (l *testLog) appendMarked(marks ...backend.Mark) {
	l.t.Helper()
	a := l.next(record("marked"))
	a.Marks = marks
	l.send(a, backend.Committed)
}

func marksComeWithTheirChange(t *testing.T, hot backend.HotLog) {
	q, l := newQueue(t, hot), newLog(t, hot)
	marks := []backend.Mark{q.mark(l, 1, 10)}
	sent, stale := l.next(record("sent")), l.next(record("stale"))
	l.send(sent, backend.Committed)
	sent.Marks, stale.Marks = marks, marks
	l.refuse(sent, backend.Duplicate)
	l.refuse(stale, backend.Moved)
	l.edit(backend.Edit{Gate: backend.GateFrozen})
	l.refuse(stale, backend.Closed)
	require.ErrorIs(t, hot.Edit(t.Context(), backend.Edit{Log: l.id, Version: randomToken(), Marks: marks}), backend.ErrConflict)
	q.requireBacklog(lastTime, 0, 0)

	edit := l.edit(backend.Edit{Gate: backend.GateErased, Remove: []backend.SeqRange{everySeq}, Marks: marks})
	q.finish(q.claimOne(marks[0]))
	require.NoError(t, hot.Edit(t.Context(), edit))
	q.requireBacklog(lastTime, 0, 0)
}

func claimTakesWhatIsDue(t *testing.T, hot backend.HotLog) {
	q, l, second := newQueue(t, hot), newLog(t, hot), newLog(t, hot)
	other := newQueue(t, hot, q.id)
	first, last := q.mark(l, 0, 0), q.mark(l, backend.MaxSeq, lastTime)
	due := []backend.Mark{q.mark(l, 1, l.now), q.mark(l, 2, l.now), q.mark(l, 3, l.now-1), q.mark(second, 1, l.now)}
	l.appendMarked(first, last, due[0], due[1], due[2], other.mark(l, 1, l.now))
	second.appendMarked(due[3])

	q.requireBacklog(0, 1, 0)
	q.finish(q.claimOne(first))
	require.Empty(t, q.claimAll(l.now-2))
	q.requireBacklog(l.now-2, 0, 0)
	q.requireBacklog(l.now, 4, l.now-1)

	require.ElementsMatch(t, due, q.claimAll(l.now))
	q.requireBacklog(l.now-1, 1, l.now-1) // claimed marks count
	q.requireBacklog(lastTime, 5, l.now-1)
	require.Empty(t, q.claimAll(lastTime-1))
	q.claimOne(last)
	other.claimOne(other.mark(l, 1, l.now))

	l.appendMarked(q.mark(l, 9, 5)) // due before all that was claimed
	q.requireBacklog(lastTime, 6, 5)
	q.claimOne(q.mark(l, 9, 5))
}

// The marks are of one log, because a driver with many servers need not know
// which of them has the earliest.
func claimFavoursTheEarliest(t *testing.T, hot backend.HotLog) {
	q, l := newQueue(t, hot), newLog(t, hot)
	for tag, due := range []backend.Time{300, 9, 1000, 20} {
		l.appendMarked(q.mark(l, uint64(tag), due))
	}
	for _, want := range []backend.Mark{q.mark(l, 1, 9), q.mark(l, 3, 20), q.mark(l, 0, 300), q.mark(l, 2, 1000)} {
		require.Equal(t, []backend.Mark{want}, q.claim(q.request(lastTime, 1)).marks)
	}
}

func earlierTwinIsKept(t *testing.T, hot backend.HotLog) {
	for _, dues := range [][]backend.Time{{10, 20}, {20, 10}, {10, 10}} {
		q, l := newQueue(t, hot), newLog(t, hot)
		for _, due := range dues {
			l.appendMarked(q.mark(l, 1, due))
		}
		marks := q.claimAll(10)
		require.Contains(t, marks, q.mark(l, 1, 10))
		require.LessOrEqual(t, len(marks)+len(q.claimAll(lastTime)), 2)
	}
}

func twinOfAClaimedMarkWaitsAnew(t *testing.T, hot backend.HotLog) {
	q, l := newQueue(t, hot), newLog(t, hot)
	for _, due := range []backend.Time{10, 20, 30} {
		mark, twin := q.mark(l, 1, 20), q.mark(l, 1, due)
		l.appendMarked(mark)
		h := q.claimOne(mark)
		l.appendMarked(twin)
		q.finish(h)
		q.requireBacklog(lastTime, 1, due)
		q.finish(q.claimOne(twin))
		q.requireBacklog(lastTime, 0, 0)
	}
}

func finishNeedsTheToken(t *testing.T, hot backend.HotLog) {
	q, l := newQueue(t, hot), newLog(t, hot)
	mark := q.mark(l, 1, 10)
	l.appendMarked(mark)
	q.finish(held{randomToken(), []backend.Mark{mark}})
	h := q.claimOne(mark)
	q.finish(held{h.token - 1, h.marks})
	q.finish(held{token: h.token})
	q.requireBacklog(lastTime, 1, 10)
	require.Empty(t, q.claimAll(lastTime))

	q.finish(h)
	q.requireBacklog(lastTime, 0, 0)
	l.appendMarked(mark)
	q.finish(h) // a late repeat
	q.claimOne(mark)
}

func finishAddsTheNextMarks(t *testing.T, hot backend.HotLog) {
	q, l, second := newQueue(t, hot), newLog(t, hot), newLog(t, hot)
	other := newQueue(t, hot, q.id)
	mark := q.mark(l, 1, 10)
	l.appendMarked(mark)
	q.finish(q.claimOne(mark), mark)
	q.finish(q.claimOne(mark), q.mark(l, 1, 20), other.mark(l, 2, 5))
	q.requireBacklog(lastTime, 1, 20)
	other.claimOne(other.mark(l, 2, 5))

	q.finish(held{token: randomToken()}, q.mark(second, 1, 15))
	require.ElementsMatch(t, []backend.Mark{q.mark(l, 1, 20), q.mark(second, 1, 15)}, q.claimAll(lastTime))
}

func lapsedClaimWaitsAgain(t *testing.T, hot backend.HotLog) {
	q, l := newQueue(t, hot), newLog(t, hot)
	mark := q.mark(l, 1, 10)
	l.appendMarked(mark)
	claim := q.request(mark.Due, 1)
	claim.Lease = brief
	lapsed := q.claim(claim)
	require.Equal(t, []backend.Mark{mark}, lapsed.marks)

	var current held
	eventually(t, "the lease ends", func() bool {
		current = q.claim(q.request(mark.Due, 1))
		return len(current.marks) > 0
	})
	require.Equal(t, lapsed.marks, current.marks)
	q.finish(lapsed)
	q.requireBacklog(lastTime, 1, mark.Due)
	q.finish(current)
	q.requireBacklog(lastTime, 0, 0)
}
