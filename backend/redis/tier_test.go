package redis

import (
	"bytes"
	"testing"

	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/testserver"
)

func TestOpenRefusesUnsafeSettings(t *testing.T) {
	loss := Config{AcceptLosingAcknowledgedMessagesOnCrash: true}
	eviction := Config{AcceptEvictionOfMessages: true}
	onRedisAndValkey(t, func(t *testing.T, config testserver.RedisConfig) {
		for _, test := range []struct {
			args            []string
			named           string
			waiver, useless Config
		}{
			{[]string{"--appendonly", "no"}, "appendonly is no", loss, eviction},
			{[]string{"--appendfsync", "everysec"}, "appendfsync is everysec", loss, eviction},
			{[]string{"--no-appendfsync-on-rewrite", "yes"}, "no-appendfsync-on-rewrite is yes", loss, eviction},
			{[]string{"--rename-command", "CONFIG", "HIDDEN"}, "appendfsync is hidden", loss, eviction},
			{[]string{"--maxmemory-policy", "volatile-lru"}, "maxmemory-policy is volatile-lru", eviction, loss},
		} {
			config.Args = test.args
			client := connect(t, testserver.NewRedis(t, config).Addr)
			_, err := Open(t.Context(), client, test.useless)
			require.ErrorIs(t, err, backend.ErrUnsafe)
			require.ErrorContains(t, err, test.named)
			_, err = Open(t.Context(), client, test.waiver)
			require.NoError(t, err)
		}
	})
}

func TestOpenRefusesUnsafeClients(t *testing.T) {
	_, err := Open(t.Context(), closing(t, goredis.NewRing(&goredis.RingOptions{})), Config{})
	require.ErrorIs(t, err, backend.ErrUnsafe)
	for _, client := range []goredis.UniversalClient{nil, (*goredis.Client)(nil), (*goredis.ClusterClient)(nil)} {
		_, err = Open(t.Context(), client, Config{})
		require.ErrorContains(t, err, "client is nil")
	}
}

func TestReplicasServeNothing(t *testing.T) {
	sentinel := testserver.NewRedisSentinel(t, testserver.RedisConfig{})
	_, replica, err := sentinel.Roles()
	require.NoError(t, err)
	_, err = Open(t.Context(), connect(t, replica.Addr), Config{})
	require.ErrorIs(t, err, backend.ErrUnsafe)

	useEveryCall(t, open(t, closing(t, goredis.NewFailoverClusterClient(&goredis.FailoverOptions{
		MasterName: testserver.SentinelMasterName, SentinelAddrs: []string{sentinel.Addr},
		RouteRandomly: true, ReadTimeout: patience,
	}))), func() {})
}

func TestOpenChecksTheLayout(t *testing.T) {
	client := connect(t, newServer(t).Addr)
	tier, err := Open(t.Context(), client, Config{})
	require.NoError(t, err)
	require.NoError(t, tier.Close())
	require.Equal(t, "1/1", client.Get(t.Context(), tier.shards[0].layout()).Val(), "Close leaves the client open")

	for stored, want := range map[string]error{"2": backend.ErrNewerFormat, "1/32": backend.ErrUnsafe, "x": backend.ErrCorrupt} {
		require.NoError(t, client.Set(t.Context(), tier.shards[0].layout(), stored, 0).Err())
		_, err := Open(t.Context(), client, Config{})
		require.ErrorIs(t, err, want)
	}
}

func TestWarmCallsTakeOneRoundTrip(t *testing.T) {
	proxy := testserver.NewProxy(t, newServer(t).Addr)
	tier := open(t, connect(t, proxy.Addr))
	logs := commitToNewLogs(t, tier, 64)

	before := proxy.RoundTrips()
	commit(t, tier, appendToEach(logs, 1)...)
	require.Equal(t, before+1, proxy.RoundTrips())
	_, err := tier.Read(t.Context(), backend.Read{Log: logs[0], Range: allSeqs, Limit: 50}, backend.Read{Log: logs[1]})
	require.NoError(t, err)
	require.Equal(t, before+2, proxy.RoundTrips())
}

func TestPollingWritesNothing(t *testing.T) {
	client := connect(t, newServer(t).Addr)
	tier := open(t, client)
	log := commitToNewLogs(t, tier, 1)[0]
	poll := func() string {
		_, err := tier.Claim(t.Context(), newClaim(10))
		require.NoError(t, err)
		_, err = tier.apportion(t.Context(), newClaim(10))
		require.NoError(t, err)
		_, err = tier.Backlog(t.Context(), someQueue, someTime)
		require.NoError(t, err)
		_, err = tier.Since(t.Context(), backend.Position{})
		require.NoError(t, err)
		readAll(t, tier, log)
		return client.InfoMap(t.Context(), "persistence").Item("Persistence", "aof_current_size")
	}
	size := poll()
	require.NotEmpty(t, size)
	require.Equal(t, size, poll())
}

func TestCallsBeyondLuasUnpackLimit(t *testing.T) {
	const count = 9001
	tier := open(t, connect(t, newServer(t).Addr))
	a := newAppend(newLog(t, tier), 0, count)
	for tag := range uint64(count) {
		a.Marks = append(a.Marks, backend.Mark{Queue: someQueue, Log: a.Log, Tag: tag})
	}
	commit(t, tier, a)
	require.EqualValues(t, count, appendOne(t, tier, a).Seen[count-1])
	require.Len(t, readAll(t, tier, a.Log).Entries, count)
	useAgendaAndBoard(t, tier, count, func() {})
}

func TestBoardIsBounded(t *testing.T) {
	tier := open(t, connect(t, newServer(t).Addr))
	var positions []backend.Position
	for range 6 {
		position, err := tier.Post(t.Context(), bytes.Repeat([]byte{1}, 1<<20))
		require.NoError(t, err)
		positions = append(positions, position)
	}
	bulletin, err := tier.Since(t.Context(), positions[0])
	require.NoError(t, err)
	require.False(t, bulletin.Intact)
	bulletin, err = tier.Since(t.Context(), positions[1])
	require.NoError(t, err)
	require.Len(t, bulletin.Notices, 4)
}
