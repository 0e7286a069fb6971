package tiers

import (
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/storetest"
	"github.com/lethe/lethe/internal/testcluster"
	"github.com/lethe/lethe/internal/testserver"
	"github.com/lethe/lethe/retention"
)

func TestTrimNeverPassesTheArchive(t *testing.T) {
	cluster := testserver.NewCassandraCluster(t)
	server := testserver.NewRedis(t, testserver.RedisConfig{})
	session := testcluster.Session(t, cluster.Addrs()...)
	keyspaces, err := testcluster.CreateKeyspaces(t.Context(), session, 3)
	require.NoError(t, err)
	tiered := open(t, storetest.On(t,
		func() goredis.UniversalClient { return goredis.NewClient(&goredis.Options{Addr: server.Addr}) },
		func() backend.ColdTier { return testcluster.Tier(t, session, keyspaces) }))
	single := open(t, storetest.Embedded(t))

	send := func(conversation string, count int) backend.LogID {
		for _, r := range []*rig{single, tiered} {
			storetest.Fill(t, r.Store, conversation, count, func(i int) retention.Class {
				if i%10 == 3 {
					return retention.Ephemeral24h
				}
				return retention.Default
			})
		}
		return *tiered.lastLog.Load()
	}
	advance := func(d time.Duration) error {
		single.advance(d)
		tiered.site.Clock.Advance(d)
		return tiered.Maintain(t.Context())
	}
	compare := func() {
		for _, direction := range directions {
			requireSamePages(t, single, tiered, "busy", direction, 0, 97)
			requireSamePages(t, single, tiered, "busy", direction, 0, archive.MaxPage)
			requireSamePages(t, single, tiered, "quiet", direction, 0, 7)
		}
	}

	// The first 300 are archived. Then the archiver stalls, and all grows old.
	busy := send("busy", 300)
	require.NoError(t, advance(0))
	tiered.onWrite(func(backend.LogID) error { return backend.ErrUnavailable })
	send("busy", 2000)
	quiet := send("quiet", 40)
	require.ErrorIs(t, advance(10*day), backend.ErrUnavailable)
	require.Equal(t, span(301, 2300), tiered.hotSeqs(busy))
	require.Equal(t, span(1, 40), tiered.hotSeqs(quiet))
	compare()

	// A node stops between two batches of the catching up.
	send("busy", 150)
	batches := 0
	tiered.onWrite(func(log backend.LogID) error {
		if log != busy {
			return nil
		}
		if batches++; batches == 2 {
			assert.NoError(t, cluster.Stop(2))
		}
		return nil
	})
	// Requests that were on their way to that node may fail.
	for deadline := time.Now().Add(patience); ; time.Sleep(pollEvery) {
		if err = advance(0); err == nil || time.Now().After(deadline) {
			break
		}
	}
	require.NoError(t, err)
	require.GreaterOrEqual(t, batches, 2)
	require.Zero(t, tiered.backlog())
	require.Equal(t, span(2301, 2450), tiered.hotSeqs(busy), "archived, but within the hot window")
	require.Empty(t, tiered.hotSeqs(quiet))

	compare()
	for from := uint64(2298); from <= 2303; from++ {
		for _, direction := range append(directions, archive.Around) {
			requireSamePages(t, single, tiered, "busy", direction, from, 500)
		}
	}
	send("quiet", 1)
	requireSamePages(t, single, tiered, "quiet", archive.Older, 0, 2)
}

func TestFullRedisIsStillArchivedAndTrimmed(t *testing.T) {
	site := storetest.Tiered(t)
	r := open(t, site)
	r.fill("general", 10, retention.Default)
	r.advance(4 * day)
	// These are in the same block, and call for a gap when the others are trimmed.
	log := r.fill("general", 10, retention.Ephemeral24h)
	client := r.redis()
	require.NoError(t, client.ConfigSet(t.Context(), "maxmemory", "1").Err())

	site.Clock.Advance(4 * day)
	if err := r.Maintain(t.Context()); err != nil {
		require.ErrorIs(t, err, backend.ErrFull)
	}
	require.Zero(t, r.backlog())
	require.Equal(t, uint64(11), r.hotSeqs(log)[0])

	require.NoError(t, client.ConfigSet(t.Context(), "maxmemory", "0").Err())
	r.advance(0)
	require.Equal(t, []uint64{11}, r.hotSeqs(log))
	r.requireSeqs("general", span(1, 10))
}
