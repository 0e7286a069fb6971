package redis

import (
	"context"
	"crypto/rand"
	mathrand "math/rand/v2"
	"net"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/testserver"
)

const (
	someTime  = backend.Time(1_800_000_000_000_001)
	someQueue = backend.Queue(3)
	patience  = time.Minute
)

var allSeqs = backend.SeqRange{First: 1, Last: backend.MaxSeq}

func init() { logging.Disable() }

func closing[C goredis.UniversalClient](tb testing.TB, client C) C {
	tb.Cleanup(func() { _ = client.Close() })
	return client
}

func connect(tb testing.TB, addr string) *goredis.Client {
	return closing(tb, goredis.NewClient(&goredis.Options{Addr: addr, ReadTimeout: patience, DialerRetries: 1}))
}

func connectCluster(tb testing.TB, cluster *testserver.RedisCluster) *goredis.ClusterClient {
	return closing(tb, goredis.NewClusterClient(&goredis.ClusterOptions{
		Addrs: cluster.Addrs(), ReadTimeout: patience, DialerRetries: 1,
	}))
}

func connectSentinel(tb testing.TB, sentinel *testserver.RedisSentinel) *goredis.Client {
	return closing(tb, goredis.NewFailoverClient(&goredis.FailoverOptions{
		MasterName: testserver.SentinelMasterName, SentinelAddrs: []string{sentinel.Addr}, ReadTimeout: patience,
	}))
}

// connectThroughProxies returns a cluster client, and the proxy for each node's address.
func connectThroughProxies(t *testing.T, cluster *testserver.RedisCluster) (*goredis.ClusterClient, map[string]*testserver.Proxy) {
	proxies := map[string]*testserver.Proxy{}
	for _, addr := range cluster.Addrs() {
		proxies[addr] = testserver.NewProxy(t, addr)
	}
	return closing(t, goredis.NewClusterClient(&goredis.ClusterOptions{
		Addrs: cluster.Addrs(), ReadTimeout: patience, DialerRetries: 1,
		Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, proxies[addr].Addr)
		},
	})), proxies
}

func open(tb testing.TB, client goredis.UniversalClient) *Tier {
	tb.Helper()
	tier, err := Open(tb.Context(), client, Config{Prefix: rand.Text()[:8]})
	require.NoError(tb, err)
	return tier
}

func newServer(tb testing.TB) *testserver.Redis {
	return testserver.NewRedis(tb, testserver.RedisConfig{})
}

func onRedisAndValkey(t *testing.T, test func(*testing.T, testserver.RedisConfig)) {
	t.Run("Redis", func(t *testing.T) { test(t, testserver.RedisConfig{}) })
	t.Run("Valkey", func(t *testing.T) { test(t, testserver.RedisConfig{Valkey: true}) })
}

func randomHandle() (handle [16]byte) {
	_, _ = rand.Read(handle[:])
	return handle
}

func randomLog() backend.LogID {
	return backend.LogID{Tenant: randomHandle(), Conversation: randomHandle()}
}

func randomID() uint64 { return mathrand.Uint64() | 1 }

func readAll(tb testing.TB, tier *Tier, log backend.LogID) backend.Slice {
	tb.Helper()
	slices, err := tier.Read(tb.Context(), backend.Read{Log: log, Range: allSeqs, Limit: 100_000})
	require.NoError(tb, err)
	return slices[0]
}

// nextEdit is an edit that expects the log's current version and keeps its notes.
func nextEdit(tb testing.TB, tier *Tier, log backend.LogID) backend.Edit {
	tb.Helper()
	state := readAll(tb, tier, log).State
	return backend.Edit{Log: log, Expect: state.Version, Version: randomID(), Notes: state.Notes}
}

// newLog returns a log that takes appends.
func newLog(tb testing.TB, tier *Tier) backend.LogID {
	tb.Helper()
	edit := nextEdit(tb, tier, randomLog())
	edit.Notes = []byte("notes")
	require.NoError(tb, tier.Edit(tb.Context(), edit))
	return edit.Log
}

func newAppend(log backend.LogID, after uint64, records int) backend.Append {
	a := backend.Append{
		Log: log, Writer: 1, After: after, Time: someTime,
		Marks: []backend.Mark{{Queue: someQueue, Log: log, Due: someTime}},
	}
	for range records {
		a.Records = append(a.Records, backend.Record{Dedup: randomHandle(), Data: make([]byte, 300)})
	}
	return a
}

func appendOne(tb testing.TB, tier *Tier, a backend.Append) backend.AppendResult {
	return tier.Append(tb.Context(), []backend.Append{a})[0]
}

func commit(tb testing.TB, tier *Tier, appends ...backend.Append) {
	tb.Helper()
	for _, result := range tier.Append(tb.Context(), appends) {
		require.NoError(tb, result.Err)
		require.Equal(tb, backend.Committed, result.Outcome)
	}
}

// commitToNewLogs gives each of count new logs one entry and one mark.
func commitToNewLogs(tb testing.TB, tier *Tier, count int) []backend.LogID {
	tb.Helper()
	logs, appends := make([]backend.LogID, count), make([]backend.Append, count)
	for i := range logs {
		logs[i] = newLog(tb, tier)
		appends[i] = newAppend(logs[i], 0, 1)
	}
	commit(tb, tier, appends...)
	return logs
}

func newClaim(limit int) backend.Claim {
	return backend.Claim{Queue: someQueue, Through: someTime, Limit: limit, Token: randomID(), Lease: time.Hour}
}
