package redis

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/testserver"
)

// requireDoubt checks that the log and the board notice the fault, and returns
// the log as it was found.
func requireDoubt(t *testing.T, tier *Tier, log backend.LogID, fault func() error) backend.Slice {
	t.Helper()
	before := readAll(t, tier, log).State
	require.False(t, before.Doubted)
	position, err := tier.Post(t.Context(), []byte("notice"))
	require.NoError(t, err)

	require.NoError(t, fault())
	var bulletin backend.Bulletin
	require.Eventually(t, func() bool {
		bulletin, err = tier.Since(t.Context(), position)
		return err == nil
	}, patience, 10*time.Millisecond)
	require.False(t, bulletin.Intact)
	require.NotEqual(t, position.Era, bulletin.Position.Era)

	require.Equal(t, backend.Doubted, appendOne(t, tier, newAppend(log, before.Head, 1)).Outcome)
	found := readAll(t, tier, log)
	require.True(t, found.State.Doubted)
	require.NotEqual(t, before.Version, found.State.Version)
	require.Equal(t, found, readAll(t, tier, log), "doubt is planted once")
	for _, stale := range []backend.Edit{
		{Log: log, Expect: before.Version, Version: randomID()},
		{Log: log, Expect: randomID(), Version: before.Version},
	} {
		require.ErrorIs(t, tier.Edit(t.Context(), stale), backend.ErrConflict)
	}

	require.NoError(t, tier.Edit(t.Context(), nextEdit(t, tier, log)))
	commit(t, tier, newAppend(log, found.State.Head, 1))
	return found
}

func TestLossesAreDoubted(t *testing.T) {
	onRedisAndValkey(t, func(t *testing.T, config testserver.RedisConfig) {
		server := testserver.NewRedis(t, config)
		client := connect(t, server.Addr)
		tier := open(t, client)
		log := commitToNewLogs(t, tier, 1)[0]

		found := requireDoubt(t, tier, log, server.Restart)
		require.Len(t, found.Entries, 1)
		require.Equal(t, []byte("notes"), found.State.Notes)
		require.Equal(t, someTime, found.State.Time)

		snapshot, err := server.Snapshot()
		require.NoError(t, err)
		commit(t, tier, newAppend(log, 2, 5))
		for range 2 {
			found = requireDoubt(t, tier, log, func() error { return server.Rollback(snapshot) })
			require.EqualValues(t, 2, found.State.Head)
		}

		require.Empty(t, requireDoubt(t, tier, log, server.Wipe).Entries)
		require.Empty(t, requireDoubt(t, tier, log, func() error { return client.FlushAll(t.Context()).Err() }).Entries)
	})
}

// An RDB file, alone or at the start of the AOF, records the replication id if
// the master has had a replica.
func TestRestartFromSavedReplicationIDIsDoubted(t *testing.T) {
	onRedisAndValkey(t, func(t *testing.T, config testserver.RedisConfig) {
		for _, appendOnly := range []string{"yes", "no"} {
			config.Args = []string{"--appendonly", appendOnly, "--repl-diskless-sync-delay", "0"}
			server, replica := testserver.NewRedis(t, config), testserver.NewRedis(t, config)
			client := connect(t, server.Addr)
			awaitInfo := func(fields ...string) {
				for _, field := range fields {
					require.Eventually(t, func() bool {
						return strings.Contains(client.Info(t.Context()).Val(), field)
					}, patience, 10*time.Millisecond, field)
				}
			}
			host, port, _ := strings.Cut(server.Addr, ":")
			require.NoError(t, connect(t, replica.Addr).Do(t.Context(), "replicaof", host, port).Err())
			awaitInfo("state=online")
			require.NoError(t, replica.Kill())

			tier, err := Open(t.Context(), client, Config{AcceptLosingAcknowledgedMessagesOnCrash: true})
			require.NoError(t, err)
			log := commitToNewLogs(t, tier, 1)[0]
			found := requireDoubt(t, tier, log, func() error {
				awaitInfo("rdb_bgsave_in_progress:0")
				require.NoError(t, client.Save(t.Context()).Err())
				require.NoError(t, client.BgRewriteAOF(t.Context()).Err())
				awaitInfo("aof_rewrite_scheduled:0", "aof_rewrite_in_progress:0")
				return server.Restart()
			})
			require.Len(t, found.Entries, 1)
		}
	})
}

func TestFailoverIsDoubted(t *testing.T) {
	sentinel := testserver.NewRedisSentinel(t, testserver.RedisConfig{})
	tier := open(t, connectSentinel(t, sentinel))
	requireDoubt(t, tier, commitToNewLogs(t, tier, 1)[0], sentinel.Failover)
}

func TestMasterThatWasBrieflyAReplicaIsDoubted(t *testing.T) {
	onRedisAndValkey(t, func(t *testing.T, config testserver.RedisConfig) {
		client, other := connect(t, testserver.NewRedis(t, config).Addr), testserver.NewRedis(t, config)
		tier := open(t, client)
		log := commitToNewLogs(t, tier, 1)[0]
		requireDoubt(t, tier, log, func() error {
			host, port, _ := strings.Cut(other.Addr, ":")
			require.NoError(t, client.Do(t.Context(), "replicaof", host, port).Err())
			_, err := tier.Read(t.Context(), backend.Read{Log: log})
			require.ErrorIs(t, err, backend.ErrUnavailable, "a replica serves no read")
			requireRefused(t, appendOne(t, tier, newAppend(log, 1, 1)).Err)
			return client.Do(t.Context(), "replicaof", "no", "one").Err()
		})
	})
}

func TestLostStateKeepsSeqsTaken(t *testing.T) {
	client := connect(t, newServer(t).Addr)
	tier := open(t, client)
	log := newLog(t, tier)
	commit(t, tier, newAppend(log, 0, 3))
	require.NoError(t, client.Del(t.Context(), tier.shardOf(log).state(log)).Err())

	found := readAll(t, tier, log)
	require.True(t, found.State.Doubted)
	require.EqualValues(t, 3, found.State.Head)
	require.Len(t, found.Entries, 3)
}

func TestOnlyUnsettledLogsExpire(t *testing.T) {
	client := connect(t, newServer(t).Addr)
	tier := open(t, client)
	log := randomLog()
	ttl := func() time.Duration { return client.TTL(t.Context(), tier.shardOf(log).state(log)).Val() }

	edit := nextEdit(t, tier, log)
	require.Positive(t, ttl())
	require.NoError(t, tier.Edit(t.Context(), edit))
	require.EqualValues(t, -1, ttl())
}

func requireRefused(t *testing.T, err error) {
	t.Helper()
	require.ErrorIs(t, err, backend.ErrUnavailable)
	require.NotErrorIs(t, err, backend.ErrOutcomeUnknown)
}

func requireUnknown(t *testing.T, err error) {
	t.Helper()
	require.ErrorIs(t, err, backend.ErrOutcomeUnknown)
	require.NotErrorIs(t, err, backend.ErrUnavailable)
}
