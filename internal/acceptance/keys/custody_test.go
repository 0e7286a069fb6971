package keys

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tink-crypto/tink-go/v2/aead"
	"github.com/tink-crypto/tink-go/v2/keyset"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/erasure"
	"github.com/lethe/lethe/internal/storetest"
	"github.com/lethe/lethe/keyring/kms"
	"github.com/lethe/lethe/retention"
	"github.com/lethe/lethe/subject"
)

func sharedRoot(t *testing.T) kms.KMS {
	handle, err := keyset.NewHandle(aead.AES256GCMKeyTemplate())
	require.NoError(t, err)
	root, err := aead.New(handle)
	require.NoError(t, err)
	return kms.SharedRoot(root)
}

func TestSharedRootIsNeverCalledFinal(t *testing.T) {
	site := storetest.Embedded(t)
	site.Config.Keys.KMS = sharedRoot(t)
	store := site.Open()
	greet(t, store, "doomed", "kept")
	for _, erased := range []subject.Subject{conversation("doomed"), subject.Tenant(tenant)} {
		requireGreetings(t, store, "kept")
		id := erase(t, store, erased)
		site.Advance(store, 8*retention.Day)
		receipt := requireState(t, store, id, erasure.Destroyed)
		require.Equal(t, kms.CustodySharedRoot, receipt.Custody)
		require.Contains(t, receipt.Caveat, "one root key")
		require.Zero(t, receipt.FinalAt)
		_, err := store.Deleter.Await(t.Context(), id)
		require.ErrorIs(t, err, erasure.ErrNeverFinal)
	}
}

func TestMasterKeyRotatesAtMostDaily(t *testing.T) {
	site := storetest.Embedded(t)
	store := site.Open()
	greet(t, store, "a", "b")
	requireVersionAfter := func(wait time.Duration, want uint64) {
		t.Helper()
		site.Advance(store, wait)
		require.Equal(t, want, masterStatus(t, store).Oldest)
	}
	requireVersionAfter(10*retention.Day, 1)
	erase(t, store, conversation("a"))
	requireVersionAfter(0, 2)
	erase(t, store, conversation("b"))
	requireVersionAfter(23*time.Hour, 2)
	requireVersionAfter(time.Hour, 3)
	requireVersionAfter(89*retention.Day, 3)
	requireVersionAfter(retention.Day, 4)
	require.ErrorIs(t, store.MasterKeys.Rotate(t.Context(), "nobody", by), lethe.ErrNotFound)
}

func TestPassphraseGuardsTheStore(t *testing.T) {
	site := storetest.Embedded(t)
	open := func(passphrase string) (*lethe.Store, error) {
		be, config := site.Backend(), site.Config
		if passphrase != "" {
			config.Keys.KMS = kms.LocalWithPassphrase(be.Secrets, passphrase)
		}
		return lethe.Open(t.Context(), be, config)
	}
	store, err := open("first")
	require.NoError(t, err)
	greet(t, store, "general")
	require.NoError(t, store.Close())

	be := site.Backend()
	require.NoError(t, kms.ChangePassphrase(t.Context(), be.Secrets, "first", "second"))
	require.NoError(t, be.Close())
	for _, wrong := range []string{"", "first"} {
		_, err := open(wrong)
		require.ErrorIs(t, err, kms.ErrPassphrase)
	}
	store, err = open("second")
	require.NoError(t, err)
	requireGreetings(t, store, "general")
	require.NoError(t, store.Close())
}

func TestMissingMasterKeysAreNeverReplaced(t *testing.T) {
	site := storetest.Embedded(t)
	store := site.Open()
	greet(t, store, "general")
	tenantKey := string(masterStatus(t, store).KMSKey)
	require.NoError(t, store.Close())
	secrets := filepath.Join(site.KeyDir, secretsDir)
	saved := copyOf(t, secrets)
	owners, err := os.ReadDir(secrets)
	require.NoError(t, err)
	require.Len(t, owners, 3)

	for _, missing := range []string{"", owners[0].Name(), owners[1].Name(), owners[2].Name()} {
		require.NoError(t, os.RemoveAll(filepath.Join(secrets, missing)))
		left, _ := filepath.Glob(filepath.Join(secrets, "*", "*"))
		store, err := lethe.Open(t.Context(), site.Backend(), site.Config)
		if missing == tenantKey {
			require.NoError(t, err)
			require.ErrorIs(t, readError(t, store, "general"), lethe.ErrUnknownKey)
			_, err = store.Messages.Append(t.Context(), archive.Draft{Tenant: tenant, Conversation: "new", Sender: "bob", Body: []byte("hi")})
			require.ErrorIs(t, err, lethe.ErrUnknownKey)
			require.ErrorIs(t, store.MasterKeys.Rotate(t.Context(), tenant, by), lethe.ErrUnknownKey)
			require.NoError(t, store.Close())
		} else {
			require.ErrorIs(t, err, lethe.ErrWrongKeys)
		}
		now, _ := filepath.Glob(filepath.Join(secrets, "*", "*"))
		require.Equal(t, left, now)
		replace(t, secrets, saved)
	}
	requireGreetings(t, site.Open(), "general")
}
