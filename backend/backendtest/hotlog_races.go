package backendtest

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
)

// commit insists on an append until it is committed.
func commit(ctx context.Context, hot backend.HotLog, a *backend.Append) error {
	result, err := insist(ctx, hot, a)
	if err == nil && result.Outcome != backend.Committed {
		err = fmt.Errorf("an append had outcome %d", result.Outcome)
	}
	return err
}

func racingAppendsLeaveNoGap(t *testing.T, hot backend.HotLog) {
	const writers, rounds = 4, 25
	l := newLog(t, hot)
	acknowledged := make([][]backend.Entry, writers)
	together(t, writers, func(ctx context.Context, worker int) error {
		a := backend.Append{Log: l.id, Writer: randomToken(), Time: l.now}
		for range rounds {
			a.Records = []backend.Record{record(randomName()), record(randomName())}
			a.Time++
			if err := commit(ctx, hot, &a); err != nil {
				return err
			}
			for _, r := range a.Records {
				a.After++
				acknowledged[worker] = append(acknowledged[worker], backend.Entry{Seq: a.After, Data: r.Data})
			}
			slice, err := readOne(ctx, hot, backend.Read{Log: l.id, Range: everySeq, Limit: 1000})
			if err != nil {
				return err
			}
			// One instant has whole appends, this one among them, and no others.
			if head := slice.State.Head; head < a.After || head%2 != 0 || head != uint64(len(slice.Entries)) {
				return fmt.Errorf("after seq %d a read saw head %d with %d entries", a.After, head, len(slice.Entries))
			}
		}
		return nil
	})

	want := make([]backend.Entry, 2*writers*rounds)
	for _, entries := range acknowledged {
		for _, e := range entries {
			require.LessOrEqual(t, e.Seq, uint64(len(want)))
			want[e.Seq-1] = e
		}
	}
	l.requireEntries(want...)
}

func racingRetriesCommitOnce(t *testing.T, hot backend.HotLog) {
	l := newLog(t, hot)
	records := numbered(20)
	var commits atomic.Int64
	together(t, 4, func(ctx context.Context, _ int) error {
		writer := randomToken()
		for i := range records {
			a := backend.Append{Log: l.id, Writer: writer, After: uint64(i), Time: l.now, Records: records[i : i+1]}
			result, err := insist(ctx, hot, &a)
			switch {
			case err != nil:
				return err
			case result.Outcome == backend.Committed:
				commits.Add(1)
			case result.Outcome != backend.Duplicate || len(result.Seen) != 1 || result.Seen[0] != uint64(i+1):
				return fmt.Errorf("a retry of seq %d got %+v", i+1, result)
			}
		}
		return nil
	})
	require.EqualValues(t, len(records), commits.Load())
	require.Len(t, l.all().Entries, len(records))
}

func oneEditorWins(t *testing.T, hot backend.HotLog) {
	l := newLog(t, hot)
	for range 5 {
		expect := l.state().Version
		requireOneWinner(t, func(ctx context.Context, worker int) error {
			return hot.Edit(ctx, backend.Edit{Log: l.id, Expect: expect, Version: randomToken(), Notes: []byte{byte(worker)}})
		}, func() int { return workerOf(l.state().Notes) })
	}
}

func closingTheGateStopsAppends(t *testing.T, hot backend.HotLog) {
	l := newLog(t, hot)
	freeze := backend.Edit{Log: l.id, Expect: l.state().Version, Version: randomToken(), Gate: backend.GateFrozen}
	var commits, headWhenFrozen atomic.Uint64
	together(t, 3, func(ctx context.Context, _ int) error {
		a := backend.Append{Log: l.id, Writer: randomToken(), Time: l.now}
		for {
			a.Records = numbered(1)
			result, err := insist(ctx, hot, &a)
			if err != nil || result.Outcome != backend.Committed {
				return err
			}
			if a.After++; commits.Add(1) != 20 {
				continue
			}
			if err := hot.Edit(ctx, freeze); err != nil {
				return err
			}
			slice, err := readOne(ctx, hot, backend.Read{Log: l.id})
			headWhenFrozen.Store(slice.State.Head)
			return err
		}
	})
	require.Equal(t, backend.GateFrozen, l.state().Gate)
	require.Equal(t, headWhenFrozen.Load(), l.state().Head)
	require.Equal(t, commits.Load(), l.state().Head)
}

func racingClaimsShareNothing(t *testing.T, hot backend.HotLog) {
	q := newQueue(t, hot)
	var want []backend.Mark
	for range 6 {
		l := newLog(t, hot)
		var marks []backend.Mark
		for tag := range uint64(20) {
			marks = append(marks, q.mark(l, tag, backend.Time(tag%4)))
		}
		l.edit(backend.Edit{Marks: marks})
		want = append(want, marks...)
	}
	taken := make([][]backend.Mark, 4)
	together(t, len(taken), func(ctx context.Context, worker int) error {
		for {
			claim := q.request(lastTime, 7)
			marks, err := hot.Claim(ctx, claim)
			if err != nil || len(marks) == 0 {
				return err
			}
			taken[worker] = append(taken[worker], marks...)
			if err := hot.Finish(ctx, claim.Token, marks, nil); err != nil {
				return err
			}
		}
	})
	require.ElementsMatch(t, want, slices.Concat(taken...))
	q.requireBacklog(lastTime, 0, 0)
}

// A consumer that reads a log after claiming its mark must, once the queue is
// empty, have seen every append.
func consumerMissesNoAppend(t *testing.T, hot backend.HotLog) {
	q, l := newQueue(t, hot), newLog(t, hot)
	var seen uint64
	consume := func(ctx context.Context) (idle bool, err error) {
		claim := q.request(lastTime, 10)
		marks, err := hot.Claim(ctx, claim)
		if err != nil || len(marks) == 0 {
			return true, err
		}
		slice, err := readOne(ctx, hot, backend.Read{Log: l.id})
		if err != nil {
			return true, err
		}
		seen = slice.State.Head
		return false, hot.Finish(ctx, claim.Token, marks, nil)
	}

	for range 30 {
		a := l.next()
		a.Marks = []backend.Mark{q.mark(l, 0, 0)}
		var appended atomic.Bool
		together(t, 2, func(ctx context.Context, worker int) error {
			for worker == 0 {
				last := appended.Load()
				if idle, err := consume(ctx); err != nil || idle && last {
					return err
				}
			}
			defer appended.Store(true)
			for range 3 {
				a.Records = numbered(1)
				if err := commit(ctx, hot, &a); err != nil {
					return err
				}
				a.After++
			}
			return nil
		})
		require.Equal(t, a.After, seen)
	}
}
