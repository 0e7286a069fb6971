package messages

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/internal/storetest"
	"github.com/lethe/lethe/retention"
	"github.com/lethe/lethe/subject"
)

func TestASeqSaysWhyItHasNoMessage(t *testing.T) {
	storetest.Each(t, func(t *testing.T, site *storetest.Site) {
		ctx, store := t.Context(), site.Open()
		for _, conversation := range []string{general, "gone", "revived"} {
			send(t, store, draft(conversation, "first life"))
			_, err := store.Deleter.Erase(ctx, subject.Conversation(tenant, conversation), by)
			require.NoError(t, err)
			if conversation != "gone" {
				require.NoError(t, store.Deleter.Revive(ctx, subject.Conversation(tenant, conversation), by))
			}
		}
		live := send(t, store, draft(general, "second life"))
		storetest.Send(t, store, general, "bob", "brief", retention.Ephemeral24h)
		storetest.Send(t, store, "quiet", "bob", "brief", retention.Ephemeral24h)
		site.Clock.Advance(retention.Day)

		require.Equal(t,
			[]archive.Status{archive.Unused, archive.Expired, archive.Live, archive.Live, archive.Erased, archive.Unused, archive.Unused},
			statusesOf(t, store, general, 4, 3, 2, 2, 1, 0, math.MaxUint64))
		require.Equal(t, []archive.Status{archive.Unused}, statusesOf(t, store, "never", 1))
		_, err := store.Messages.Get(ctx, tenant, "gone", 1)
		require.ErrorIs(t, err, lethe.ErrErased)
		requirePages(t, store, general, []uint64{2}, 3)

		heads, err := store.Messages.Heads(ctx, tenant, "never", "gone", general, "revived", "quiet")
		require.NoError(t, err)
		require.Equal(t, []archive.Head{
			{Conversation: "never"},
			{Conversation: "gone", Preview: archive.Slot{Status: archive.Erased}},
			{Conversation: general, Seq: 3, Preview: archive.Slot{Seq: 2, Status: archive.Live, Message: live}},
			{Conversation: "revived", Seq: 1, Preview: archive.Slot{Status: archive.Erased}},
			{Conversation: "quiet", Seq: 1, Preview: archive.Slot{Status: archive.Expired}},
		}, heads)

		for conversation, want := range map[string]uint64{"never": 1, general: 2, "revived": 2, "quiet": 2} {
			seq, err := store.Messages.SeqAt(ctx, tenant, conversation, time.Time{})
			require.NoError(t, err)
			require.Equal(t, want, seq, conversation)
		}
		for _, seq := range []uint64{0, 1, 3, 4, math.MaxUint64} {
			_, err := store.Messages.Explain(ctx, tenant, general, seq)
			require.ErrorIs(t, err, lethe.ErrNotFound, "seq %d", seq)
		}
	})
}

func TestKindAndRegionAreSetOnce(t *testing.T) {
	storetest.Each(t, func(t *testing.T, site *storetest.Site) {
		ctx, messages := t.Context(), site.Open().Messages
		_, err := messages.Conversation(ctx, tenant, general)
		require.ErrorIs(t, err, lethe.ErrNotFound)
		_, err = messages.Append(ctx, draft(general, "made by its first message"))
		require.NoError(t, err)

		want := archive.Conversation{Tenant: tenant, ID: general, Kind: retention.Room, Region: "eu"}
		for _, c := range []archive.Conversation{{Tenant: tenant, ID: general, Kind: retention.Room}, want, want, {Tenant: tenant, ID: general}} {
			require.NoError(t, messages.Create(ctx, c, "alice", "bob"))
		}
		require.ErrorIs(t, messages.Create(ctx, archive.Conversation{Tenant: tenant, ID: general, Kind: retention.Direct}), lethe.ErrInvalid)
		require.ErrorIs(t, messages.Create(ctx, archive.Conversation{Tenant: tenant, ID: general, Region: "us"}), lethe.ErrInvalid)
		got, err := messages.Conversation(ctx, tenant, general)
		require.NoError(t, err)
		require.Equal(t, want, got)
	})
}

func TestPoliciesAreKeptWithTheirGrounds(t *testing.T) {
	storetest.Each(t, func(t *testing.T, site *storetest.Site) {
		site.Config.DefaultRetention = 5 * retention.Day
		ctx, store := t.Context(), site.Open()
		places := []retention.Scope{
			retention.ForTenant(tenant), retention.ForKind(tenant, retention.Room),
			retention.Named(tenant, "tickets"), retention.ForConversation(tenant, general),
		}
		var set []retention.Policy
		for _, scope := range places {
			policy, err := store.Policies.Set(ctx, scope, retention.Policy{
				Lifetime: sevenYears, Purpose: "books", LegalBasis: "tax law", Owner: "finance", Approval: "board",
			}, by)
			require.NoError(t, err)
			set = append(set, policy)
		}
		require.NoError(t, store.Close())
		site.Config.DefaultRetention = 0
		store = site.Open()

		listed, err := store.Policies.List(ctx, tenant)
		require.NoError(t, err)
		require.Equal(t, set[:3], listed)
		for i, scope := range places {
			got, err := store.Policies.Get(ctx, scope)
			require.NoError(t, err)
			require.Equal(t, set[i], got)
			require.NoError(t, store.Policies.Clear(ctx, scope, by))
			_, err = store.Policies.Get(ctx, scope)
			require.ErrorIs(t, err, lethe.ErrNotFound)
			got, err = store.Policies.Version(ctx, tenant, set[i].ID)
			require.NoError(t, err)
			require.Equal(t, set[i], got)
			_, err = store.Policies.Version(ctx, "globex", set[i].ID)
			require.ErrorIs(t, err, lethe.ErrNotFound)
		}
		require.Equal(t, site.Clock.Now().Add(5*retention.Day), send(t, store, draft(general, "hi")).ExpiresAt)
	})
}

func TestClearingAPolicyMakesNoConversation(t *testing.T) {
	store := storetest.Embedded(t).Open()
	require.NoError(t, store.Policies.Clear(t.Context(), retention.ForConversation(tenant, "mistyped"), by))
	_, err := store.Messages.Conversation(t.Context(), tenant, "mistyped")
	require.ErrorIs(t, err, lethe.ErrNotFound)
}

func TestPolicyGovernsEveryNodeAtOnce(t *testing.T) {
	site := storetest.Tiered(t)
	admin, writer := site.Open(), site.Open()
	send(t, writer, draft(general, "fills the caches"))
	for i, scope := range []retention.Scope{retention.ForTenant(tenant), retention.ForConversation(tenant, general)} {
		policy, err := admin.Policies.Set(t.Context(), scope, retention.Policy{Lifetime: time.Duration(i+1) * time.Hour}, by)
		require.NoError(t, err)
		require.Equal(t, site.Clock.Now().Add(policy.Lifetime), send(t, writer, draft(general, policy.ID.String())).ExpiresAt)
	}
}
