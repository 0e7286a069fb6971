package keyring

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/input"
	"github.com/lethe/lethe/internal/random"
	"github.com/lethe/lethe/subject"
)

func TestRotationKeepsEveryVersion(t *testing.T) {
	for _, owner := range []subject.Subject{general, subject.Tenant("acme")} {
		be := newBackend(t)
		ring, unaware := openRing(t, be, Config{}), openRing(t, be, Config{})
		var all [][]byte
		for version := range uint64(4) {
			all = append(all, sealNote(t, ring, owner))
			require.Equal(t, version+1, versionOf(t, all[version]))
			for _, sealed := range all {
				requireOpens(t, ring, owner, sealed)
				requireOpens(t, unaware, owner, sealed)
			}
			require.NoError(t, ring.Rotate(t.Context(), owner))
		}
		id := identityOf(t, ring, owner)
		require.NotEqual(t, id.key(1), id.key(2))
	}
}

// sealAndSettle seals, and waits for the wear that this may have to store.
func sealAndSettle(t *testing.T, ring *Custodian) []byte {
	id := identityOf(t, ring, general)
	sealed := sealNote(t, ring, general)
	for id.storing.Load() {
		time.Sleep(50 * time.Microsecond)
	}
	return sealed
}

func TestWearAddsUpAcrossRestarts(t *testing.T) {
	be := newBackend(t)
	for i := range uint64(9) {
		// At this setting every seal is counted.
		ring := openRing(t, be, Config{RotateAfter: 12})
		for range 4 {
			require.Equal(t, 1+i/3, versionOf(t, sealAndSettle(t, ring)))
		}
	}
}

func TestSampledWearRotatesAboutOnTime(t *testing.T) {
	ring := openRing(t, newBackend(t), Config{RotateAfter: 2000})
	first, last := sealAndSettle(t, ring), []byte(nil)
	for range 21_000 {
		last = sealAndSettle(t, ring)
	}
	// 672 samples are expected, give or take 26, and 64 make a version.
	require.InDelta(t, 11, versionOf(t, last), 3)
	requireOpens(t, ring, general, first)
}

func TestKeyThatCannotRotateStopsSealing(t *testing.T) {
	var broken atomic.Bool
	ring := openRing(t, hooked(newBackend(t), func(string, []backend.Change) error {
		if broken.Load() {
			return backend.ErrUnavailable
		}
		return nil
	}), Config{})
	sealed := sealNote(t, ring, general)
	broken.Store(true)
	identityOf(t, ring, general).unstored.Store(wearLimit)
	_, err := ring.Seal(t.Context(), nil, nil, notes(general))
	require.ErrorIs(t, err, backend.ErrUnavailable)
	requireOpens(t, ring, general, sealed)

	broken.Store(false)
	require.Eventually(t, func() bool {
		sealed, err = ring.Seal(t.Context(), nil, nil, notes(general))
		return err == nil && versionOf(t, sealed) == 2
	}, time.Minute, time.Millisecond)
}

func TestVersionsAreBounded(t *testing.T) {
	ring := openRing(t, newBackend(t), Config{RotateAfter: 1})
	require.NoError(t, ring.updateIdentity(t.Context(), "acme", identityOf(t, ring, general).Token, true, func(id *Identity) error {
		id.keys = random.Bytes((maxVersions - 1) * keySize)
		return nil
	}))
	for range 5 {
		sealAndSettle(t, ring)
	}
	require.EqualValues(t, maxVersions, identityOf(t, ring, general).version())
	require.ErrorIs(t, ring.Rotate(t.Context(), general), input.ErrInvalid)
}

func TestRewrapMovesALargeRow(t *testing.T) {
	ring := newRing(t)
	sealed := sealNote(t, ring, general)
	require.NoError(t, ring.SetAttributes(t.Context(), general, func(a *Attributes) error {
		a[AttributePolicy] = make([]byte, backend.MaxSwapBytes/3)
		return nil
	}))
	require.NoError(t, rotateMaster(t.Context(), ring))
	requireOpens(t, ring, general, sealed)
}

func TestSlowWriterCannotUseARetiredMaster(t *testing.T) {
	be := newBackend(t)
	ring := openRing(t, be, Config{})
	sealNote(t, ring, other)
	// The first write is the key, and the second the way back from its handle.
	for stalled, owner := range []subject.Subject{general, subject.Tenant("acme")} {
		writes := 0
		slow := openRing(t, hooked(be, func(partition string, _ []backend.Change) error {
			if strings.HasPrefix(partition, "keys/") {
				if writes++; writes == stalled+1 {
					return rotateMaster(t.Context(), ring)
				}
			}
			return nil
		}), Config{})
		sealed := sealNote(t, slow, owner)
		fresh := openRing(t, be, Config{})
		requireOpens(t, fresh, owner, sealed)
		status, err := fresh.Tenant(t.Context(), "acme")
		require.NoError(t, err)
		require.EqualValues(t, stalled+2, status.Oldest)
	}
}

func TestNodeThatMissedARotationRecovers(t *testing.T) {
	be := newBackend(t)
	ring, unaware := openRing(t, be, Config{}), openRing(t, be, Config{})
	sealed := sealNote(t, unaware, general)
	require.NoError(t, rotateMaster(t.Context(), ring))
	lapse(unaware)
	requireOpens(t, unaware, general, sealed)
}
