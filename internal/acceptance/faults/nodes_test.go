package faults

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/erasure"
	"github.com/lethe/lethe/internal/storetest"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/retention"
)

func TestWarmCallsTakeOneRoundTrip(t *testing.T) {
	site := storetest.Tiered(t)
	hot, counter := proxiedHot(t, site)
	cold, coldProxy := proxiedCold(t, site)
	be := backend.Join(hot, cold)
	be.Board = site.Backend().Board // lease renewals go around the counter
	store := site.OpenOn(be)
	storetest.Fill(t, store, room, 100, nil)
	coldProxy.Down() // so a trip there would fail

	for range 20 {
		before := counter.RoundTrips()
		send(t, store, "hello")
		require.Equal(t, before+1, counter.RoundTrips(), "an append")
		page, err := store.Messages.History(t.Context(), latest(room))
		require.NoError(t, err)
		require.Len(t, page.Messages, 50)
		require.Equal(t, before+2, counter.RoundTrips(), "a page")
	}
}

func TestColdOutageLeavesCachedConversationsWorking(t *testing.T) {
	site, ctx := storetest.Tiered(t), t.Context()
	cold, proxy := proxiedCold(t, site)
	hot, _ := proxiedHot(t, site)
	store := site.OpenOn(backend.Join(hot, cold))
	send(t, store, "before")
	storetest.Send(t, store, room, "alice", "ephemeral", retention.Ephemeral24h)
	require.NoError(t, store.Maintain(ctx))

	proxy.Down()
	send(t, store, "during")
	// Long enough for maintenance to want new time buckets.
	site.Clock.Advance(keyring.BucketSpan)
	require.True(t, lethe.Retryable(store.Maintain(ctx)))
	storetest.Send(t, store, room, "alice", "after failed maintenance", retention.Ephemeral24h)
	want := []string{"before", "ephemeral", "during", "after failed maintenance"}
	require.Equal(t, want, storetest.Bodies(t, store, room))
	backlog, err := store.Messages.Backlog(ctx)
	require.NoError(t, err)
	require.Equal(t, 1, backlog.Conversations)
	require.Equal(t, keyring.BucketSpan, backlog.Lag)

	stranger := draft(room, "from a new sender")
	stranger.Sender = "bob"
	_, err = store.Messages.Append(ctx, stranger)
	require.ErrorIs(t, err, lethe.ErrUnavailable)
	_, err = store.Messages.Append(ctx, draft("a new conversation", "hello"))
	require.ErrorIs(t, err, lethe.ErrUnavailable)

	require.NoError(t, proxy.Up())
	insist(t, func() error { return store.Maintain(ctx) })
	require.NoError(t, site.Redis.Wipe())
	require.Equal(t, want, storetest.Bodies(t, site.Open(), room))
}

func TestFullRedisStillReadsArchivesAndExpires(t *testing.T) {
	site, ctx := storetest.Tiered(t), t.Context()
	store, admin := site.Open(), connect(t, site.Redis.Addr)
	storetest.Fill(t, store, room, 10, func(int) retention.Class { return retention.Ephemeral24h })
	send(t, store, "stays")
	require.NoError(t, admin.ConfigSet(ctx, "maxmemory", "1").Err())
	hotEntries := func() (count int64) {
		for _, log := range hotLogs(t, site) {
			count += admin.ZCard(ctx, log).Val()
		}
		return count
	}

	_, err := store.Messages.Append(ctx, draft(room, "refused"))
	require.ErrorIs(t, err, lethe.ErrFull)
	require.ErrorIs(t, err, lethe.ErrUnavailable)
	require.NoError(t, store.Maintain(ctx))
	require.True(t, archived(t, store))
	site.Advance(store, 2*retention.Day+time.Hour)
	require.LessOrEqual(t, hotEntries(), int64(2), "one gap and one message")
	site.Advance(store, 7*retention.Day)
	require.Zero(t, hotEntries())
	require.Equal(t, []string{"stays"}, storetest.Bodies(t, store, room))
}

