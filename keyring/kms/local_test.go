package kms_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/backend/embedded"
	"github.com/lethe/lethe/keyring/kms"
	"github.com/lethe/lethe/keyring/kms/kmstest"
)

var secret, place = []byte("a master key"), []byte("tenant 1")

func newSecrets(t *testing.T) backend.SecretStore {
	t.Helper()
	dir := t.TempDir()
	be, err := embedded.Open(filepath.Join(dir, "data"), filepath.Join(dir, "keys"))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, be.Close()) })
	return be.Secrets
}

func requireOpens(t *testing.T, keys kms.KMS, name kms.Name, wrapped []byte) {
	t.Helper()
	opened, err := keys.Unwrap(t.Context(), name, wrapped, place)
	require.NoError(t, err)
	require.Equal(t, secret, opened)
}

func check(t *testing.T, keys kms.KMS) error {
	t.Helper()
	checker, ok := keys.(interface{ Check(context.Context) error })
	require.True(t, ok)
	return checker.Check(t.Context())
}

func TestLocalContract(t *testing.T) { kmstest.Run(t, kms.Local(newSecrets(t))) }

func TestPassphraseContract(t *testing.T) {
	kmstest.Run(t, kms.LocalWithPassphrase(newSecrets(t), "open sesame"))
}

func TestPassphraseMustFit(t *testing.T) {
	protected, bare := newSecrets(t), newSecrets(t)
	name, wrapped := kmstest.NewKey(t, kms.LocalWithPassphrase(protected, "right"), secret, place)
	kmstest.NewKey(t, kms.Local(bare), secret, place)
	for why, keys := range map[string]kms.KMS{
		"it is wrong":             kms.LocalWithPassphrase(protected, "wrong"),
		"they need one":           kms.Local(protected),
		"it is empty":             kms.LocalWithPassphrase(newSecrets(t), ""),
		"they have no passphrase": kms.LocalWithPassphrase(bare, "right"),
	} {
		_, unwrapErr := keys.Unwrap(t.Context(), name, wrapped, place)
		for _, err := range []error{check(t, keys), unwrapErr, keys.Create(t.Context(), name), keys.Destroy(t.Context(), name)} {
			require.ErrorIs(t, err, kms.ErrPassphrase)
			require.ErrorIs(t, err, kms.ErrUnavailable)
			require.ErrorContains(t, err, why)
		}
	}
	keys := kms.LocalWithPassphrase(protected, "right")
	requireOpens(t, keys, name, wrapped)
	require.NotContains(t, fmt.Sprintf("%v %+v %#v", keys, keys, keys), "right")
}

func TestChangePassphrase(t *testing.T) {
	secrets := newSecrets(t)
	name, wrapped := kmstest.NewKey(t, kms.Local(secrets), secret, place)
	require.NoError(t, kms.ChangePassphrase(t.Context(), secrets, "", "first"))
	require.ErrorIs(t, check(t, kms.Local(secrets)), kms.ErrPassphrase)
	require.ErrorIs(t, kms.ChangePassphrase(t.Context(), secrets, "wrong", ""), kms.ErrPassphrase)
	require.NoError(t, kms.ChangePassphrase(t.Context(), secrets, "first", "second"))
	requireOpens(t, kms.LocalWithPassphrase(secrets, "second"), name, wrapped)
	require.NoError(t, kms.ChangePassphrase(t.Context(), secrets, "second", ""))
	requireOpens(t, kms.Local(secrets), name, wrapped)
}

type crashBeforeShred struct{ backend.SecretStore }

func (crashBeforeShred) Shred(context.Context, string, uint32) error { return errors.New("crash") }

func TestInterruptedChangeLeavesNoBareKey(t *testing.T) {
	secrets := newSecrets(t)
	name, wrapped := kmstest.NewKey(t, kms.Local(secrets), secret, place)
	require.Error(t, kms.ChangePassphrase(t.Context(), crashBeforeShred{secrets}, "", "new"))
	require.NoError(t, kms.ChangePassphrase(t.Context(), secrets, "", "new"))
	versions, err := secrets.Versions(t.Context(), "store-key")
	require.NoError(t, err)
	require.Equal(t, []uint32{2}, versions)
	requireOpens(t, kms.LocalWithPassphrase(secrets, "new"), name, wrapped)
}

func TestDamageIsNotAWrongPassphrase(t *testing.T) {
	secrets := newSecrets(t)
	keys := kms.LocalWithPassphrase(secrets, "right")
	kmstest.NewKey(t, keys, secret, place)
	stored, err := secrets.Read(t.Context(), "store-key", 1)
	require.NoError(t, err)
	stored[20] ^= 1
	require.NoError(t, secrets.Create(t.Context(), "store-key", 2, stored))
	require.ErrorIs(t, check(t, kms.LocalWithPassphrase(secrets, "right")), backend.ErrCorrupt)
}

func TestAnotherStoreKnowsNoKey(t *testing.T) {
	name, wrapped := kmstest.NewKey(t, kms.Local(newSecrets(t)), secret, place)
	_, err := kms.Local(newSecrets(t)).Unwrap(t.Context(), name, wrapped, place)
	require.ErrorIs(t, err, kms.ErrUnknownKey)
	require.ErrorIs(t, kms.Local(nil).Create(t.Context(), name), kms.ErrUnavailable)
}

func TestDestroyLeavesNoSecret(t *testing.T) {
	secrets := newSecrets(t)
	keys := kms.Local(secrets)
	name, _ := kmstest.NewKey(t, keys, secret, place)
	require.NoError(t, keys.Destroy(t.Context(), name))
	versions, err := secrets.Versions(t.Context(), string(name))
	require.NoError(t, err)
	require.Empty(t, versions)
}
