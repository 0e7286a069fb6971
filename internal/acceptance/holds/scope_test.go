package holds

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/audit"
	"github.com/lethe/lethe/retention"
)

func TestOverlappingAndDatedHolds(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.send("general", "alice", "a", retention.Ephemeral24h)
		w.send("general", "bob", "b", retention.Ephemeral24h)
		end := w.site.Clock.Now().Add(50 * day)
		dated := w.place(user("alice"), retention.Until(end), retention.Case("C-1"))
		whole := w.place(conversation("general"))
		receipt := w.erase(conversation("general"))
		require.ElementsMatch(t, []retention.HoldID{dated, whole}, receipt.DeferredBy.Holds)
		w.advance(0)
		w.advance(40 * day)
		require.Equal(t, []string{"a", "b"}, w.held("general"))

		w.release(whole)
		w.release(whole)
		w.advance(0)
		require.Equal(t, []string{"a"}, w.held("general"))
		require.EqualValues(t, 1, w.patrol().Held)
		require.Equal(t, []retention.HoldID{dated}, w.receipt(receipt.ID).DeferredBy.Holds)

		w.advance(11 * day)
		require.True(t, destroyed(w.receipt(receipt.ID)))
		hold := w.hold(dated)
		require.Equal(t, []any{"C-1", end, audit.By{}}, []any{hold.Case, hold.EndedAt, hold.EndedBy})
		holds, err := w.Holds.List(w.ctx, tenant)
		require.NoError(t, err)
		require.Len(t, holds, 2)

		_, err = w.Holds.Place(w.ctx, acme, by, retention.Until(end))
		require.ErrorIs(t, err, lethe.ErrInvalid)
		require.ErrorIs(t, w.Holds.Release(w.ctx, "unknown", by), lethe.ErrNotFound)
	})
}

func TestHoldOnUserCoversTheirDirectConversations(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		create := func(id string, participants ...string) {
			require.NoError(t, w.Messages.Create(w.ctx, archive.Conversation{Tenant: tenant, ID: id, Kind: retention.Direct}, participants...))
		}
		create("named", "alice", "bob")
		create("answered")
		create("others", "bob", "carol")
		for _, id := range []string{"named", "answered", "others", "group", "declared"} {
			w.send(id, "bob", "b", retention.Default)
		}
		w.send("group", "alice", "a", retention.Default)
		w.advance(0)
		hold := w.place(user("alice"))
		w.advance(10 * day)

		// These two come under the hold after its rescue.
		w.send("answered", "alice", "a", retention.Default)
		create("declared", "alice")
		w.advance(0)
		w.advance(100 * day)
		for id, want := range map[string][]string{"named": {"b"}, "answered": {"b", "a"}, "declared": {"b"}, "group": {"a"}, "others": nil} {
			require.Equal(t, want, w.held(id), id)
		}
		var listed []string
		require.NoError(t, w.Compliance.Conversations(w.ctx, hold, by, func(id string) error {
			listed = append(listed, id)
			return nil
		}))
		require.ElementsMatch(t, []string{"named", "answered", "declared", "group"}, listed)
	})
}

func TestComplianceViewShowsOnlyWhatIsHeld(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.send("general", "alice", "held", retention.Ephemeral24h)
		w.send("general", "bob", "free", retention.Default)
		w.send("general", "bob", "pinned", retention.ComplianceHold)
		require.Equal(t, []string{"pinned"}, w.held("general"))
		w.place(user("alice"))
		w.advance(day + time.Hour)
		require.Equal(t, []string{"held", "pinned"}, w.held("general"))
		require.Equal(t, []string{"free", "pinned"}, w.live("general"))
		require.Empty(t, w.held("unknown"))

		reads := w.entries(audit.Query{Subject: conversation("general"), Action: audit.ComplianceRead})
		require.Equal(t, map[string]int64{"messages": 2, "first_seq": 1, "last_seq": 3}, reads[len(reads)-1].Counts)
		_, err := w.Compliance.History(w.ctx, archive.Query{Tenant: tenant, Conversation: "general"}, audit.By{})
		require.ErrorIs(t, err, lethe.ErrInvalid)
	})
}
