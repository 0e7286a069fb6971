package keyring

import (
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/input"
	"github.com/lethe/lethe/internal/table"
	"github.com/lethe/lethe/subject"
)

func TestFourFailuresAreDistinct(t *testing.T) {
	be := newBackend(t)
	keys := watch(be)
	ring := openRing(t, be, Config{KMS: keys})
	sealed, erased := sealNote(t, ring, general), sealNote(t, ring, other)
	erase(t, ring, other)

	requireOnly(t, openError(t, ring, other, erased), ErrErased)
	requireOnly(t, openError(t, ring, general, flipped(sealed, 8*len(sealed)-1)), ErrTampered)
	requireOnly(t, openError(t, ring, general, erased), ErrTampered)
	requireOnly(t, openError(t, ring, subject.Conversation("acme", "new"), sealed), ErrUnknownKey)
	requireOnly(t, openError(t, ring, subject.Conversation("new", "general"), sealed), ErrUnknownKey)
	_, err := ring.Tenant(t.Context(), "new")
	require.ErrorIs(t, err, ErrNotFound, "opening made a tenant")

	cold := openRing(t, be, Config{KMS: keys})
	keys.down.Store(true)
	requireOnly(t, openError(t, cold, general, sealed), ErrKMSUnavailable)
	keys.down.Store(false)

	key := rowKey(identityOf(t, ring, general).Tenant, rowIdentity, identityOf(t, ring, general).Token)
	require.NoError(t, table.Update(t.Context(), be.Keys, key, func(old []byte) ([]byte, error) { return flipped(old, 8*len(old)-1), nil }))
	requireOnly(t, openError(t, cold, general, sealed), ErrTampered)
	_, err = cold.Seal(t.Context(), nil, nil, notes(general))
	requireOnly(t, err, ErrTampered)
}

func TestTombstonesAndGenerations(t *testing.T) {
	for _, erased := range []subject.Subject{general, subject.Tenant("acme")} {
		t.Run(erased.Kind().String(), func(t *testing.T) {
			be, ctx := newBackend(t), t.Context()
			ring := openRing(t, be, Config{})
			bystander := subject.Conversation("globex", "general")
			kept := sealNote(t, ring, bystander)
			require.ErrorIs(t, ring.Revive(ctx, erased), input.ErrInvalid)

			var earlier [][]byte
			handles := map[Handle]bool{}
			for range 3 {
				sealed := sealNote(t, ring, general)
				requireOpens(t, ring, general, sealed)
				for _, old := range earlier {
					requireOnly(t, openError(t, ring, general, old), ErrErased)
				}
				earlier, handles[identityOf(t, ring, general).Handle] = append(earlier, sealed), true
				require.ErrorIs(t, ring.Revive(ctx, erased), input.ErrInvalid)

				erase(t, ring, erased)
				for _, ring := range []*Custodian{ring, openRing(t, be, Config{})} {
					requireOnly(t, openError(t, ring, general, sealed), ErrErased)
					_, err := ring.Seal(ctx, nil, nil, notes(general))
					requireOnly(t, err, ErrErased)
					requireOnly(t, ring.Rotate(ctx, general), ErrErased)
					requireOnly(t, ring.SetAttributes(ctx, general, func(*Attributes) error { return nil }), ErrErased)
				}
				require.NoError(t, ring.Revive(ctx, erased))
				requireOnly(t, openError(t, ring, general, sealed), ErrErased)
			}
			require.Len(t, handles, 3)
			if erased == general {
				require.EqualValues(t, 7, identityOf(t, ring, general).BaseSeq)
			}
			requireOpens(t, ring, bystander, kept)
		})
	}
}

func TestLateWriterCannotRecreateAKey(t *testing.T) {
	for _, erased := range []subject.Subject{general, subject.Tenant("acme")} {
		be := newBackend(t)
		ring := openRing(t, be, Config{})
		tenant := identityOf(t, ring, other).Tenant
		armed := false
		late := openRing(t, hooked(be, func(string, []backend.Change) (err error) {
			if armed {
				armed = false
				if erase(t, ring, erased); erased != general {
					_, err = ring.PurgeTenant(t.Context(), tenant)
				}
			}
			return err
		}), Config{})
		armed = true
		_, err := late.Seal(t.Context(), nil, nil, notes(general))
		requireOnly(t, err, ErrErased)
	}
}

func TestErasureBeatsConcurrentLoads(t *testing.T) {
	ring, ctx := openRing(t, newBackend(t), Config{CacheSize: 7}), t.Context()
	for round := range 40 {
		owner := subject.Conversation("acme", strconv.Itoa(round))
		sealed := sealNote(t, ring, owner)
		token := identityOf(t, ring, owner).Token
		var destroyed atomic.Bool
		var readers errgroup.Group
		for range 3 {
			readers.Go(func() error {
				for !destroyed.Load() {
					ring.identities.Forget(owner)
					_ = openError(t, ring, owner, sealed)
				}
				return openError(t, ring, owner, sealed)
			})
		}
		require.NoError(t, ring.DestroyKey(ctx, "acme", token))
		requireOnly(t, openError(t, ring, owner, sealed), ErrErased)
		destroyed.Store(true)
		requireOnly(t, readers.Wait(), ErrErased)
		require.Nil(t, ring.Cached(owner))
	}
}

func TestErasedNameBecomesAStablePseudonym(t *testing.T) {
	be, alice := newBackend(t), subject.User("acme", "alice")
	ring := openRing(t, be, Config{})
	user := identityOf(t, ring, alice)
	nameOn := func(ring *Custodian) string {
		name, err := identityOf(t, ring, general).NameOf(t.Context(), user.Handle)
		require.NoError(t, err)
		return name
	}
	require.Equal(t, "alice", nameOn(ring))
	erase(t, ring, alice)
	require.Regexp(t, "^erased-[0-9a-f]{32}$", nameOn(ring))
	require.NoError(t, ring.Revive(t.Context(), alice))
	require.NotEqual(t, user.Handle, identityOf(t, ring, alice).Handle)
	require.Equal(t, nameOn(ring), nameOn(openRing(t, be, Config{})))
}
