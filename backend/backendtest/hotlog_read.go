package backendtest

import (
	"bytes"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
)

func readFollowsItsRange(t *testing.T, hot backend.HotLog) {
	l := newLog(t, hot)
	l.append(numbered(12)...)
	l.edit(backend.Edit{Notes: []byte("notes"), Remove: []backend.SeqRange{seqs(1, 1), seqs(4, 7)}})
	stored, state := numberedEntries(2, 3, 8, 9, 10, 11, 12), l.state()

	bounds := []uint64{0, 1, 3, 5, 9, 10, 12, 13, backend.MaxSeq}
	for _, first := range bounds {
		for _, last := range bounds {
			want := slices.DeleteFunc(slices.Clone(stored), func(e backend.Entry) bool { return e.Seq < first || e.Seq > last })
			for _, reverse := range []bool{false, true} {
				for _, limit := range []int{0, 1, 3, math.MaxInt32} {
					read := backend.Read{Range: seqs(first, last), Reverse: reverse, Limit: limit}
					got := l.read(read)
					require.Equal(t, state, got.State)
					require.Equal(t, append([]backend.Entry(nil), want[:min(limit, len(want))]...), got.Entries, "%+v", read)
					if limit != 0 && limit != len(want) { // else either answer is true to the contract
						require.Equal(t, len(want) > limit, got.More, "%+v", read)
					}
				}
				slices.Reverse(want)
			}
		}
	}

	answers, err := hot.Read(t.Context(),
		backend.Read{Log: l.id, Range: everySeq, Reverse: true, Limit: 1},
		backend.Read{Log: randomLog(), Range: everySeq, Limit: 1},
		backend.Read{Log: l.id, Range: everySeq, Limit: 1})
	require.NoError(t, err)
	require.Len(t, answers, 3)
	require.Equal(t, numberedEntries(12), answers[0].Entries)
	require.Empty(t, answers[1].Entries)
	require.Equal(t, numberedEntries(2), answers[2].Entries)

	answers, err = hot.Read(t.Context())
	require.NoError(t, err)
	require.Empty(t, answers)
}

func readStopsAtItsBudget(t *testing.T, hot backend.HotLog) {
	l := newLog(t, hot)
	body := randomBytes(backend.ReadBudget * 2 / 7) // the fourth crosses the budget
	for range 6 {
		l.append(backend.Record{Dedup: randomID(), Data: body})
	}
	for reverse, want := range map[bool][]uint64{false: {1, 2, 3, 4}, true: {6, 5, 4, 3}} {
		slice := l.read(backend.Read{Range: everySeq, Reverse: reverse, Limit: 100})
		var got []uint64
		for _, e := range slice.Entries {
			require.True(t, bytes.Equal(body, e.Data), "entry %d differs", e.Seq)
			got = append(got, e.Seq)
		}
		require.Equal(t, want, got)
		require.True(t, slice.More)
	}
	l.edit(backend.Edit{Remove: []backend.SeqRange{everySeq}})
}

func hotLogSharesNoSlices(t *testing.T, hot backend.HotLog) {
	l := newLog(t, hot)
	records := numbered(3)
	l.append(records...)
	edit := l.edit(backend.Edit{Notes: []byte("notes"), Put: numberedEntries(2)})
	scribble(records[0].Data)
	scribble(edit.Notes)
	scribble(edit.Put[0].Data)

	for range 2 {
		slice := l.all()
		require.Equal(t, "notes", string(slice.State.Notes))
		scribble(slice.State.Notes)
		require.Len(t, slice.Entries, 3)
		for i, want := range numberedEntries(1, 2, 3) {
			require.Equal(t, want, slice.Entries[i])
			scribble(slice.Entries[i].Data)
		}
	}
}
