package embedded_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/backend/backendtest"
	"github.com/lethe/lethe/backend/embedded"
)

func TestHotLogConformsWithoutItsCaches(t *testing.T) {
	hot := openOn(t, vfs.NewMem()).Hot
	embedded.ShrinkCaches(hot)
	backendtest.HotLog(t, hot)
}

func TestEntriesFollowAModelAcrossRestarts(t *testing.T) {
	random, mem := rand.New(rand.NewPCG(3, 4)), vfs.NewMem()
	store, model := openOn(t, mem), map[uint64]string{}
	var head, version uint64
	for round := range 300 {
		data := fmt.Sprint(round)
		switch choice := random.IntN(20); {
		case choice == 0:
			require.NoError(t, store.Close())
			store = openOn(t, mem)
		case choice < 8:
			for range 1 + random.IntN(30) {
				head++
				require.Equal(t, backend.Committed, appendOne(t.Context(), store, message(head, []byte(data))).Outcome)
				model[head] = data
			}
		default:
			edit := backend.Edit{Log: logNumber(1), Expect: version, Version: version + 1, Head: head + random.Uint64N(3)}
			version, head = edit.Version, edit.Head
			for range random.IntN(3) {
				first := random.Uint64N(head+1) * random.Uint64N(2)
				last := first + random.Uint64N(head/2+2)
				edit.Remove = append(edit.Remove, backend.SeqRange{First: first, Last: last})
				maps.DeleteFunc(model, func(seq uint64, _ string) bool { return first <= seq && seq <= last })
			}
			if seq := random.Uint64N(head + 1); seq > 0 && choice%2 == 0 {
				edit.Put, model[seq] = []backend.Entry{{Seq: seq, Data: []byte(data)}}, data
			}
			require.NoError(t, store.Hot.Edit(t.Context(), edit))
		}
		found := map[uint64]string{}
		for _, entry := range readAll(t, store, logNumber(1)).Entries {
			found[entry.Seq] = string(entry.Data)
		}
		require.Equal(t, model, found, "round %d", round)
	}
}

func TestAgendaFollowsAModelAcrossRestarts(t *testing.T) {
	random, mem, ctx := rand.New(rand.NewPCG(5, 6)), vfs.NewMem(), t.Context()
	store := openOn(t, mem)
	holders := map[backend.Mark]uint64{} // 0 for a waiting mark
	var tags uint64
	for token := uint64(1); token < 200; token++ {
		through := backend.Time(random.IntN(100))
		switch choice := random.IntN(20); {
		case choice == 0:
			require.NoError(t, store.Close())
			store = openOn(t, mem)
			for mark := range holders {
				holders[mark] = 0
			}
		case choice < 6:
			marks := make([]backend.Mark, 20)
			if token%16 == 0 {
				marks = make([]backend.Mark, 5000) // more than a queue remembers behind its cursor
			}
			for i := range marks {
				tags++
				marks[i] = backend.Mark{Tag: tags, Due: backend.Time(random.IntN(30))}
				holders[marks[i]] = 0
			}
			require.NoError(t, store.Hot.Finish(ctx, token, nil, marks))
		default:
			claim := backend.Claim{Through: through, Limit: 1 << random.IntN(15), Token: token, Lease: time.Hour}
			var dues []backend.Time
			for mark, holder := range holders {
				if holder == 0 && mark.Due <= through {
					dues = append(dues, mark.Due)
				}
			}
			slices.Sort(dues)
			marks, err := store.Hot.Claim(ctx, claim)
			require.NoError(t, err)
			require.Len(t, marks, min(claim.Limit, len(dues)))
			for i, mark := range marks {
				holder, stored := holders[mark]
				require.True(t, stored && holder == 0 && mark.Due == dues[i], "%+v", mark)
				holders[mark] = token
			}
			if choice > 8 {
				require.NoError(t, store.Hot.Finish(ctx, token, marks, nil))
				maps.DeleteFunc(holders, func(_ backend.Mark, holder uint64) bool { return holder == token })
			}
		}

		var want backend.Backlog
		for mark := range holders {
			if mark.Due <= through {
				if want.Marks++; want.Marks == 1 || mark.Due < want.Oldest {
					want.Oldest = mark.Due
				}
			}
		}
		backlog, err := store.Hot.Backlog(ctx, 0, through)
		require.NoError(t, err)
		require.Equal(t, want, backlog)
	}
}

func TestBadWritesChangeNothing(t *testing.T) {
	store, ctx := openOn(t, vfs.NewMem()), t.Context()
	second := message(2, []byte("second"))
	second.After = 0
	results := store.Hot.Append(ctx, []backend.Append{message(1, nil), message(1, []byte("first")), second})
	require.ErrorContains(t, results[0].Err, "bad input")
	require.Equal(t, backend.Committed, results[1].Outcome)
	require.Equal(t, backend.Moved, results[2].Outcome, "a log that appears twice")

	before := readAll(t, store, logNumber(1))
	for _, edit := range []backend.Edit{
		{}, {Version: 1, Head: backend.MaxSeq + 1}, {Version: 1, Marks: []backend.Mark{{Due: -1}}},
		{Version: 1, Put: []backend.Entry{{Seq: 2, Data: []byte("above the head")}}}, {Version: 1, Put: []backend.Entry{{Seq: 1}}},
	} {
		edit.Log, edit.Remove = logNumber(1), []backend.SeqRange{everySeq}
		require.ErrorContains(t, store.Hot.Edit(ctx, edit), "bad input")
	}
	require.Equal(t, before, readAll(t, store, logNumber(1)))

	good := backend.Row{Key: rowKey, Value: []byte("v")}
	require.ErrorContains(t, store.Data.Put(ctx, good, backend.Row{Key: rowKey, Value: []byte{}}), "bad input")
	require.Empty(t, getRow(t, store.Data))
}
