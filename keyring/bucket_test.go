package keyring

import (
	"bytes"
	"crypto/hkdf"
	"crypto/sha256"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/random"
)

type shortLived struct {
	id     *Identity
	serial uint64
	sealed []byte
}

func sealUntil(t *testing.T, id *Identity, expiry backend.Time) shortLived {
	serial, err := id.Bucket(t.Context(), expiry.Add(-24*time.Hour), expiry)
	require.NoError(t, err)
	sealed, err := id.Seal(t.Context(), nil, []byte("a note"), &Binding{Purpose: "notes"}, serial)
	require.NoError(t, err)
	require.Equal(t, serial, BucketOf(sealed))
	return shortLived{id, serial, sealed}
}

func (s shortLived) openOn(t *testing.T, ring *Custodian) error {
	_, err := identityOf(t, ring, s.id.Subject).Open(t.Context(), slices.Clone(s.sealed), &Binding{Purpose: "notes"})
	return err
}

// opensFrom derives the key by hand, from the conversation's key and a secret.
func (s shortLived) opensFrom(t *testing.T, secret []byte) bool {
	share, err := (&bucket{Secret: secret}).share(s.id.Handle)
	require.NoError(t, err)
	derived, err := hkdf.Key(sha256.New, s.id.key(1), share, "lethe bucket key", keySize)
	require.NoError(t, err)
	aead, err := newAEAD(derived)
	require.NoError(t, err)
	size, err := new(keyID).parse(s.sealed)
	require.NoError(t, err)
	_, err = aead.Open(nil, nil, s.sealed[size:], s.id.appendAAD(nil, s.sealed[:size], domainLethe, &Binding{Purpose: "notes"}))
	return err == nil
}

func TestBucketKeyCannotBeDerivedAgain(t *testing.T) {
	be, ctx := newBackend(t), t.Context()
	ring, unaware := openRing(t, be, Config{}), openRing(t, be, Config{})
	expiry := ring.node.Now().Add(-time.Hour)
	note := sealUntil(t, identityOf(t, ring, general), expiry)
	later := sealUntil(t, note.id, expiry.Add(BucketSpan))
	require.NoError(t, note.openOn(t, unaware))
	secret := bucketIn(note.id.tenant.Load().secrets.Buckets, note.serial).Secret
	require.True(t, note.opensFrom(t, secret))

	count, err := ring.DestroyBuckets(ctx, "acme", bucketEnd(expiry))
	require.NoError(t, err)
	require.Equal(t, 1, count)
	require.NoError(t, unaware.Refresh(ctx))
	// A clock that went back makes a bucket for the same half hour.
	again := sealUntil(t, note.id, expiry)
	require.NotEqual(t, note.serial, again.serial)
	for _, ring := range []*Custodian{ring, unaware, openRing(t, be, Config{})} {
		requireOnly(t, note.openOn(t, ring), ErrErased)
		require.NoError(t, later.openOn(t, ring))
		require.NoError(t, again.openOn(t, ring))
	}

	left, err := ring.tenant(ctx, "acme", false)
	require.NoError(t, err)
	remaining := [][]byte{nil, make([]byte, keySize), note.id.key(1), left.secrets.HashKey}
	for _, b := range left.secrets.Buckets {
		remaining = append(remaining, b.Secret)
	}
	for _, candidate := range remaining {
		require.False(t, bytes.Equal(candidate, secret) || note.opensFrom(t, candidate))
	}
}

func TestEscrowKeepsOneConversationsShare(t *testing.T) {
	ring, ctx := newRing(t), t.Context()
	expiry := ring.node.Now()
	held, free := sealUntil(t, identityOf(t, ring, general), expiry), sealUntil(t, identityOf(t, ring, other), expiry)
	require.NoError(t, ring.Escrow(ctx, held.id, held.serial))
	_, err := ring.DestroyBuckets(ctx, "acme", bucketEnd(expiry))
	require.NoError(t, err)
	require.NoError(t, rotateMaster(ctx, ring))
	require.NoError(t, held.openOn(t, ring))
	requireOnly(t, free.openOn(t, ring), ErrErased)

	serials, err := ring.Escrowed(ctx, held.id)
	require.NoError(t, err)
	require.NoError(t, ring.DestroyEscrow(ctx, held.id, serials))
	requireOnly(t, held.openOn(t, ring), ErrErased)
	status, err := ring.Tenant(ctx, "acme")
	require.NoError(t, err)
	require.NotZero(t, status.Destroyed, "nothing calls for the rotation that makes it final")
}

func TestBucketsOfALongHoldLeaveTheTenantsRow(t *testing.T) {
	be, ctx := newBackend(t), t.Context()
	ring, unaware := openRing(t, be, Config{}), openRing(t, be, Config{})
	now := ring.node.Now()
	start := now.Add(-3 * shelfSize * BucketSpan)
	held, free := sealUntil(t, identityOf(t, ring, general), start), sealUntil(t, identityOf(t, ring, other), start)
	require.NoError(t, ring.updateSecrets(ctx, held.id.tenant.Load(), func(_ *tenantRow, s *tenantSecrets) bool {
		for i := len(s.Buckets); i < 2*shelfSize; i++ {
			s.LastBucket++
			s.Buckets = append(s.Buckets, bucket{s.LastBucket, bucketEnd(start.Add(time.Duration(i) * BucketSpan)), random.Bytes(keySize)})
		}
		return true
	}))
	stale, err := ring.tenant(ctx, "acme", false)
	require.NoError(t, err)
	for range 2 {
		require.NoError(t, held.openOn(t, ring))
		require.NoError(t, ring.shelve(ctx, stale)) // the second loses the race
	}
	require.NoError(t, held.openOn(t, ring))
	held.id.tenant.Load().newest().bucketsUsed.Clear() // make none ahead
	sealNote(t, ring, general)
	require.NoError(t, ring.Refresh(ctx))
	require.NoError(t, rotateMaster(ctx, ring))

	current, err := unaware.tenant(ctx, "acme", false)
	require.NoError(t, err)
	require.Len(t, current.secrets.Shelves, 2)
	require.Empty(t, current.secrets.Buckets)
	require.Equal(t, bucketEnd(start), current.row.FirstBucketEnd)
	require.NoError(t, free.openOn(t, ring))

	require.NoError(t, ring.Escrow(ctx, held.id, held.serial))
	count, err := ring.DestroyBuckets(ctx, "acme", now)
	require.NoError(t, err)
	require.Equal(t, 2*shelfSize, count)
	for _, ring := range []*Custodian{ring, unaware} {
		require.NoError(t, held.openOn(t, ring))
		requireOnly(t, free.openOn(t, ring), ErrErased)
	}
}