func TestWorkOfADeadNodeIsTakenOver(t *testing.T) {
	// doomed opens a node that loses both tiers when it first touches cold records.
	doomed := func(t *testing.T, site *storetest.Site) *lethe.Store {
		hot, hotProxy := proxiedHot(t, site)
		cold, coldProxy := proxiedCold(t, site)
		die := func() error { hotProxy.Down(); coldProxy.Down(); return backend.ErrUnavailable }
		be := backend.Join(hot, cold)
		be.Cold = hookedCold{ColdLog: cold, drop: die, write: func([]backend.ColdRow) ([]backend.ColdRow, error) { return nil, die() }}
		return site.OpenOn(be)
	}

	t.Run("archiving", func(t *testing.T) {
		site := storetest.Tiered(t)
		dead := doomed(t, site)
		send(t, dead, "hello")
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		require.Error(t, dead.Maintain(ctx))

		site.Config.ManualMaintenance = false
		heir := site.Open()
		await(t, "the takeover", func() bool { return archived(t, heir) })
		require.NoError(t, site.Redis.Wipe())
		require.Equal(t, []string{"hello"}, storetest.Bodies(t, site.Open(), room))
	})

	t.Run("erasing", func(t *testing.T) {
		site, ctx := storetest.Tiered(t), t.Context()
		heir := site.Open()
		send(t, heir, "hello")
		require.NoError(t, heir.Maintain(ctx))
		_, err := doomed(t, site).Deleter.Erase(ctx, roomSubject, storetest.By)
		require.Error(t, err)

		require.NoError(t, heir.Maintain(ctx))
		receipts, err := heir.Deleter.Receipts(ctx, tenant)
		require.NoError(t, err)
		require.Len(t, receipts, 1)
		require.Contains(t, []erasure.State{erasure.Destroyed, erasure.Final}, receipts[0].State)
		requireNoRecords(t, site)
	})
}

// offsetBoard shifts the server's clock, since a test cannot set the machine's.
type offsetBoard struct {
	backend.Board
	offset *atomic.Int64
}

func (b offsetBoard) Since(ctx context.Context, position backend.Position) (backend.Bulletin, error) {
	news, err := b.Board.Since(ctx, position)
	news.Clock = news.Clock.Add(time.Duration(b.offset.Load()))
	return news, err
}

func TestNodeWithAWrongClockNeitherWritesNorDestroys(t *testing.T) {
	site, ctx := storetest.Tiered(t), t.Context()
	site.Config.Now = nil
	be, offset := site.Backend(), new(atomic.Int64)
	be.Board = offsetBoard{be.Board, offset}
	store := site.OpenOn(be)
	send(t, store, "before")

	for _, wrong := range []time.Duration{time.Hour, -time.Hour} {
		offset.Store(int64(wrong))
		time.Sleep(site.Config.Lease)
		_, err := store.Messages.Append(ctx, draft(room, "refused"))
		require.ErrorIs(t, err, lethe.ErrClock)
		_, err = store.Deleter.Erase(ctx, roomSubject, storetest.By)
		require.ErrorIs(t, err, lethe.ErrClock)
		require.ErrorIs(t, store.Maintain(ctx), lethe.ErrClock)
		require.False(t, archived(t, store), "TTLs were set by a wrong clock")
	}

	offset.Store(0)
	time.Sleep(site.Config.Lease)
	require.NoError(t, store.Maintain(ctx))
	send(t, store, "after")
	require.Equal(t, []string{"before", "after"}, storetest.Bodies(t, store, room))
}

func TestProductionNeedsAKMS(t *testing.T) {
	site := storetest.Tiered(t)
	site.Config.Keys.KMS = nil
	_, err := lethe.Open(t.Context(), site.Backend(), site.Config)
	require.ErrorIs(t, err, lethe.ErrInvalid)
	require.ErrorContains(t, err, "KMS")
}
