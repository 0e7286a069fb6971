package lethetest_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/lethetest"
)

func TestMessagesExpireOnTheFakeClock(t *testing.T) {
	store := lethetest.New(t, func(c *lethe.Config) { c.DefaultRetention = time.Hour })
	message, err := store.Messages.Append(t.Context(), archive.Draft{Tenant: "acme", Conversation: "general", Sender: "alice", Body: []byte("hi")})
	require.NoError(t, err)
	require.Equal(t, store.Clock.Now().Add(time.Hour), message.ExpiresAt)

	for _, step := range []struct {
		by   time.Duration
		want archive.Status
	}{{time.Hour - time.Microsecond, archive.Live}, {time.Microsecond, archive.Expired}} {
		store.Advance(step.by)
		slots, err := store.Messages.Get(t.Context(), "acme", "general", message.Seq)
		require.NoError(t, err)
		require.Equal(t, step.want, slots[0].Status)
	}
}
