package node

import (
	"context"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/backend/embedded"
	"github.com/lethe/lethe/backend/redis"
	"github.com/lethe/lethe/internal/input"
	"github.com/lethe/lethe/internal/testserver"
)

const patience = time.Minute

// tables returns a backend that any number of nodes can start on and close.
func tables(t *testing.T) backend.Backend {
	dir := t.TempDir()
	be, err := embedded.Open(filepath.Join(dir, "data"), filepath.Join(dir, "keys"))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, be.Close()) })
	return backend.Backend{Keys: be.Keys, Data: be.Data, Hot: be.Hot}
}

// withBoard is tables with a board on a real Redis.
func withBoard(t *testing.T) (backend.Backend, *testserver.Redis) {
	server := testserver.NewRedis(t, testserver.RedisConfig{})
	client := goredis.NewClient(&goredis.Options{Addr: server.Addr, ReadTimeout: patience})
	t.Cleanup(func() { _ = client.Close() })
	board, err := redis.Open(t.Context(), client, redis.Config{})
	require.NoError(t, err)
	be := tables(t)
	be.Board = board
	return be, server
}

func start(t *testing.T, be backend.Backend) *Node {
	n, err := Start(t.Context(), &be, Config{Lease: 100 * time.Millisecond})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, n.Close()) })
	return n
}

func TestLeaseIsFixedByTheFirstNode(t *testing.T) {
	be := tables(t)
	first := start(t, be)
	second, err := Start(t.Context(), &be, Config{})
	require.NoError(t, err)
	require.Equal(t, first.Lease(), second.Lease())
	require.NoError(t, second.Close())
	for _, lease := range []time.Duration{time.Second, time.Millisecond, -time.Second} {
		_, err := Start(t.Context(), &be, Config{Lease: lease})
		require.ErrorIs(t, err, input.ErrInvalid, lease)
	}
	for _, be := range []*backend.Backend{nil, {}} {
		_, err := Start(t.Context(), be, Config{})
		require.ErrorIs(t, err, input.ErrInvalid)
	}
}

func TestCloseEndsWorkAndForgetsEverything(t *testing.T) {
	n := start(t, tables(t))
	var ended bool
	var notices []Notice
	n.Listen(func(notice Notice) { notices = append(notices, notice) })
	require.True(t, n.Go(func(ctx context.Context) { <-ctx.Done(); ended = true }))
	require.NoError(t, n.Close())
	require.True(t, ended)
	require.Equal(t, []Notice{{Topic: TopicAll}}, notices)
	require.False(t, n.Go(func(context.Context) { t.Error("ran after Close") }))
	require.ErrorIs(t, n.Check(t.Context()), backend.ErrClosed)
}

func TestUnreadableNoticeMeansAll(t *testing.T) {
	notice := Notice{Topic: TopicIdentity, Tenant: "acme", Token: [16]byte{1, 15: 2}}
	data := notice.encode(7)
	decoded, from := decodeNotice(data)
	require.Equal(t, notice, decoded)
	require.EqualValues(t, 7, from)
	unreadable := [][]byte{Notice{Topic: TopicRules + 1, Tenant: "acme"}.encode(7)}
	for cut := range data {
		unreadable = append(unreadable, data[:cut])
	}
	for _, data := range unreadable {
		decoded, from := decodeNotice(data)
		require.Equal(t, Notice{Topic: TopicAll}, decoded)
		require.Zero(t, from)
	}
}

func TestClockJumpShowsBeforeTheNextRenewal(t *testing.T) {
	asked := time.Now().Add(-time.Hour)
	for jump, wrong := range map[time.Duration]bool{0: false, time.Hour: true, -time.Hour: true, 1000 * 24 * time.Hour: true} {
		n := &Node{now: func() time.Time { return time.Now().Add(jump) }}
		n.grant.Store(&grant{asked: asked, answered: asked.Add(time.Minute), clock: asked.Round(0).Add(50 * time.Second)})
		_, err := n.TrustedNow()
		require.Equal(t, wrong, err != nil, "%v: %v", jump, err)
		n.trustsClock = true
		_, err = n.TrustedNow()
		require.NoError(t, err)
	}
	_, err := (&Node{now: func() time.Time { return time.Time{} }, trustsClock: true}).TrustedNow()
	require.ErrorIs(t, err, ErrClock)
}

func TestAnnounceWaitsForDestruction(t *testing.T) {
	n := start(t, tables(t))
	heard := make(chan struct{})
	n.Listen(func(notice Notice) {
		if notice.Topic == TopicRules {
			close(heard)
		}
	})
	var destroyed atomic.Bool
	var announcer sync.WaitGroup
	require.NoError(t, n.Destroying(t.Context(), func(backend.Time) error {
		announcer.Go(func() {
			assert.NoError(t, n.Announce(t.Context(), Notice{Topic: TopicRules}))
			assert.True(t, destroyed.Load())
		})
		<-heard
		time.Sleep(10 * time.Millisecond)
		destroyed.Store(true)
		return nil
	}))
	announcer.Wait()
}

func TestExclusiveRunsOneAtATime(t *testing.T) {
	be, _ := withBoard(t)
	be.Board = lastingLocks{be.Board}
	var running atomic.Int64
	var jobs sync.WaitGroup
	nodes := []*Node{start(t, be), start(t, be)}
	for i := range 6 {
		jobs.Go(func() {
			assert.NoError(t, nodes[i%2].Exclusive(t.Context(), "job", func(context.Context) error {
				assert.EqualValues(t, 1, running.Add(1))
				time.Sleep(5 * time.Millisecond)
				running.Add(-1)
				return nil
			}))
		})
	}
	jobs.Wait()
	require.Empty(t, nodes[0].jobs)
}

// lastingLocks keeps a busy machine from losing a lock.
type lastingLocks struct{ backend.Board }

func (b lastingLocks) Lock(ctx context.Context, name string, owner uint64, ttl time.Duration) (bool, error) {
	return b.Board.Lock(context.WithoutCancel(ctx), name, owner, 60*ttl)
}
