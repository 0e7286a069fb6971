package lethe_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/erasure"
	"github.com/lethe/lethe/internal/storetest"
	"github.com/lethe/lethe/retention"
	"github.com/lethe/lethe/subject"
)

func TestLifeOfAConversation(t *testing.T) {
	storetest.Each(t, func(t *testing.T, site *storetest.Site) {
		ctx, store, by := t.Context(), site.Open(), storetest.By
		general := subject.Conversation("acme", "general")
		latest := archive.Query{Tenant: "acme", Conversation: "general"}
		requireCount := func(want int) {
			t.Helper()
			forward := storetest.Read(t, store, "general", archive.Newer, 700)
			require.Len(t, forward, want)
			require.Equal(t, forward, storetest.Read(t, store, "general", archive.Older, 333))
		}

		storetest.Fill(t, store, "general", 3000, func(i int) retention.Class { return retention.Class(i / 7 % 2) })
		requireCount(3000)
		site.Advance(store, 23*time.Hour)
		requireCount(3000)
		site.Advance(store, 3*time.Hour)
		requireCount(1502)
		site.Advance(store, 8*retention.Day)
		requireCount(1502)

		hold, err := store.Holds.Place(ctx, subject.User("acme", "alice"), by)
		require.NoError(t, err)
		site.Advance(store, 0)
		site.Advance(store, 40*retention.Day)
		requireCount(0)
		held, err := store.Compliance.History(ctx, latest, by)
		require.NoError(t, err)
		require.Len(t, held.Messages, 50)

		receipt, err := store.Deleter.Erase(ctx, general, by)
		require.NoError(t, err)
		require.Equal(t, erasure.Deferred, receipt.State)
		require.NoError(t, store.Holds.Release(ctx, hold.ID, by))
		site.Advance(store, 0)
		_, err = store.Messages.History(ctx, latest)
		require.ErrorIs(t, err, lethe.ErrErased)
		site.Advance(store, 2*retention.Day)
		receipt, err = store.Deleter.Receipt(ctx, receipt.ID)
		require.NoError(t, err)
		require.Equal(t, erasure.Final, receipt.State)

		require.NoError(t, store.Deleter.Revive(ctx, general, by))
		require.Equal(t, uint64(3001), storetest.Send(t, store, "general", "bob", "again", retention.Default).Seq)
		require.Equal(t, []string{"again"}, storetest.Bodies(t, store, "general"))

		receipt, err = store.Deleter.Erase(ctx, subject.Tenant("acme"), by)
		require.NoError(t, err)
		require.Equal(t, erasure.Final, receipt.State)
		_, err = store.Messages.History(ctx, latest)
		require.ErrorIs(t, err, lethe.ErrErased)
		site.Advance(store, 2000*retention.Day)
	})
}
