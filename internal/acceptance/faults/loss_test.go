package faults

import (
	"slices"
	"testing"

	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/storetest"
	"github.com/lethe/lethe/internal/testserver"
	"github.com/lethe/lethe/subject"
)

func TestRedisLossReusesNoSeq(t *testing.T) {
	for name, lose := range map[string]func(*testserver.Redis, testserver.RedisSnapshot) error{
		"wipe":     func(server *testserver.Redis, _ testserver.RedisSnapshot) error { return server.Wipe() },
		"rollback": (*testserver.Redis).Rollback,
	} {
		t.Run(name, func(t *testing.T) {
			site, ctx := storetest.Tiered(t), t.Context()
			store := site.Open()
			send(t, store, "one")
			storetest.Send(t, store, "secret", "alice", "erase me", 0)
			storetest.Send(t, store, "orphans", "alice", "entered", 0)
			require.NoError(t, store.Maintain(ctx))
			send(t, store, "two")
			snapshot, err := site.Redis.Snapshot()
			require.NoError(t, err)

			kept := send(t, store, "three")
			_, err = store.Deleter.Erase(ctx, subject.Conversation(tenant, "secret"), storetest.By)
			require.NoError(t, err)
			require.NoError(t, store.Maintain(ctx))
			storetest.Fill(t, store, "orphans", 3, nil)
			dieBeforeTheLedger(t, site)
			lost, lostToo := send(t, store, "lost"), send(t, store, "lost too")

			require.NoError(t, lose(site.Redis, snapshot))

			_, err = store.Messages.History(ctx, after(lost))
			require.ErrorIs(t, err, lethe.ErrCursorLost, "a cursor beyond the head")
			require.Equal(t, kept.Seq+1, send(t, store, "four").Seq)
			require.EqualValues(t, 5, storetest.Send(t, store, "orphans", "alice", "next", 0).Seq)

			check := func(store *lethe.Store) {
				require.Equal(t, []string{"one", "two", "three", "four"}, storetest.Bodies(t, store, room))
				require.Equal(t, []string{"entered", "message 0", "message 2", "next"}, storetest.Bodies(t, store, "orphans"))
				for _, stale := range []archive.Message{lost, lostToo} {
					_, err := store.Messages.History(ctx, after(stale))
					require.ErrorIs(t, err, lethe.ErrCursorLost)
				}
				page, err := store.Messages.History(ctx, after(kept))
				require.NoError(t, err)
				require.Len(t, page.Messages, 1)
				_, err = store.Messages.History(ctx, latest("secret"))
				require.ErrorIs(t, err, lethe.ErrErased)
				_, err = store.Messages.Append(ctx, draft("secret", "back again"))
				require.ErrorIs(t, err, lethe.ErrErased)
			}
			check(store)
			check(site.Open())

			// The archiver goes on, and the cold tier alone then has the same history.
			require.NoError(t, store.Maintain(ctx))
			require.NoError(t, site.Redis.Wipe())
			check(store)
		})
	}
}

// dieBeforeTheLedger runs an archiver that writes all of a batch but its second
// row, and gets no further.
func dieBeforeTheLedger(t *testing.T, site *storetest.Site) {
	be := site.Backend()
	be.Cold = hookedCold{ColdLog: be.Cold, write: func(rows []backend.ColdRow) ([]backend.ColdRow, error) {
		return slices.Delete(slices.Clone(rows), 1, 2), backend.ErrOutcomeUnknown
	}}
	dying := site.OpenOn(be)
	require.ErrorIs(t, dying.Maintain(t.Context()), backend.ErrOutcomeUnknown)
	require.NoError(t, dying.Close())
}

// A server that comes back from before an earlier loss has records at seqs that
// have since been given to others, and archived.
func TestArchivedHistoryBeatsAnOlderTimeline(t *testing.T) {
	site, ctx := storetest.Tiered(t), t.Context()
	store := site.Open()
	send(t, store, "shared")
	require.NoError(t, store.Maintain(ctx))
	storetest.Fill(t, store, room, 3, nil)
	snapshot, err := site.Redis.Snapshot()
	require.NoError(t, err)
	require.NoError(t, site.Redis.Wipe())
	send(t, store, "archived")
	require.NoError(t, store.Maintain(ctx))

	require.NoError(t, site.Redis.Rollback(snapshot))

	want := []string{"shared", "archived", "message 1", "message 2", "next"}
	send(t, store, "next")
	require.Equal(t, want, storetest.Bodies(t, store, room))
	require.NoError(t, store.Maintain(ctx))
	require.NoError(t, site.Redis.Wipe())
	require.Equal(t, want, storetest.Bodies(t, store, room))
}

func TestSentinelFailover(t *testing.T) {
	sentinel, ctx := testserver.NewRedisSentinel(t, testserver.RedisConfig{}), t.Context()
	site, _ := siteOn(t, func() goredis.UniversalClient {
		return goredis.NewFailoverClient(&goredis.FailoverOptions{
			MasterName: testserver.SentinelMasterName, SentinelAddrs: []string{sentinel.Addr}, ReadTimeout: patience,
		})
	})
	store, other := site.Open(), site.Open()
	primary, replica, err := sentinel.Roles()
	require.NoError(t, err)
	admin := connect(t, primary.Addr)
	send(t, store, "replicated")
	storetest.Send(t, other, "secret", "alice", "erase me", 0)
	standby := connect(t, replica.Addr)
	require.NoError(t, admin.Set(ctx, "marker", "1", 0).Err())
	await(t, "replication", func() bool { return standby.Get(ctx, "marker").Val() == "1" })

	// The replica cannot connect again, so it misses all that follows.
	require.NoError(t, standby.ConfigSet(ctx, "masterauth", "wrong").Err())
	require.NoError(t, standby.ConfigSet(ctx, "masteruser", "nobody").Err())
	require.NoError(t, admin.ClientKillByFilter(ctx, "TYPE", "replica").Err())
	send(t, store, "archived")
	_, err = store.Deleter.Erase(ctx, subject.Conversation(tenant, "secret"), storetest.By)
	require.NoError(t, err)
	require.NoError(t, store.Maintain(ctx))
	lost := send(t, store, "lost")
	require.NoError(t, primary.Kill())
	require.NoError(t, sentinel.Failover())

	next := draft(room, "next")
	next.ClientID = "next"
	for _, node := range []*lethe.Store{other, store} {
		insist(t, func() error { _, err := node.Messages.Append(ctx, next); return err })
		require.Equal(t, []string{"replicated", "archived", "next"}, storetest.Bodies(t, node, room))
		_, err = node.Messages.History(ctx, after(lost))
		require.ErrorIs(t, err, lethe.ErrCursorLost)
		_, err = node.Messages.History(ctx, latest("secret"))
		require.ErrorIs(t, err, lethe.ErrErased)
	}
}
