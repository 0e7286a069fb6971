package keys

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/storetest"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/retention"
)

func TestEphemeralKeyIsDestroyed(t *testing.T) {
	storetest.Each(t, keyGoesWithinAnHour)
	t.Run("an earlier copy with the clock set back", earlierCopyStaysShut)
}

// keyGoesWithinAnHour watches the key itself, through a probe sealed under it,
// since a message also vanishes for other reasons.
func keyGoesWithinAnHour(t *testing.T, site *storetest.Site) {
	ctx, be := t.Context(), site.Backend()
	store := site.OpenOn(be)
	site.Clock.Advance(time.Second) // the start of a bucket, which waits longest
	greet(t, store, "general")
	message := storetest.Send(t, store, "general", "alice", "secret", retention.Ephemeral24h)

	identity := func() *keyring.Identity {
		id, err := bareKeyring(t, be, site.Config.Keys).Lookup(ctx, conversation("general"))
		require.NoError(t, err)
		return id
	}
	binding := &keyring.Binding{Purpose: "probe"}
	serial, err := identity().Bucket(ctx, backend.TimeOf(message.CommittedAt), backend.TimeOf(message.ExpiresAt))
	require.NoError(t, err)
	probe, err := identity().Seal(ctx, nil, nil, binding, serial)
	require.NoError(t, err)
	openProbe := func() error {
		_, err := identity().Open(ctx, slices.Clone(probe), binding)
		return err
	}

	site.Advance(store, 24*time.Hour-time.Second)
	require.Equal(t, []string{"general", "secret"}, storetest.Bodies(t, store, "general"))
	require.NoError(t, openProbe())
	storetest.Send(t, store, "general", "alice", "later", retention.Ephemeral24h)

	site.Advance(store, keyring.BucketSpan+time.Minute)
	require.ErrorIs(t, openProbe(), lethe.ErrErased)
	// The conversation's key is alive, and is no help.
	require.Equal(t, []string{"general", "later"}, storetest.Bodies(t, store, "general"))
	require.EqualValues(t, 2, masterStatus(t, store).Oldest, "the master key that opens copies of the bucket is still there")
}

func earlierCopyStaysShut(t *testing.T) {
	site := storetest.Embedded(t)
	store := site.Open()
	greet(t, store, "general")
	storetest.Send(t, store, "general", "alice", "secret", retention.Ephemeral24h)
	require.NoError(t, store.Close())
	earlier := copyOf(t, site.DataDir)

	readCopyAfter := func(wait time.Duration) []string {
		store := site.Open()
		site.Advance(store, wait)
		require.NoError(t, store.Close())

		past := storetest.Embedded(t) // with a clock of its own, at the start
		replace(t, past.DataDir, earlier)
		replace(t, past.KeyDir, site.KeyDir)
		store = past.Open()
		// This makes a bucket for the very same expiry.
		storetest.Send(t, store, "general", "alice", "new", retention.Ephemeral24h)
		return storetest.Bodies(t, store, "general")
	}
	require.Equal(t, []string{"general", "secret", "new"}, readCopyAfter(23*time.Hour))
	require.Equal(t, []string{"general", "new"}, readCopyAfter(2*time.Hour))
}
