package node

import (
	"context"
	"fmt"
	"time"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/wire"
)

// Topic says what a [Notice] is about.
type Topic uint8

// The topics. Their values are sent between nodes.
const (
	TopicAll      Topic = iota // anything may have changed
	TopicTenant                // a tenant's master keys or time-bucket secrets
	TopicPurge                 // all of a tenant's keys: it is gone, or a master key is
	TopicIdentity              // the keys or attributes behind Notice.Token
	TopicRules                 // a tenant's policies, holds or fences
)

// Notice tells every node to forget something that it may have cached.
type Notice struct {
	Topic  Topic
	Tenant string
	Token  [16]byte
}

func (notice Notice) encode(from uint64) []byte {
	data := wire.AppendBytes([]byte{wire.Format, byte(notice.Topic)}, notice.Tenant)
	return wire.AppendUints(append(data, notice.Token[:]...), from)
}

// decodeNotice turns what it does not understand into TopicAll.
func decodeNotice(data []byte) (notice Notice, from uint64) {
	r := wire.Open(data)
	notice = Notice{Topic: Topic(r.Byte()), Tenant: string(r.Bytes())}
	copy(notice.Token[:], r.Take(16))
	if from = r.Uint(); r.Err() != nil || notice.Topic > TopicRules {
		return Notice{}, 0
	}
	return notice, from
}

// Listen registers a function that acts on notices before it returns.
func (n *Node) Listen(listener func(Notice)) {
	n.listenersMu.Lock()
	defer n.listenersMu.Unlock()
	n.listeners = append(n.listeners, listener)
}

func (n *Node) deliver(notice Notice) {
	n.listenersMu.Lock()
	defer n.listenersMu.Unlock()
	for _, listener := range n.listeners {
		listener(notice)
	}
}

// Check must precede each use of something cached. It fails after Close, and
// when the lease has run out and cannot be renewed.
func (n *Node) Check(ctx context.Context) error { return n.check(ctx, 0) }

func (n *Node) check(ctx context.Context, enough time.Duration) error {
	if n.closed.Load() {
		return backend.ErrClosed
	}
	if n.Backend.Board == nil || n.leaseLeft() > enough {
		return nil
	}
	return n.renew(ctx, enough)
}

// grant is one renewal of the lease.
type grant struct {
	asked, answered time.Time
	// clock is the hot tier's, at some moment between those two.
	clock time.Time
}

// skew is how far now is from the hot tier's clock at the least. That clock is
// carried forward by the monotonic one, so a jump since the grant shows at once.
func (g *grant) skew(now time.Time) time.Duration {
	ahead, passed := now.Sub(g.clock), time.Since(g.asked)
	return max(ahead-passed, 0) + min(ahead-passed+g.answered.Sub(g.asked), 0)
}

func (n *Node) leaseLeft() time.Duration {
	g := n.grant.Load()
	if g == nil {
		return 0
	}
	// The monotonic clock may stand still while the machine is suspended.
	now := time.Now()
	return n.lease - max(now.Sub(g.asked), now.Round(0).Sub(g.asked))
}

// renew catches up with the board, unless more than enough of the lease is left.
func (n *Node) renew(ctx context.Context, enough time.Duration) error {
	failed := n.failure.Load()
	select {
	case n.renewing <- struct{}{}:
		defer func() { <-n.renewing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for n.leaseLeft() <= enough {
		// Those who waited share a failure, or an outage would cost each a timeout in turn.
		if latest := n.failure.Load(); latest != failed {
			return *latest
		}
		asked := time.Now()
		news, err := n.Backend.Board.Since(ctx, n.position)
		if err != nil {
			err = fmt.Errorf("renewing the lease: %w", err)
			if ctx.Err() == nil {
				n.failure.Store(&err)
			}
			return err
		}
		answered := time.Now()
		if !news.Intact {
			n.deliver(Notice{})
		}
		for _, data := range news.Notices {
			// A node has acted on its own notices, and would only forget fresh values.
			if notice, from := decodeNotice(data); from != n.ID {
				n.deliver(notice)
			}
		}
		n.position = news.Position
		n.grant.Store(&grant{asked: asked, answered: answered, clock: news.Clock})
		enough = 0
	}
	return nil
}

func (n *Node) keepLease(ctx context.Context) {
	for Sleep(ctx, n.lease/4) == nil {
		// A failure shows where it matters: in the calls that need the lease.
		_ = n.renew(ctx, n.lease)
	}
}

// Notify tells every node of a change that is already stored, without waiting.
// It takes effect here at once and elsewhere within a lease.
func (n *Node) Notify(ctx context.Context, notice Notice) error {
	_, err := n.post(ctx, notice)
	return err
}

func (n *Node) post(ctx context.Context, notice Notice) (backend.Position, error) {
	n.deliver(notice)
	if n.Backend.Board == nil {
		return backend.Position{}, nil
	}
	return n.Backend.Board.Post(ctx, notice.encode(n.ID))
}

// Announce is Notify that returns only when no node acts on what it knew before.
func (n *Node) Announce(ctx context.Context, notice Notice) error {
	for {
		position, err := n.post(ctx, notice)
		if err != nil {
			return err
		}
		n.destroying.Lock()
		n.destroying.Unlock() //nolint:staticcheck // only waits for those in Destroying
		if n.Backend.Board == nil {
			return nil
		}
		// A little over the lease, since clocks do not run at quite the same rate.
		if err := Sleep(ctx, n.lease+n.lease/50); err != nil {
			return err
		}
		news, err := n.Backend.Board.Since(ctx, position)
		if err != nil || news.Position.Era == position.Era {
			return err
		}
	}
}

// Destroying runs a short step that consults cached holds and then removes
// something. No Announce on this node returns in between.
func (n *Node) Destroying(ctx context.Context, step func(now backend.Time) error) error {
	n.destroying.RLock()
	defer n.destroying.RUnlock()
	// Other nodes wait only for the lease, so the step needs some of it to run in.
	if err := n.check(ctx, n.lease/2); err != nil {
		return err
	}
	now, err := n.TrustedNow()
	if err != nil {
		return err
	}
	return step(now)
}
