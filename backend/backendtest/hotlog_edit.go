package backendtest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
)

func editIsConditional(t *testing.T, hot backend.HotLog) {
	l := newLog(t, hot)
	l.append(numbered(2)...)
	earlier := l.edit(backend.Edit{})
	current := l.edit(backend.Edit{Notes: []byte("notes")})
	before := l.all()

	edit := backend.Edit{
		Log: l.id, Version: randomToken(), Head: 5, Time: l.now + 1, Gate: backend.GateFrozen,
		Remove: []backend.SeqRange{seqs(1, 1)}, Put: numberedEntries(5),
	}
	for _, edit.Expect = range []uint64{0, earlier.Version, current.Version - 1} {
		require.ErrorIs(t, hot.Edit(t.Context(), edit), backend.ErrConflict)
		require.Equal(t, before, l.all())
	}
	edit.Expect = current.Version
	require.NoError(t, hot.Edit(t.Context(), edit))
	require.Equal(t, backend.Slice{
		State:   backend.State{Head: 5, Time: l.now + 1, Gate: backend.GateFrozen, Version: edit.Version},
		Entries: numberedEntries(2, 5),
	}, l.all())
}

func editMayBeRepeated(t *testing.T, hot backend.HotLog) {
	l := newLog(t, hot)
	l.append(record("1"))
	edit := l.edit(backend.Edit{Remove: []backend.SeqRange{everySeq}})
	l.append(record("2"))

	require.NoError(t, hot.Edit(t.Context(), edit))
	l.requireEntries(numberedEntries(2)...)

	l.edit(backend.Edit{})
	require.ErrorIs(t, hot.Edit(t.Context(), edit), backend.ErrConflict)
}

func editOnlyRaises(t *testing.T, hot backend.HotLog) {
	l := newLog(t, hot)
	for _, step := range []struct {
		head, wantHead uint64
		time, wantTime backend.Time
	}{{9, 9, l.now, l.now}, {10, 10, 0, l.now}, {0, 10, l.now + 1, l.now + 1}, {9, 10, l.now, l.now + 1}} {
		edit := l.edit(backend.Edit{Head: step.head, Time: step.time})
		require.Equal(t, backend.State{Head: step.wantHead, Time: step.wantTime, Version: edit.Version}, l.state())
	}
	l.now++
	l.append(record("11"))
	l.requireEntries(numberedEntries(11)...)
}

func editRemovesAndThenPuts(t *testing.T, hot backend.HotLog) {
	l := newLog(t, hot)
	l.append(numbered(1200)...)
	l.edit(backend.Edit{
		Remove: []backend.SeqRange{seqs(8, 1198), seqs(1, 2), seqs(2, 3), seqs(6, 5), seqs(1200, 5000)},
		Put:    []backend.Entry{entry(5, "replaced"), entry(2, "back"), entry(600, "same"), entry(601, "same")},
	})
	l.requireEntries(
		entry(2, "back"), entry(4, "4"), entry(5, "replaced"), entry(6, "6"), entry(7, "7"),
		entry(600, "same"), entry(601, "same"), entry(1199, "1199"))

	l.append(record("1201")) // inside a range that was removed
	l.edit(backend.Edit{Remove: []backend.SeqRange{seqs(0, 1199)}})
	l.requireEntries(numberedEntries(1201)...)
}

func editRemovesEverything(t *testing.T, hot backend.HotLog) {
	var logs []*testLog
	for _, id := range siblings() {
		logs = append(logs, settledLog(t, hot, id))
		logs[len(logs)-1].append(numbered(300)...)
	}
	l := logs[0]
	edit := l.edit(backend.Edit{Notes: []byte("notes"), Remove: []backend.SeqRange{everySeq}})
	require.Equal(t, backend.Slice{State: backend.State{Head: 300, Time: l.now, Version: edit.Version, Notes: edit.Notes}}, l.all())
	for _, sibling := range logs[1:] {
		require.Len(t, sibling.all().Entries, 300)
	}

	l.append(record("301"))
	l.requireEntries(numberedEntries(301)...)
	l.edit(backend.Edit{Remove: []backend.SeqRange{everySeq}, Put: numberedEntries(7)})
	l.requireEntries(numberedEntries(7)...)
}

func keepsLargeNumbersExactly(t *testing.T, hot backend.HotLog) {
	const top = backend.MaxSeq
	l := newLog(t, hot)
	l.edit(backend.Edit{Head: top - 2, Put: numberedEntries(top - 2)})
	a := l.next(record("second last"), record("last"))
	l.send(a, backend.Committed)
	require.Equal(t, []uint64{top - 1, top}, l.refuse(a, backend.Duplicate).Seen)

	edit := l.edit(backend.Edit{Time: 1<<53 - 1, Remove: []backend.SeqRange{seqs(top-1, top-1)}})
	require.Equal(t, backend.Slice{
		State:   backend.State{Head: top, Time: 1<<53 - 1, Version: edit.Version},
		Entries: append(numberedEntries(top-2), entry(top, "last")),
	}, l.all())
}
