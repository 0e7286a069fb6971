package tiers

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/storetest"
	"github.com/lethe/lethe/retention"
	"github.com/lethe/lethe/subject"
)

func TestBacklogShowsTheLag(t *testing.T) {
	storetest.Each(t, func(t *testing.T, site *storetest.Site) {
		r := open(t, site)
		require.Zero(t, r.backlog())
		for _, conversation := range []string{"a", "b", "a"} {
			r.fill(conversation, 2, retention.Default)
			site.Clock.Advance(time.Minute)
		}
		if r.be.Cold != nil {
			want := archive.Backlog{Conversations: 2, Lag: 3 * time.Minute}
			require.Equal(t, want, r.backlog())
			r.onWrite(func(backend.LogID) error { return backend.ErrUnavailable })
			require.Error(t, r.Maintain(t.Context()))
			require.Equal(t, want, r.backlog(), "a failed try does not make the lag look shorter")
			r.onWrite(nil)
			r.advance(0)
		}
		require.Zero(t, r.backlog())
	})
}

// The failing ones are the oldest, and more than one claim takes.
func TestFailingConversationsHoldUpNoOther(t *testing.T) {
	const failing = 130
	site := storetest.Tiered(t)
	r := open(t, site)
	drafts := make([]archive.Draft, failing)
	for i := range drafts {
		drafts[i] = archive.Draft{Tenant: tenant, Conversation: fmt.Sprint("failing ", i), Sender: "alice", Body: []byte("hi")}
	}
	_, err := r.Messages.AppendBatch(t.Context(), drafts)
	require.NoError(t, err)
	site.Clock.Advance(time.Minute)
	healthy := r.fill("healthy", 3, retention.Default)
	r.onWrite(func(log backend.LogID) error {
		if log == healthy {
			return nil
		}
		return backend.ErrUnavailable
	})
	site.Clock.Advance(8 * day)
	require.ErrorIs(t, r.Maintain(t.Context()), backend.ErrUnavailable)
	require.Empty(t, r.hotSeqs(healthy))
	r.requireSeqs("healthy", span(1, 3))
	require.GreaterOrEqual(t, r.backlog().Conversations, failing)

	r.onWrite(nil)
	r.advance(0)
	require.Zero(t, r.backlog())
}

func TestStaleArchiverUndoesNothing(t *testing.T) {
	site := storetest.Tiered(t)
	stale, fresh := open(t, site), open(t, site)
	log := stale.fill("general", 20, retention.Default)
	paused, resume, finished := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	pause := sync.OnceFunc(func() {
		close(paused)
		select {
		case <-resume:
		case <-t.Context().Done():
		}
	})
	stale.onWrite(func(backend.LogID) error {
		pause()
		return nil
	})
	go func() { finished <- stale.Maintain(t.Context()) }()
	<-paused

	// While it is about to write rows with a TTL, another node takes that off and trims.
	fresh.setLifetime(retention.ForTenant(tenant), retention.Forever)
	fresh.fill("general", 5, retention.Default)
	fresh.apply("general", archive.ApplyPolicies)
	fresh.advance(8 * day)
	require.Empty(t, fresh.hotSeqs(log))
	close(resume)
	require.NoError(t, <-finished)

	ttls := fresh.ttls(log)
	require.Len(t, ttls, 25)
	for _, ttl := range ttls {
		require.Zero(t, ttl)
	}
	stale.advance(40 * day)
	stale.requireSeqs("general", span(1, 25))
}

func TestReadersSeeAllWhileTwoNodesArchiveAndTrim(t *testing.T) {
	const rounds, each = 30, 50
	site := storetest.Tiered(t)
	site.Config.Messages.HotWindow = time.Minute
	writer := open(t, site)
	log := writer.fill("general", each, retention.Default)
	var sent atomic.Int64
	sent.Store(each)

	running, stop := context.WithCancel(t.Context())
	var workers sync.WaitGroup
	finish := func() {
		stop()
		workers.Wait()
	}
	defer finish()
	repeat := func(work func() bool) {
		workers.Go(func() {
			for ok := true; ok && running.Err() == nil; {
				ok = work()
			}
		})
	}
	for _, direction := range directions {
		r := open(t, site)
		repeat(func() bool { return assert.NoError(t, r.Maintain(t.Context())) })
		repeat(func() bool {
			least := min(int(sent.Load()), archive.MaxPage)
			page, err := r.page("general", direction, 0, archive.MaxPage)
			seqs := seqsOf(page.Messages)
			return assert.NoError(t, err) && assert.GreaterOrEqual(t, len(seqs), least) &&
				assert.Equal(t, span(seqs[0], seqs[len(seqs)-1]), seqs)
		})
	}
	for round := range rounds - 1 {
		writer.fill("general", each, retention.Default)
		sent.Add(each)
		site.Clock.Advance(30 * time.Second)
		if round%10 == 9 {
			writer.setLifetime(retention.ForTenant(tenant), time.Duration(round)*10*day)
			writer.apply("general", archive.ApplyPolicies)
		}
	}
	finish()
	writer.advance(time.Hour)
	require.Empty(t, writer.hotSeqs(log))
	writer.requireSeqs("general", span(1, rounds*each))
}

// A row that outlived the longest TTL is rewritten to get one. If it is lost, the
// review must not keep rewriting its neighbours.
func TestReviewEndsBesideALostRow(t *testing.T) {
	const decades = 25 * 365 * day
	r := open(t, storetest.Tiered(t))
	r.setLifetime(retention.ForTenant(tenant), decades)
	log := r.fill("general", 2, retention.Default)
	r.advance(0)
	r.advance(decades - 2*day)
	r.deleteRow(log, 1)
	r.fill("general", 1, retention.Ephemeral24h)
	r.advance(0)
	r.setLifetime(retention.ForTenant(tenant), 2*day)
	r.fill("general", 1, retention.Default)

	var writes atomic.Int64
	r.onWrite(func(backend.LogID) error {
		if writes.Add(1) > 10 {
			return backend.ErrFull
		}
		return nil
	})
	r.advance(2*day + time.Hour)
	r.requireSeqs("general", nil)
}

// The archiver takes this rewrite in two steps, and Redis loses it between them.
func TestRewriteThatRedisLosesIsMadeAgain(t *testing.T) {
	site := storetest.Tiered(t)
	r := open(t, site)
	r.fill("general", 5, retention.Default)
	r.advance(0)
	r.fill("general", 5, retention.Default)
	r.setLifetime(retention.ForTenant(tenant), retention.Forever)
	snapshot, err := site.Redis.Snapshot()
	require.NoError(t, err)

	var writes atomic.Int64
	r.onWrite(func(backend.LogID) error {
		if writes.Add(1) != 2 {
			return nil
		}
		assert.NoError(t, site.Redis.Rollback(snapshot))
		return backend.ErrConflict
	})
	// Only a run that reports success has promised anything.
	plan, err := r.Compliance.Preview(t.Context(), subject.Tenant(tenant), archive.ApplyPolicies)
	require.NoError(t, err)
	require.Eventually(t, func() bool {
		_, err := r.Compliance.Apply(t.Context(), plan, by)
		return err == nil
	}, patience, pollEvery)
	r.advance(40 * day)
	r.requireSeqs("general", span(1, 10))
}
