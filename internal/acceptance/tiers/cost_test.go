package tiers

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/internal/storetest"
	"github.com/lethe/lethe/retention"
	"github.com/lethe/lethe/subject"
)

func TestReadsSkipExpiredRuns(t *testing.T) {
	r := open(t, storetest.Tiered(t))
	r.fill("general", 5, retention.Default)
	r.fill("general", 8000, retention.Ephemeral24h)
	r.fill("general", 5, retention.Default)
	r.advance(0)
	live := append(span(1, 5), span(8006, 8010)...)

	// Without the ledger a read takes longer, but the hot tier has it all.
	r.advance(25 * time.Hour)
	r.ledgerDown.Store(true)
	r.requireSeqs("general", live)
	r.ledgerDown.Store(false)

	// Expired but still in both tiers, then swept, then trimmed.
	for _, wait := range []time.Duration{0, 2 * day, 7 * day} {
		r.advance(wait)
		r.reset()
		r.requireSeqs("general", live)
		require.LessOrEqual(t, r.fetchedSeqs.Load(), int64(20))
		require.LessOrEqual(t, r.fetches.Load(), int64(4))
		require.LessOrEqual(t, r.ledgerReads.Load(), int64(4))
		require.Less(t, r.hotEntries.Load(), int64(2000))
	}
}

func TestLedgerCollapses(t *testing.T) {
	r := open(t, storetest.Tiered(t))
	storetest.Fill(t, r.Store, "general", 2000, func(i int) retention.Class { return retention.Class(i % 2) })
	log := *r.lastLog.Load()
	r.advance(0)
	require.Greater(t, r.ledgerBytes(log), 2000)
	r.advance(32 * day)
	require.Less(t, r.ledgerBytes(log), 50)
	r.requireSeqs("general", nil)
	require.Equal(t, uint64(2001), storetest.Send(t, r.Store, "general", "bob", "next", retention.Default).Seq)
}

func TestExpiredRecordsLeaveTheHotLog(t *testing.T) {
	storetest.Each(t, func(t *testing.T, site *storetest.Site) {
		r := open(t, site)
		r.setLifetime(retention.ForTenant(tenant), 4*day)
		r.fill("general", 700, retention.Ephemeral24h)
		r.fill("general", 2, retention.Default)
		log := r.fill("general", 700, retention.Ephemeral24h)
		r.advance(23 * time.Hour)
		require.Len(t, r.hotSeqs(log), 1402)

		r.reset()
		r.advance(27 * time.Hour)
		require.Equal(t, []uint64{1, 701, 702, 703}, r.hotSeqs(log), "two records between two gaps")
		require.LessOrEqual(t, r.edits.Load(), int64(12), "one edit for each block")
		r.requireSeqs("general", []uint64{701, 702})

		r.advance(4 * day)
		require.Equal(t, []uint64{1}, r.hotSeqs(log))
		require.Less(t, len(r.readHot(log).Entries[0].Data), 20)
		r.requireSeqs("general", nil)
	})
}

func TestRecordRewrittenUnderAHoldLeavesAfterIt(t *testing.T) {
	storetest.Each(t, func(t *testing.T, site *storetest.Site) {
		r := open(t, site)
		log := r.fill("general", 3, retention.Default)
		hold, err := r.Holds.Place(t.Context(), subject.Conversation(tenant, "general"), by)
		require.NoError(t, err)
		r.setLifetime(retention.ForTenant(tenant), time.Hour)
		r.apply("general", archive.ApplyPolicies)
		r.advance(2 * day)
		require.Equal(t, span(1, 3), r.hotSeqs(log))

		require.NoError(t, r.Holds.Release(t.Context(), hold.ID, by))
		r.advance(0)
		require.Equal(t, []uint64{1}, r.hotSeqs(log))
	})
}

func TestCleanupCostsWhatIsDue(t *testing.T) {
	storetest.Each(t, func(t *testing.T, site *storetest.Site) {
		r := open(t, site)
		r.fill("quiet", 2000, retention.Default)
		r.fill("general", 2000, retention.Default)
		r.fill("general", 3, retention.Ephemeral24h)
		log := r.fill("general", 2000, retention.Default)
		r.advance(0)

		r.reset()
		r.advance(23 * time.Hour)
		require.Zero(t, r.hotEntries.Load()+r.fetches.Load()+r.ledgerReads.Load())

		r.advance(2 * day)
		require.Less(t, r.hotEntries.Load(), int64(140), "one block")
		require.Zero(t, r.fetches.Load())
		require.Len(t, r.hotSeqs(log), 4001)
	})
}

func TestArchivingTakesFewRoundTrips(t *testing.T) {
	const conversations = 20
	r := open(t, storetest.Tiered(t))
	for i := range conversations {
		r.fill(fmt.Sprint("room ", i), 200, retention.Default)
	}
	r.reset()
	r.advance(0)
	require.Equal(t, int64(conversations), r.writes.Load())
	require.Equal(t, int64(conversations), r.ledgerSwaps.Load())
	require.Equal(t, int64(conversations), r.ledgerReads.Load())
	require.Zero(t, r.fetches.Load())
	require.LessOrEqual(t, r.hotReads.Load()+r.edits.Load(), int64(4*conversations))
}

func TestLargeBodiesCrossTheTiers(t *testing.T) {
	const largest = 8 << 20
	site := storetest.Tiered(t)
	site.Config.Messages.MaxBody = largest
	r := open(t, site)
	requireBodies := func(conversation string, want []string) {
		t.Helper()
		for _, direction := range directions {
			messages := storetest.Read(t, r.Store, conversation, direction, 100)
			require.Len(t, messages, len(want))
			for i, message := range messages {
				require.True(t, bytes.Equal([]byte(want[i]), message.Body), "seq %d", message.Seq)
			}
		}
	}
	huge, many := []string{"before", strings.Repeat("x", largest), "after"}, []string{}
	for i := range 40 {
		many = append(many, strings.Repeat(string(rune('A'+i)), []int{256 << 10, 256 << 10, 10}[i%3]))
	}
	for conversation, bodies := range map[string][]string{"huge": huge, "many": many} {
		for _, body := range bodies {
			storetest.Send(t, r.Store, conversation, "alice", body, retention.Default)
		}
	}
	r.advance(8 * day)
	require.Empty(t, r.hotSeqs(*r.lastLog.Load()))
	requireBodies("huge", huge)

	r.reset()
	r.setLifetime(retention.ForTenant(tenant), retention.Forever)
	r.apply("many", archive.ApplyPolicies)
	r.advance(40 * day)
	requireBodies("many", many)
	require.Less(t, r.largestFetch.Load(), int64(3<<20), "large rows come a few at a time")
}
