package tiers

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/storetest"
	"github.com/lethe/lethe/internal/testserver"
	"github.com/lethe/lethe/retention"
	"github.com/lethe/lethe/subject"
)

func TestComplianceHoldOutlivesTTL(t *testing.T) {
	t.Parallel()
	// Together they are the time that a busy machine has to carry out the hold.
	const lifetime, grace = 8 * time.Second, 12 * time.Second
	const thirtyYears = 30 * 365 * day
	site := storetest.Tiered(t)
	site.Config.Now, site.Config.Messages = nil, archive.Config{Grace: grace, HotWindow: time.Millisecond}
	r, ctx := open(t, site), t.Context()
	r.setLifetime(retention.ForTenant(tenant), lifetime)
	r.setLifetime(retention.ForConversation(tenant, "long"), thirtyYears)
	send := func(conversation, sender string, class retention.Class) (archive.Message, backend.LogID) {
		return storetest.Send(t, r.Store, conversation, sender, "from "+sender, class), *r.lastLog.Load()
	}
	_, long := send("long", "alice", retention.Default)
	r.advance(0)

	send("general", "alice", retention.Default)
	send("general", "bob", retention.Default)
	send("general", "alice", retention.Default)
	send("general", "alice", retention.ComplianceHold)
	_, general := send("general", "alice", retention.Default)
	r.advance(0)
	ttls := r.ttls(general)
	for _, seq := range []uint64{1, 2, 3, 5} {
		require.Positive(t, ttls[seq])
		require.LessOrEqual(t, ttls[seq], lifetime+grace)
	}
	// The row with the TTL is in one SSTable, and the one without will be in another.
	server := testserver.SharedCQL(t)
	flushed := make(chan error, 1)
	go func() { flushed <- server.Flush(site.Keyspaces.Keyspace) }()
	select {
	case err := <-flushed:
		flushed <- err
	case <-time.After(lifetime / 2):
	}
	hold, err := r.Holds.Place(ctx, subject.User(tenant, "bob"), by)
	require.NoError(t, err)
	r.advance(0)
	require.NoError(t, <-flushed)

	// This one reaches the cold tier only after it has expired.
	message, late := send("late", "alice", retention.Default)
	time.Sleep(time.Until(message.ExpiresAt))
	r.requireSeqs("late", nil)
	left := time.Until(message.ExpiresAt.Add(grace))
	r.advance(0)
	if ttl, stored := r.ttls(late)[1]; stored {
		require.Positive(t, ttl)
		require.LessOrEqual(t, ttl, max(left, 0)+time.Second, "the TTL counts from the expiry, not from the write")
	} else {
		require.Greater(t, time.Since(message.ExpiresAt), grace-time.Second, "the row went early")
	}

	require.Eventually(t, func() bool { return len(r.ttls(general)) <= 2 && len(r.ttls(late)) == 0 }, patience, pollEvery)
	require.NoError(t, server.Flush(site.Keyspaces.Keyspace))
	require.NoError(t, server.Compact(site.Keyspaces.Keyspace))
	r.advance(0)
	require.Empty(t, r.hotSeqs(general), "reads must come from the cold tier")
	require.Equal(t, map[uint64]time.Duration{2: 0, 4: 0}, r.ttls(general))
	r.requireSeqs("general", []uint64{4})
	r.requireSeqs("late", nil)
	held := r.held("general")
	require.Equal(t, []uint64{2, 4}, seqsOf(held))
	require.Equal(t, "from bob", string(held[0].Body))

	require.NoError(t, r.Holds.Release(ctx, hold.ID, by))
	r.advance(0)
	require.Eventually(t, func() bool { return len(r.ttls(general)) == 1 }, patience, pollEvery)
	require.Equal(t, []uint64{4}, seqsOf(r.held("general")))

	// No server takes a TTL of 30 years, so the row has none until it expires.
	require.Equal(t, map[uint64]time.Duration{1: 0}, r.ttls(long))
	require.NoError(t, r.Close())
	site.Config.Now = site.Clock.Now
	r = open(t, site)
	r.advance(time.Now().Add(thirtyYears - day).Sub(site.Clock.Now()))
	r.requireSeqs("long", []uint64{1})
	require.Equal(t, map[uint64]time.Duration{1: 0}, r.ttls(long))
	r.advance(2 * day)
	r.requireSeqs("long", nil)
	require.Eventually(t, func() bool { return len(r.ttls(long)) == 0 }, patience, pollEvery)
}
