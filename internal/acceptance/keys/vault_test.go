package keys

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/hashicorp/vault/api"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/erasure"
	"github.com/lethe/lethe/internal/storetest"
	"github.com/lethe/lethe/internal/testserver"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/retention"
)

func TestWithdrawnKMSAccessLocksATenantOnEveryNode(t *testing.T) {
	const granted = `path "transit/*" { capabilities = ["read", "update", "delete"] }` + "\n"
	ctx, server, site := t.Context(), testserver.NewVault(t), storetest.Tiered(t)
	root := vaultClient(t, server.URL, server.Token, http.DefaultTransport)
	require.NoError(t, root.Sys().PutPolicy("lethe", granted))
	token, err := root.Auth().Token().Create(&api.TokenCreateRequest{Policies: []string{"lethe"}})
	require.NoError(t, err)
	site.Config.Keys.KMS = vaultKMS(t, server.URL, token.Auth.ClientToken, http.DefaultTransport)
	site.Config.Keys.KMSRecheck = 300 * time.Millisecond

	nodes := []*lethe.Store{site.Open(), site.Open()}
	greet(t, nodes[0], "general")
	binding := keyring.Binding{Owner: conversation("general"), Purpose: "notes"}
	sealed, err := nodes[0].Keys.Seal(ctx, nil, []byte("a note"), binding)
	require.NoError(t, err)
	requireGreetings(t, nodes[1], "general")
	send := func(store *lethe.Store, tenant string) error {
		_, err := store.Messages.Append(ctx, archive.Draft{Tenant: tenant, Conversation: "general", Sender: "alice", Body: []byte("hi")})
		return err
	}

	denied := fmt.Sprintf(`path "transit/decrypt/lethe-%s" { capabilities = ["deny"] }`, masterStatus(t, nodes[0]).KMSKey)
	require.NoError(t, root.Sys().PutPolicy("lethe", granted+denied))
	nodes = append(nodes, site.Open())
	for _, store := range nodes {
		require.Eventually(t, func() bool { return readError(t, store, "general") != nil }, time.Minute, 10*time.Millisecond)
		_, opening := store.Keys.Open(ctx, nil, sealed, binding)
		_, sealing := store.Keys.Seal(ctx, nil, nil, binding)
		_, compliance := store.Compliance.History(ctx, archive.Query{Tenant: tenant, Conversation: "general"}, by)
		for i, err := range []error{readError(t, store, "general"), send(store, tenant), opening, sealing, compliance} {
			require.ErrorIs(t, err, lethe.ErrKMSUnavailable, "call %d", i)
			require.NotErrorIs(t, err, lethe.ErrErased)
		}
		require.NoError(t, send(store, "globex"))
	}
	// Background work during the lock must harm nothing, though some of it fails.
	site.Clock.Advance(8 * retention.Day)
	_ = nodes[0].Maintain(ctx)

	require.NoError(t, root.Sys().PutPolicy("lethe", granted))
	for _, store := range nodes {
		require.Eventually(t, func() bool { return readError(t, store, "general") == nil }, time.Minute, 10*time.Millisecond)
		requireGreetings(t, store, "general")
	}
	require.NoError(t, send(nodes[1], tenant))
}

func TestRetirementWaitsForAKeyBackup(t *testing.T) {
	ctx, server, site := t.Context(), testserver.NewVault(t), storetest.Embedded(t)
	site.Config.Keys.KMS = vaultKMS(t, server.URL, server.Token, http.DefaultTransport)
	store := site.Open()
	greet(t, store, "doomed", "doomed too", "kept")
	id := erase(t, store, conversation("doomed"))
	tooEarly := site.Clock.Now()

	site.Advance(store, retention.Day)
	require.NoError(t, store.MasterKeys.RecordKeyBackup(ctx, tooEarly, by))
	require.ErrorIs(t, store.MasterKeys.RecordKeyBackup(ctx, site.Clock.Now().Add(time.Second), by), lethe.ErrInvalid)
	site.Advance(store, 5*retention.Day)
	require.False(t, requireState(t, store, id, erasure.Destroyed).Overdue)
	require.False(t, masterStatus(t, store).Overdue)
	site.Advance(store, 2*retention.Day)
	require.True(t, requireState(t, store, id, erasure.Destroyed).Overdue)
	require.True(t, masterStatus(t, store).Overdue)

	require.NoError(t, store.Close())
	backup := storetest.Embedded(t)
	replace(t, backup.DataDir, site.DataDir)
	replace(t, backup.KeyDir, site.KeyDir)
	store = site.Open()
	require.NoError(t, store.MasterKeys.RecordKeyBackup(ctx, site.Clock.Now(), by))
	site.Advance(store, 0)
	require.False(t, requireState(t, store, id, erasure.Final).Overdue)
	require.False(t, masterStatus(t, store).Overdue)

	// The backup that opened the gate can still be restored.
	backup.Config = site.Config
	restored := backup.Open()
	requireGreetings(t, restored, "kept")
	require.ErrorIs(t, readError(t, restored, "doomed"), lethe.ErrErased)

	// By hand, the second call finishes what the first began.
	site.Clock.Advance(time.Minute)
	id = erase(t, store, conversation("doomed too"))
	require.ErrorIs(t, store.MasterKeys.Rotate(ctx, tenant, by), erasure.ErrKeyBackupNeeded)
	require.NoError(t, store.MasterKeys.RecordKeyBackup(ctx, site.Clock.Now(), by))
	site.Clock.Advance(time.Minute)
	require.NoError(t, store.MasterKeys.Rotate(ctx, tenant, by))
	requireState(t, store, id, erasure.Final)
}

func TestRetirementInVaultNeedsErasureEnabled(t *testing.T) {
	server, site := testserver.NewVault(t), storetest.Embedded(t)
	site.Config.Keys.KMS = vaultKMS(t, server.URL, server.Token, http.DefaultTransport)
	site.Config.EnableErasure, site.Config.Erasure.WaiveKeyBackup = false, true
	store := site.Open()
	greet(t, store, "general")
	require.ErrorIs(t, store.MasterKeys.Rotate(t.Context(), tenant, by), lethe.ErrErasureDisabled)
	site.Advance(store, 90*retention.Day)
	status := masterStatus(t, store)
	require.Equal(t, [2]uint64{1, 3}, [2]uint64{status.Oldest, status.Newest})

	require.NoError(t, store.Close())
	site.Config.EnableErasure = true
	store = site.Open()
	site.Advance(store, 0)
	require.EqualValues(t, 3, masterStatus(t, store).Oldest)
}
