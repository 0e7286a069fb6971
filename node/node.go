// Package node is one process's place in a store: its backend, its clock, and
// the lease under which it may trust what it has cached.
//
// lethe.Open starts a node by itself. Call [Start] only to use keyring,
// retention, archive or erasure without the root package.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/input"
	"github.com/lethe/lethe/internal/random"
	"github.com/lethe/lethe/internal/table"
	"github.com/lethe/lethe/internal/wire"
)

const (
	defaultLease = 2 * time.Second
	minLease     = 50 * time.Millisecond

	// maxSkew is how far a node's clock may be from the hot tier's.
	maxSkew = 30 * time.Second
	// latest keeps every expiry, up to a century later, within a backend.Time.
	latest = backend.Time(1 << 52)
)

// ErrClock means that this node's clock cannot be right, so that it refuses to
// write or destroy.
var ErrClock = errors.New("lethe: this node's clock is wrong")

// Config configures a node. The zero value is right for most programs.
type Config struct {
	// Now replaces the clock that retention follows, and is trusted. Leases
	// always run on real time.
	Now func() time.Time
	// Logger defaults to slog.Default.
	Logger *slog.Logger
	// Lease is how long a node trusts its caches without hearing from the hot
	// tier, and so how long erasures, holds and policy changes wait for other
	// nodes. It is fixed when a store is first opened, at 2 seconds by default.
	Lease time.Duration
}

// Node is safe for concurrent use.
type Node struct {
	Backend *backend.Backend
	Logger  *slog.Logger
	// ID is random, and new at each start.
	ID uint64

	now         func() time.Time
	trustsClock bool
	lease       time.Duration

	closed  atomic.Bool
	grant   atomic.Pointer[grant] // nil without a board
	failure atomic.Pointer[error] // of the latest renewal that failed

	renewing chan struct{} // a lock that a context can give up on
	position backend.Position

	listenersMu sync.Mutex
	listeners   []func(Notice)
	destroying  sync.RWMutex

	jobsMu sync.Mutex
	jobs   map[string]*jobLock

	life    context.Context
	stop    context.CancelFunc
	spawnMu sync.Mutex
	workers sync.WaitGroup
}

// Start joins the store in be. The node owns be from then on, even if Start fails.
func Start(ctx context.Context, be *backend.Backend, config Config) (*Node, error) {
	if be == nil {
		return nil, input.Invalid("backend", "is missing")
	}
	if be.Keys == nil || be.Data == nil || be.Hot == nil {
		return nil, errors.Join(input.Invalid("backend", "is incomplete"), be.Close())
	}
	settled := *be
	settled.Keys, settled.Data = table.Settled{Table: be.Keys}, table.Settled{Table: be.Data}
	n := &Node{
		Backend: &settled, Logger: cmp.Or(config.Logger, slog.Default()), ID: random.Token(),
		now: config.Now, trustsClock: config.Now != nil,
		renewing: make(chan struct{}, 1), jobs: map[string]*jobLock{},
	}
	if n.now == nil {
		n.now = time.Now
	}
	n.life, n.stop = context.WithCancel(context.Background())
	err := n.agreeOnLease(ctx, config.Lease)
	if err == nil {
		err = n.Check(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, n.Close())
	}
	if be.Board != nil {
		n.Go(n.keepLease)
	}
	return n, nil
}

// agreeOnLease takes the lease from the store, because a node that waited less
// than another one trusts would report an erasure too early.
func (n *Node) agreeOnLease(ctx context.Context, wanted time.Duration) error {
	if wanted != 0 && wanted < minLease {
		return input.Invalid("lease", "is shorter than "+minLease.String())
	}
	key := backend.Key{Partition: "store", Name: "lease"}
	return table.Update(ctx, n.Backend.Keys, key, func(stored []byte) ([]byte, error) {
		if stored == nil {
			stored = wire.AppendUints([]byte{wire.Format}, uint64(cmp.Or(wanted, defaultLease)))
		}
		r := wire.Open(stored)
		n.lease = time.Duration(r.Uint())
		if r.Err() == nil && wanted != 0 && wanted != n.lease {
			return nil, input.Invalid("lease", "differs from the store's, which is "+n.lease.String())
		}
		return stored, r.Err()
	})
}

// Now is the time that retention follows.
func (n *Node) Now() backend.Time { return backend.TimeOf(n.now()) }

// TrustedNow is Now for callers that write or destroy. It fails with [ErrClock]
// if the clock is far from the hot tier's.
func (n *Node) TrustedNow() (backend.Time, error) {
	clock := n.now()
	now := backend.TimeOf(clock)
	if now <= 0 || now >= latest {
		return 0, fmt.Errorf("%w: it is not between 1970 and 2112", ErrClock)
	}
	if g := n.grant.Load(); g != nil && !n.trustsClock {
		if skew := g.skew(clock); skew.Abs() > maxSkew {
			return 0, fmt.Errorf("%w: it differs from the hot tier's by %v", ErrClock, skew.Round(time.Second))
		}
	}
	return now, nil
}

// Lease is the store's lease.
func (n *Node) Lease() time.Duration { return n.lease }

// Go runs work in the background. Close cancels its context and waits for it.
// After Close, Go runs nothing and returns false.
func (n *Node) Go(work func(context.Context)) bool {
	n.spawnMu.Lock()
	defer n.spawnMu.Unlock()
	if n.closed.Load() {
		return false
	}
	n.workers.Go(func() { work(n.life) })
	return true
}

// Closed reports whether Close has been called.
func (n *Node) Closed() bool { return n.closed.Load() }

// Close stops background work, forgets all cached keys and closes the backend.
func (n *Node) Close() error {
	n.spawnMu.Lock()
	n.closed.Store(true)
	n.spawnMu.Unlock()
	n.stop()
	n.workers.Wait()
	n.deliver(Notice{})
	return n.Backend.Close()
}

// Sleep waits for d or for the end of ctx.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
