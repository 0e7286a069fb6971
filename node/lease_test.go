package node

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
)

// hookedBoard lets a test step in before a renewal and after a post.
type hookedBoard struct {
	backend.Board
	renewing func() error
	posted   func()
}

func (b hookedBoard) Since(ctx context.Context, position backend.Position) (backend.Bulletin, error) {
	if b.renewing != nil {
		if err := b.renewing(); err != nil {
			return backend.Bulletin{}, err
		}
	}
	return b.Board.Since(ctx, position)
}

func (b hookedBoard) Post(ctx context.Context, notice []byte) (backend.Position, error) {
	defer b.posted()
	return b.Board.Post(ctx, notice)
}

func TestNoCheckPassesWithoutTheAnnouncement(t *testing.T) {
	be, _ := withBoard(t)
	speaker, listener := start(t, be), start(t, be)
	var heard atomic.Uint32
	listener.Listen(func(notice Notice) {
		if notice.Topic == TopicIdentity {
			heard.Store(uint32(notice.Token[0]))
		}
	})
	var echoes atomic.Int32
	speaker.Listen(func(notice Notice) {
		if notice.Topic == TopicIdentity {
			echoes.Add(1)
		}
	})
	for i := range byte(5) {
		require.NoError(t, speaker.Announce(t.Context(), Notice{Topic: TopicIdentity, Token: [16]byte{i + 1}}))
		require.NoError(t, listener.Check(t.Context()))
		require.EqualValues(t, i+1, heard.Load())
	}
	require.EqualValues(t, 5, echoes.Load(), "a node hears itself once")
}

func TestAnnouncementThatIsLostIsRepeated(t *testing.T) {
	be, server := withBoard(t)
	listener := start(t, be)
	var forgot atomic.Bool
	listener.Listen(func(notice Notice) { forgot.CompareAndSwap(false, notice.Topic == TopicAll) })
	posts := 0
	be.Board = hookedBoard{Board: be.Board, posted: func() {
		if posts++; posts == 1 {
			require.NoError(t, server.Wipe())
		}
	}}
	require.NoError(t, start(t, be).Announce(t.Context(), Notice{Topic: TopicRules}))
	require.Equal(t, 2, posts)
	require.NoError(t, listener.Check(t.Context()))
	require.True(t, forgot.Load())
}

func TestWaitersShareAFailedRenewal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const timeout = 5 * time.Second
		board := hookedBoard{renewing: func() error { time.Sleep(timeout); return backend.ErrUnavailable }}
		n := &Node{Backend: &backend.Backend{Board: board}, lease: defaultLease, renewing: make(chan struct{}, 1)}
		began := time.Now()
		var callers sync.WaitGroup
		for range 100 {
			callers.Go(func() { assert.ErrorIs(t, n.Check(t.Context()), backend.ErrUnavailable) })
		}
		callers.Wait()
		require.Equal(t, timeout, time.Since(began))

		require.ErrorIs(t, n.Check(t.Context()), backend.ErrUnavailable)
		require.Equal(t, 2*timeout, time.Since(began), "a later caller tries again")
	})
}

func TestDestructionDoesNotStartAtTheEndOfALease(t *testing.T) {
	board := hookedBoard{renewing: func() error { return backend.ErrUnavailable }}
	n := &Node{Backend: &backend.Backend{Board: board}, lease: time.Hour, renewing: make(chan struct{}, 1)}
	n.grant.Store(&grant{asked: time.Now().Add(-40 * time.Minute)})
	require.NoError(t, n.Check(t.Context()))
	require.ErrorIs(t, n.Destroying(t.Context(), func(backend.Time) error { return nil }), backend.ErrUnavailable)
}
