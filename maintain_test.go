package lethe_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/erasure"
	"github.com/lethe/lethe/internal/storetest"
	"github.com/lethe/lethe/retention"
	"github.com/lethe/lethe/subject"
)

func TestWorkersRunWithoutBeingAsked(t *testing.T) {
	storetest.Each(t, func(t *testing.T, site *storetest.Site) {
		site.Config.ManualMaintenance = false
		ctx, store, general := t.Context(), site.Open(), subject.Conversation(storetest.Tenant, "general")
		storetest.Send(t, store, "general", "alice", "hi", retention.Default)
		require.Eventually(t, func() bool {
			backlog, err := store.Messages.Backlog(ctx)
			return err == nil && backlog.Conversations == 0
		}, time.Minute, 10*time.Millisecond)

		hold, err := store.Holds.Place(ctx, general, storetest.By)
		require.NoError(t, err)
		receipt, err := store.Deleter.Erase(ctx, general, storetest.By)
		require.NoError(t, err)
		require.Equal(t, erasure.Deferred, receipt.State)
		require.NoError(t, store.Holds.Release(ctx, hold.ID, storetest.By))
		require.Eventually(t, func() bool {
			receipt, err := store.Deleter.Receipt(ctx, receipt.ID)
			return err == nil && receipt.State == erasure.Destroyed
		}, time.Minute, 10*time.Millisecond)
	})
}
