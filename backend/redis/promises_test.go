package redis

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
)

// race drives writers on one log, under a server clock that only it advances.
type race struct {
	t    *testing.T
	tier *Tier
	log  backend.LogID
	now  int
}

func newRace(t *testing.T) *race {
	tier := open(t, connect(t, newServer(t).Addr))
	return &race{t: t, tier: tier, log: commitToNewLogs(t, tier, 1)[0], now: 1}
}

func (r *race) send(a backend.Append) backend.AppendResult {
	c := appendCall(group{r.tier.shardOf(r.log), []int{0}}, []backend.Append{a})
	frozen := strings.Replace(c.script.source, "local clock\n", fmt.Sprintf("local clock = %d\n", r.now), 1)
	require.NotEqual(r.t, c.script.source, frozen)
	c.script = &script{source: frozen, hash: goredis.NewScript(frozen).Hash()}
	result := appendResult(r.tier.runOne(r.t.Context(), c), &a)
	require.NoError(r.t, result.Err)
	return result
}

func (r *race) try(writer, after uint64, records int, time backend.Time) backend.AppendResult {
	a := newAppend(r.log, after, records)
	a.Writer, a.Time = writer, time
	return r.send(a)
}

var committed = backend.AppendResult{Outcome: backend.Committed}

func moved(after uint64, time backend.Time) backend.AppendResult {
	return backend.AppendResult{Outcome: backend.Moved, After: after, Time: time}
}

func TestPromisesChain(t *testing.T) {
	r := newRace(t)
	state := readAll(t, r.tier, r.log).State
	require.Equal(t, moved(1, someTime+5), r.try(2, 0, 3, someTime+5))
	require.Equal(t, moved(4, someTime+5), r.try(3, 1, 2, someTime), "the head is promised")
	require.Equal(t, moved(6, someTime+9), r.try(4, 0, 1, someTime+9))
	require.Equal(t, moved(4, someTime+5), r.try(3, 4, 2, someTime+5))
	require.Equal(t, state, readAll(t, r.tier, r.log).State)

	require.NoError(t, r.tier.Edit(t.Context(), nextEdit(t, r.tier, r.log)))
	require.Equal(t, moved(6, someTime+9), r.try(4, 6, 1, someTime+9), "an edit keeps the queue")
	require.Equal(t, committed, r.try(2, 1, 3, someTime+5))
	require.Equal(t, committed, r.try(3, 4, 2, someTime+5))
	require.Equal(t, committed, r.try(4, 6, 1, someTime+9))
	require.Equal(t, committed, r.try(5, 7, 1, someTime+9))
}

func TestBrokenPromisesHoldNobodyUp(t *testing.T) {
	const lease = 20_000
	queued := func(t *testing.T) *race {
		r := newRace(t)
		require.Equal(t, moved(1, someTime), r.try(2, 0, 3, someTime))
		require.Equal(t, moved(4, someTime), r.try(3, 0, 1, someTime))
		return r
	}
	requireNext := func(t *testing.T, r *race, head uint64) {
		require.Equal(t, moved(head, someTime), r.try(3, 4, 1, someTime))
		require.Equal(t, committed, r.try(3, head, 1, someTime))
	}

	t.Run("holder dies", func(t *testing.T) {
		r := queued(t)
		r.now += lease - 1
		require.Equal(t, moved(4, someTime), r.try(3, 4, 1, someTime))
		r.now++
		requireNext(t, r, 1)
	})
	t.Run("holder keeps sending the wrong place", func(t *testing.T) {
		r := queued(t)
		r.now += lease - 1
		r.try(2, 0, 3, someTime)
		r.now++
		requireNext(t, r, 1)
	})
	t.Run("holder sends another count", func(t *testing.T) {
		r := queued(t)
		require.Equal(t, committed, r.try(2, 1, 1, someTime))
		requireNext(t, r, 2)
	})
	t.Run("holder has a duplicate", func(t *testing.T) {
		r := newRace(t)
		a := newAppend(r.log, 1, 1)
		require.Equal(t, committed, r.send(a))
		require.Equal(t, moved(2, someTime), r.try(a.Writer, 0, 2, someTime))
		require.Equal(t, moved(4, someTime), r.try(3, 0, 1, someTime))
		require.Equal(t, backend.Duplicate, r.send(a).Outcome)
		requireNext(t, r, 2)
	})
	t.Run("gate closes and opens", func(t *testing.T) {
		r := queued(t)
		for _, gate := range []backend.Gate{backend.GateFrozen, backend.GateOpen} {
			edit := nextEdit(t, r.tier, r.log)
			edit.Gate = gate
			require.NoError(t, r.tier.Edit(t.Context(), edit))
		}
		requireNext(t, r, 1)
	})
	t.Run("server's clock is set back", func(t *testing.T) {
		r := queued(t)
		r.now--
		requireNext(t, r, 1)
	})
}

func TestWritersGetEqualShares(t *testing.T) {
	r, turns := newRace(t), rand.New(rand.NewPCG(1, 2))
	var places [4]uint64
	var shares [4]int
	for writer := range places {
		places[writer] = r.try(uint64(writer), 0, 1, someTime).After
	}
	for range 1000 {
		// The first writer gets to send five times as often as each of the others.
		writer := max(turns.IntN(8)-4, 0)
		result := r.try(uint64(writer), places[writer], 1, someTime)
		if result.Outcome == backend.Committed {
			shares[writer]++
			// A writer with a backlog sends again as soon as it has committed.
			result = r.try(uint64(writer), 0, 1, someTime)
		}
		places[writer] = result.After
	}
	require.Greater(t, slices.Min(shares[:]), 10)
	require.LessOrEqual(t, slices.Max(shares[:])-slices.Min(shares[:]), 1, shares)
}
