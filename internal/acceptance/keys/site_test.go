package keys

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/vault/api"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/erasure"
	"github.com/lethe/lethe/internal/storetest"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/keyring/kms"
	"github.com/lethe/lethe/keyring/vault"
	"github.com/lethe/lethe/node"
	"github.com/lethe/lethe/retention"
	"github.com/lethe/lethe/subject"
)

const (
	tenant = storetest.Tenant
	// secretsDir is where a key directory has the local master keys.
	secretsDir = "secrets"
)

var by = storetest.By

func conversation(id string) subject.Subject { return subject.Conversation(tenant, id) }

// greet starts conversations with one message each, whose body is their id.
func greet(t *testing.T, store *lethe.Store, ids ...string) {
	t.Helper()
	for _, id := range ids {
		storetest.Send(t, store, id, "alice", id, retention.Default)
	}
}

func requireGreetings(t *testing.T, store *lethe.Store, ids ...string) {
	t.Helper()
	for _, id := range ids {
		require.Equal(t, []string{id}, storetest.Bodies(t, store, id))
	}
}

func readError(t *testing.T, store *lethe.Store, id string) error {
	_, err := store.Messages.History(t.Context(), archive.Query{Tenant: tenant, Conversation: id})
	return err
}

func erase(t *testing.T, store *lethe.Store, s subject.Subject) erasure.ReceiptID {
	t.Helper()
	receipt, err := store.Deleter.Erase(t.Context(), s, by)
	require.NoError(t, err)
	return receipt.ID
}

func requireState(t *testing.T, store *lethe.Store, id erasure.ReceiptID, want erasure.State) erasure.Receipt {
	t.Helper()
	receipt, err := store.Deleter.Receipt(t.Context(), id)
	require.NoError(t, err)
	require.Equal(t, want, receipt.State)
	return receipt
}

func masterStatus(t *testing.T, store *lethe.Store) erasure.MasterKeyStatus {
	t.Helper()
	status, err := store.MasterKeys.Status(t.Context(), tenant)
	require.NoError(t, err)
	return status
}

func copyOf(t *testing.T, dir string) string {
	t.Helper()
	copied := filepath.Join(t.TempDir(), "copy")
	replace(t, copied, dir)
	return copied
}

func replace(t *testing.T, dir, from string) {
	t.Helper()
	require.NoError(t, os.RemoveAll(dir))
	require.NoError(t, os.CopyFS(dir, os.DirFS(from)))
}

// bareKeyring opens a keyring with empty caches on a backend that stays open.
func bareKeyring(t *testing.T, be *backend.Backend, config keyring.Config) *keyring.Custodian {
	t.Helper()
	borrowed := *be
	borrowed.Closers, borrowed.Board = nil, nil
	n, err := node.Start(t.Context(), &borrowed, node.Config{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, n.Close()) })
	ring, err := keyring.Open(t.Context(), n, config)
	require.NoError(t, err)
	return ring
}

func vaultClient(t *testing.T, url, token string, transport http.RoundTripper) *api.Client {
	t.Helper()
	client, err := api.NewClient(&api.Config{Address: url, HttpClient: &http.Client{Transport: transport}})
	require.NoError(t, err)
	client.SetToken(token)
	return client
}

func vaultKMS(t *testing.T, url, token string, transport http.RoundTripper) kms.KMS {
	t.Helper()
	keys, err := vault.New(vaultClient(t, url, token, transport), vault.Config{})
	require.NoError(t, err)
	return keys
}
