package backendtest

import (
	"context"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
)

// SecretStore checks a [backend.SecretStore]. It cannot see whether Shred
// overwrites.
func SecretStore(t *testing.T, secrets backend.SecretStore) {
	t.Helper()
	runChecks(t, secrets, []check[backend.SecretStore]{
		{"CreateNeverReplaces", createNeverReplaces},
		{"VersionsRise", versionsRise},
		{"ShredRemovesOneVersion", shredRemovesOneVersion},
		{"SharesNoSlices", secretStoreSharesNoSlices},
		{"OneCreatorWins", oneSecretWins},
	})
}

func readSecret(t *testing.T, secrets backend.SecretStore, owner string, version uint32) []byte {
	t.Helper()
	secret, err := secrets.Read(t.Context(), owner, version)
	require.NoError(t, err)
	return secret
}

func requireVersions(t *testing.T, secrets backend.SecretStore, owner string, want ...uint32) {
	t.Helper()
	got, err := secrets.Versions(t.Context(), owner)
	require.NoError(t, err)
	require.Equal(t, want, append([]uint32(nil), got...))
}

func createNeverReplaces(t *testing.T, secrets backend.SecretStore) {
	owner := randomName()
	owner += strings.Repeat("-", 64-len(owner))
	require.Nil(t, readSecret(t, secrets, owner, 1))
	secret := randomBytes(32)
	require.NoError(t, secrets.Create(t.Context(), owner, 1, secret))
	require.ErrorIs(t, secrets.Create(t.Context(), owner, 1, secret), backend.ErrConflict)
	require.ErrorIs(t, secrets.Create(t.Context(), owner, 1, []byte("other")), backend.ErrConflict)
	require.Equal(t, secret, readSecret(t, secrets, owner, 1))
	require.Nil(t, readSecret(t, secrets, owner, 2))
}

func versionsRise(t *testing.T, secrets backend.SecretStore) {
	owner := randomName()
	requireVersions(t, secrets, owner)
	for _, version := range []uint32{10, math.MaxUint32, 0, 9, 100} {
		require.NoError(t, secrets.Create(t.Context(), owner, version, randomBytes(32)))
	}
	require.NoError(t, secrets.Create(t.Context(), owner+"-1", 5, randomBytes(32)))
	requireVersions(t, secrets, owner, 0, 9, 10, 100, math.MaxUint32)
	requireVersions(t, secrets, owner+"-1", 5)
}

func shredRemovesOneVersion(t *testing.T, secrets backend.SecretStore) {
	owner, other, secret := randomName(), randomName(), randomBytes(32)
	require.NoError(t, secrets.Shred(t.Context(), owner, 1))
	require.NoError(t, secrets.Create(t.Context(), owner, 1, secret))
	require.NoError(t, secrets.Create(t.Context(), owner, 11, secret))
	require.NoError(t, secrets.Create(t.Context(), other, 1, secret))
	for range 2 {
		require.NoError(t, secrets.Shred(t.Context(), owner, 1))
		require.Nil(t, readSecret(t, secrets, owner, 1))
		requireVersions(t, secrets, owner, 11)
	}
	require.Equal(t, secret, readSecret(t, secrets, owner, 11))
	require.Equal(t, secret, readSecret(t, secrets, other, 1))
}

func secretStoreSharesNoSlices(t *testing.T, secrets backend.SecretStore) {
	owner, buffer := randomName(), []byte("secret, and what follows")
	require.NoError(t, secrets.Create(t.Context(), owner, 1, buffer[:6]))
	require.Equal(t, "secret, and what follows", string(buffer))
	for range 2 {
		scribble(buffer)
		buffer = readSecret(t, secrets, owner, 1)
		require.Equal(t, "secret", string(buffer))
	}
}

func oneSecretWins(t *testing.T, secrets backend.SecretStore) {
	owner := randomName()
	for version := range uint32(5) {
		requireOneWinner(t, func(ctx context.Context, worker int) error {
			return secrets.Create(ctx, owner, version, []byte{byte(worker)})
		}, func() int { return workerOf(readSecret(t, secrets, owner, version)) })
	}
}
