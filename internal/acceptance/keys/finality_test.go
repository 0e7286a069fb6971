package keys

import (
	"net/http"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/erasure"
	"github.com/lethe/lethe/internal/storetest"
	"github.com/lethe/lethe/internal/testserver"
	"github.com/lethe/lethe/keyring/kms"
	"github.com/lethe/lethe/retention"
	"github.com/lethe/lethe/subject"
)

// custody gives a site its KMS, whose requests go through transport if it makes any.
type custody func(t *testing.T, site *storetest.Site, transport http.RoundTripper)

func TestFinalErasureDefeatsOldKeyBackups(t *testing.T) {
	scenarios := func(t *testing.T, keep custody) {
		t.Run("conversation", func(t *testing.T) { backupsOpenNothing(t, keep, conversation("doomed")) })
		t.Run("tenant", func(t *testing.T) { backupsOpenNothing(t, keep, subject.Tenant(tenant)) })
		t.Run("a fault at each step", func(t *testing.T) { faultsLoseNoKey(t, keep) })
		t.Run("with writers", func(t *testing.T) {
			storetest.Each(t, func(t *testing.T, site *storetest.Site) { writersLoseNoKey(t, keep, site) })
		})
	}
	t.Run("local", func(t *testing.T) { scenarios(t, func(*testing.T, *storetest.Site, http.RoundTripper) {}) })
	t.Run("vault", func(t *testing.T) {
		server := testserver.NewVault(t)
		scenarios(t, func(t *testing.T, site *storetest.Site, transport http.RoundTripper) {
			site.Config.Keys.KMS = vaultKMS(t, server.URL, server.Token, transport)
			site.Config.Erasure.WaiveKeyBackup = true
		})
	})
}

func backupsOpenNothing(t *testing.T, keep custody, erased subject.Subject) {
	site := storetest.Embedded(t)
	keep(t, site, http.DefaultTransport)
	store := site.Open()
	greet(t, store, "doomed", "kept", "kept too")
	require.NoError(t, store.Close())
	data, keys := copyOf(t, site.DataDir), copyOf(t, site.KeyDir)
	// restore opens the copies with today's KMS.
	restore := func() *lethe.Store {
		restored := storetest.Embedded(t)
		restored.Config = site.Config
		replace(t, restored.DataDir, data)
		replace(t, restored.KeyDir, keys)
		if site.Config.Keys.KMS == nil {
			replace(t, filepath.Join(restored.KeyDir, secretsDir), filepath.Join(site.KeyDir, secretsDir))
		}
		return restored.Open()
	}
	requireGreetings(t, restore(), "doomed")

	store = site.Open()
	id := erase(t, store, erased)
	if erased.Kind() == subject.KindConversation {
		site.Advance(store, time.Hour)
		requireState(t, store, id, erasure.Destroyed)
		requireGreetings(t, restore(), "doomed")
		site.Advance(store, retention.Day)
		require.NoError(t, store.Close())
		store = site.Open()
		requireGreetings(t, store, "kept", "kept too")
	}
	receipt := requireState(t, store, id, erasure.Final)
	require.Equal(t, store.Keys.Custody(), receipt.Custody)
	require.Equal(t, receipt.Custody == kms.CustodyLocal, receipt.Caveat != "")
	require.ErrorIs(t, readError(t, store, "doomed"), lethe.ErrErased)
	restored := restore()
	for _, id := range []string{"doomed", "kept"} {
		require.ErrorIs(t, readError(t, restored, id), lethe.ErrUnknownKey)
	}
}

func writersLoseNoKey(t *testing.T, keep custody, site *storetest.Site) {
	keep(t, site, http.DefaultTransport)
	ctx, store := t.Context(), site.Open()
	writer := store
	if site.Redis != nil {
		writer = site.Open()
	}
	greet(t, writer, "first")
	var done atomic.Bool
	var writers errgroup.Group
	written := make([][]string, 3)
	for w := range written {
		writers.Go(func() error {
			for i := 0; i == 0 || !done.Load() && i < 2000; i++ {
				id := strconv.Itoa(w) + "-" + strconv.Itoa(i)
				draft := archive.Draft{Tenant: tenant, Conversation: id, Sender: id, Body: []byte(id), Class: retention.Class(i % 2)}
				if _, err := writer.Messages.Append(ctx, draft); err != nil {
					return err
				}
				written[w] = append(written[w], id)
			}
			return nil
		})
	}
	var err error
	for i := 0; i < 2 && err == nil; i++ {
		err = store.MasterKeys.Rotate(ctx, tenant, by)
	}
	done.Store(true)
	require.NoError(t, writers.Wait())
	require.NoError(t, err)
	require.EqualValues(t, 3, masterStatus(t, store).Oldest)
	require.NoError(t, store.Close())
	store = site.Open()
	for _, ids := range written {
		requireGreetings(t, store, ids...)
	}
}
