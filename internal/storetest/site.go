// Package storetest runs tests of a whole store on each backend.
package storetest

import (
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/audit"
	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/backend/embedded"
	"github.com/lethe/lethe/backend/redis"
	"github.com/lethe/lethe/backend/scylla"
	"github.com/lethe/lethe/internal/testcluster"
	"github.com/lethe/lethe/internal/testserver"
	"github.com/lethe/lethe/keyring/kms"
	"github.com/lethe/lethe/lethetest"
)

// By is who does things in tests.
var By = audit.By{Actor: "privacy-team", Reason: "case 17"}

// Site is the storage of one store, on which a test opens nodes.
type Site struct {
	// Config has erasure on, manual maintenance and Clock as its clock.
	Config lethe.Config
	Clock  *lethetest.Clock
	// Backend opens the storage. An embedded site allows one at a time.
	Backend func() *backend.Backend

	// For an embedded site.
	DataDir, KeyDir string

	// For a tiered site.
	Redis     *testserver.Redis
	Keyspaces scylla.Config

	tb testing.TB
}

func newSite(tb testing.TB) *Site {
	clock := lethetest.NewClock()
	return &Site{tb: tb, Clock: clock, Config: lethe.Config{
		EnableErasure: true, ManualMaintenance: true, Now: clock.Now,
		Logger: slog.New(slog.NewTextHandler(tb.Output(), nil)),
	}}
}

// Embedded returns a site in temporary directories.
func Embedded(tb testing.TB, options ...embedded.Option) *Site {
	s, dir := newSite(tb), tb.TempDir()
	s.DataDir, s.KeyDir = filepath.Join(dir, "data"), filepath.Join(dir, "keys")
	s.Backend = func() *backend.Backend {
		be, err := embedded.Open(s.DataDir, s.KeyDir, options...)
		require.NoError(tb, err)
		return be
	}
	return s
}

// Tiered returns a site on a Redis of its own and the shared CQL server. It skips
// the test if there are no servers.
func Tiered(tb testing.TB) *Site {
	server := testserver.NewRedis(tb, testserver.RedisConfig{})
	session := testcluster.Session(tb, testserver.SharedCQL(tb).Addr)
	keyspaces := testcluster.Keyspaces(tb, session, 1)
	s := On(tb,
		func() goredis.UniversalClient { return goredis.NewClient(&goredis.Options{Addr: server.Addr}) },
		func() backend.ColdTier { return testcluster.Tier(tb, session, keyspaces) })
	s.Redis, s.Keyspaces = server, keyspaces
	return s
}

// On returns a tiered site on servers that the test has set up. Each node gets a
// client and a cold tier of its own, and all share local master keys as their KMS.
func On(tb testing.TB, client func() goredis.UniversalClient, cold func() backend.ColdTier) *Site {
	s := newSite(tb)
	secrets := Embedded(tb).Backend()
	tb.Cleanup(func() { require.NoError(tb, secrets.Close()) })
	s.Config.Keys.KMS, s.Config.Lease = kms.Local(secrets.Secrets), 200*time.Millisecond
	s.Backend = func() *backend.Backend {
		c := client()
		tb.Cleanup(func() { _ = c.Close() })
		hot, err := redis.Open(tb.Context(), c, redis.Config{})
		require.NoError(tb, err)
		return backend.Join(hot, cold())
	}
	return s
}

// Each runs a test on an embedded site and on a tiered one.
func Each(t *testing.T, test func(*testing.T, *Site)) {
	t.Run("embedded", func(t *testing.T) { test(t, Embedded(t)) })
	t.Run("tiered", func(t *testing.T) { test(t, Tiered(t)) })
}

// Open starts a node, which is closed when the test ends.
func (s *Site) Open() *lethe.Store { return s.OpenOn(s.Backend()) }

// OpenOn is Open for a test that keeps or wraps the backend.
func (s *Site) OpenOn(be *backend.Backend) *lethe.Store {
	store, err := lethe.Open(s.tb.Context(), be, s.Config)
	require.NoError(s.tb, err)
	s.tb.Cleanup(func() { _ = store.Close() })
	return store
}

// Advance moves the clock and has store do the work that has come due.
func (s *Site) Advance(store *lethe.Store, d time.Duration) {
	s.tb.Helper()
	s.Clock.Advance(d)
	require.NoError(s.tb, store.Maintain(s.tb.Context()))
}
