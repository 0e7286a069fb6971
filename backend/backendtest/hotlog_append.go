package backendtest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
)

func unwrittenLogIsEmptyOrDoubted(t *testing.T, hot backend.HotLog) {
	l := unsettledLog(t, hot, randomLog())
	found := l.all()
	if !found.State.Doubted {
		require.Zero(t, found)
		l.append(record("1"))
		return
	}
	require.NotZero(t, found.State.Version)
	require.Equal(t, backend.Slice{State: backend.State{Doubted: true, Version: found.State.Version}}, found)

	a := l.next(record("1"))
	l.refuse(a, backend.Doubted)
	misplaced := a
	misplaced.After = 7
	l.refuse(misplaced, backend.Doubted)
	require.ErrorIs(t, hot.Edit(t.Context(), backend.Edit{Log: l.id, Version: randomToken()}), backend.ErrConflict)

	edit := l.edit(backend.Edit{})
	require.Equal(t, backend.State{Version: edit.Version}, l.state())
	l.send(a, backend.Committed)

	a.Log, a.Records = randomLog(), numbered(1)
	l.send(a, backend.Doubted) // noticed by the append itself
}

func appendAddsAfterTheHead(t *testing.T, hot backend.HotLog) {
	l := newLog(t, hot)
	edit := l.edit(backend.Edit{Notes: []byte("notes")})
	l.append(record("a"))
	l.append(record("\x00"), record("\xff\r\n"))
	l.now++
	l.append(record("a"))
	require.Equal(t, backend.Slice{
		State:   backend.State{Head: 4, Time: l.now, Version: edit.Version, Notes: edit.Notes},
		Entries: []backend.Entry{entry(1, "a"), entry(2, "\x00"), entry(3, "\xff\r\n"), entry(4, "a")},
	}, l.all())
}

func appendsOfOneCallAreApart(t *testing.T, hot backend.HotLog) {
	ids := siblings()
	first, closed, last := settledLog(t, hot, ids[0]), settledLog(t, hot, ids[1]), settledLog(t, hot, ids[2])
	duplicate, moved := newLog(t, hot), newLog(t, hot)
	closed.edit(backend.Edit{Gate: backend.GateFrozen})
	sent := record("sent")
	duplicate.append(sent)
	stale := moved.next(record("stale"))
	moved.append(record("ahead"))

	var outcomes []backend.Outcome
	for _, result := range hot.Append(t.Context(), []backend.Append{
		first.next(record("first")), closed.next(record("x")), duplicate.next(sent), stale, last.next(record("last")),
	}) {
		require.NoError(t, result.Err)
		outcomes = append(outcomes, result.Outcome)
	}
	require.Equal(t, []backend.Outcome{backend.Committed, backend.Closed, backend.Duplicate, backend.Moved, backend.Committed}, outcomes)
	first.requireEntries(entry(1, "first"))
	closed.requireEntries()
	duplicate.requireEntries(entry(1, "sent"))
	moved.requireEntries(entry(1, "ahead"))
	last.requireEntries(entry(1, "last"))
	require.Empty(t, hot.Append(t.Context(), nil))
}

func appendTakesLargeCalls(t *testing.T, hot backend.HotLog) {
	var appends []backend.Append
	var reads []backend.Read
	for i := range 200 {
		count := 1 + i%3
		if i == 100 {
			count = 1000
		}
		a := newLog(t, hot).next(numbered(count)...)
		a.Writer = 1
		appends, reads = append(appends, a), append(reads, backend.Read{Log: a.Log, Range: everySeq, Limit: 2000})
	}
	results := hot.Append(t.Context(), appends)
	require.Len(t, results, len(appends))
	answers, err := hot.Read(t.Context(), reads...)
	require.NoError(t, err)
	require.Len(t, answers, len(reads))
	for i, a := range appends {
		require.Equal(t, backend.Committed, results[i].Outcome, results[i].Err)
		require.Len(t, answers[i].Entries, len(a.Records))
		for j, r := range a.Records {
			require.Equal(t, backend.Entry{Seq: uint64(j + 1), Data: r.Data}, answers[i].Entries[j])
		}
	}
}

