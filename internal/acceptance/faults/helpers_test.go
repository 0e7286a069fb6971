package faults

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/gocql/gocql"
	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/backend/redis"
	"github.com/lethe/lethe/internal/storetest"
	"github.com/lethe/lethe/internal/testcluster"
	"github.com/lethe/lethe/internal/testserver"
)

const (
	tenant   = storetest.Tenant
	room     = "general"
	patience = 2 * time.Minute
)

func init() { logging.Disable() }

func await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "gave up waiting for %s", what)
	}
}

// insist repeats a call for as long as it says that it may succeed later.
func insist(t testing.TB, call func() error) {
	t.Helper()
	var err error
	await(t, "the servers", func() bool { err = call(); return !lethe.Retryable(err) })
	require.NoError(t, err)
}

func draft(conversation, body string) archive.Draft {
	return archive.Draft{Tenant: tenant, Conversation: conversation, Sender: "alice", Body: []byte(body)}
}

func send(t *testing.T, store *lethe.Store, body string) archive.Message {
	t.Helper()
	return storetest.Send(t, store, room, "alice", body, 0)
}

func latest(conversation string) archive.Query {
	return archive.Query{Tenant: tenant, Conversation: conversation}
}

func after(m archive.Message) archive.Query {
	return archive.Query{Tenant: tenant, Conversation: room, Direction: archive.Newer, From: m.Seq, FromID: m.ID}
}

func archived(t *testing.T, store *lethe.Store) bool {
	backlog, err := store.Messages.Backlog(t.Context())
	return err == nil && backlog.Conversations == 0
}

// live gives the nodes that are opened next the real clock and background workers.
func live(site *storetest.Site) { site.Config.Now, site.Config.ManualMaintenance = nil, false }

func connect(t testing.TB, addr string) *goredis.Client {
	client := goredis.NewClient(&goredis.Options{Addr: addr, ReadTimeout: patience, DialerRetries: 1})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// hotLogs returns the Redis keys that hold records.
func hotLogs(t *testing.T, site *storetest.Site) []string {
	keys, err := connect(t, site.Redis.Addr).Keys(t.Context(), "lethe:{10}e*").Result()
	require.NoError(t, err)
	return keys
}

// proxiedHot reaches a site's Redis through a new proxy.
func proxiedHot(t *testing.T, site *storetest.Site) (*redis.Tier, *testserver.Proxy) {
	proxy := testserver.NewProxy(t, site.Redis.Addr)
	hot, err := redis.Open(t.Context(), connect(t, proxy.Addr), redis.Config{})
	require.NoError(t, err)
	return hot, proxy
}

// proxiedCold reaches a site's CQL server through a new proxy.
func proxiedCold(t *testing.T, site *storetest.Site) (backend.ColdTier, *testserver.Proxy) {
	session, proxy := testcluster.ProxiedSession(t, testserver.SharedCQL(t).Addr)
	return testcluster.Tier(t, session, site.Keyspaces), proxy
}

func directSession(t testing.TB) *gocql.Session {
	return testcluster.Session(t, testserver.SharedCQL(t).Addr)
}

// siteOn is a site on any kind of Redis, with its CQL traffic through a proxy.
func siteOn(t *testing.T, client func() goredis.UniversalClient) (*storetest.Site, *testserver.Proxy) {
	keyspaces := testcluster.Keyspaces(t, directSession(t), 1)
	session, proxy := testcluster.ProxiedSession(t, testserver.SharedCQL(t).Addr)
	return storetest.On(t, client, func() backend.ColdTier { return testcluster.Tier(t, session, keyspaces) }), proxy
}

// proxies has a proxy for each server's own address.
type proxies map[string]*testserver.Proxy

func (p proxies) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, p[addr].Addr)
}

// hookedCold lets a test step in before the cold tier's writes and drops.
type hookedCold struct {
	backend.ColdLog
	write func([]backend.ColdRow) ([]backend.ColdRow, error)
	drop  func() error
}

// Write stores the rows that the hook returns, and fails if the hook did.
func (c hookedCold) Write(ctx context.Context, log backend.LogID, rows []backend.ColdRow) (failure error) {
	if c.write != nil {
		rows, failure = c.write(rows)
	}
	if len(rows) > 0 {
		if err := c.ColdLog.Write(ctx, log, rows); err != nil {
			return err
		}
	}
	return failure
}

func (c hookedCold) Drop(ctx context.Context, log backend.LogID, bucket uint64) error {
	if c.drop != nil {
		if err := c.drop(); err != nil {
			return err
		}
	}
	return c.ColdLog.Drop(ctx, log, bucket)
}