func movedSaysWhatToSend(t *testing.T, hot backend.HotLog) {
	for _, sent := range []struct {
		after uint64
		time  backend.Time // relative to the log's
	}{{0, 0}, {1, 5}, {1, -5}, {2, -1}, {9, 0}} {
		l := newLog(t, hot)
		l.append(numbered(2)...)
		a := l.next(record("3"), record("4"))
		a.After, a.Time = sent.after, l.now+sent.time

		result := l.refuse(a, backend.Moved)
		require.EqualValues(t, 2, result.After)
		require.GreaterOrEqual(t, result.Time, max(a.Time, l.now))
		a.After, a.Time = result.After, result.Time
		l.send(a, backend.Committed)
		l.requireEntries(numberedEntries(1, 2, 3, 4)...)
		require.Equal(t, a.Time, l.state().Time)
	}
}

func duplicateNamesTheSeqs(t *testing.T, hot backend.HotLog) {
	l := newLog(t, hot)
	records := numbered(4)
	original := l.next(records[:3]...)
	l.send(original, backend.Committed)

	require.Equal(t, []uint64{1, 2, 3}, l.refuse(original, backend.Duplicate).Seen, "Duplicate comes before Moved")
	rewritten := backend.Record{Dedup: records[0].Dedup, Data: []byte("other")}
	mixed := l.next(records[2], records[3], rewritten)
	mixed.Writer = randomToken()
	require.Equal(t, []uint64{3, 0, 1}, l.refuse(mixed, backend.Duplicate).Seen)

	l.append(records[3]) // a refused key is not remembered
	l.edit(backend.Edit{Remove: []backend.SeqRange{seqs(1, 1)}})
	require.Equal(t, []uint64{1}, l.refuse(l.next(records[0]), backend.Duplicate).Seen, "a key outlives its entry")
}

func dedupLastsForItsWindow(t *testing.T, hot backend.HotLog) {
	aligned := backend.TimeOf(time.Now().Truncate(backend.DedupWindow))
	for _, start := range []backend.Time{aligned - 1, aligned, aligned.Add(backend.DedupWindow / 3)} {
		l, r := newLog(t, hot), record("r")
		l.now = start
		l.append(r)

		l.now = start.Add(backend.DedupWindow) - 1
		l.append(record("between"))
		for _, at := range []backend.Time{start - 1, start, start + 1, l.now} {
			a := l.next(r)
			a.Time = at
			require.Equal(t, []uint64{1}, l.refuse(a, backend.Duplicate).Seen, "%v after the commit", at.Sub(start))
		}

		l.now++
		l.append(r)
		require.Equal(t, []uint64{3}, l.refuse(l.next(r), backend.Duplicate).Seen)
	}
}

func closedComesFirst(t *testing.T, hot backend.HotLog) {
	l := newLog(t, hot)
	for _, gate := range []backend.Gate{backend.GateFrozen, backend.GateErased} {
		l.edit(backend.Edit{Gate: backend.GateOpen})
		sent, stale := l.next(record("sent")), l.next(record("stale"))
		l.send(sent, backend.Committed)
		l.edit(backend.Edit{Gate: gate})
		require.Equal(t, gate, l.state().Gate)
		for _, a := range []backend.Append{l.next(record("new")), sent, stale} {
			l.refuse(a, backend.Closed)
		}
	}
	l.requireEntries(entry(1, "sent"), entry(2, "sent"))
}

func cancelledAppendIsHonest(t *testing.T, hot backend.HotLog) {
	l := newLog(t, hot)
	results := hot.Append(cancelled(t), []backend.Append{l.next(record("1"))})
	require.Len(t, results, 1)
	require.Equal(t, results[0].Err != nil, results[0].Outcome == backend.Failed)
	requireHonest(t, results[0].Err, l.state().Head == 1)
}
