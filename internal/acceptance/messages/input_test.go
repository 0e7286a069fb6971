package messages

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/audit"
	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/backend/embedded"
	"github.com/lethe/lethe/internal/storetest"
	"github.com/lethe/lethe/retention"
)

func errorOf[T any](_ T, err error) error { return err }

func requireRefused(t *testing.T, field string, err error) {
	t.Helper()
	require.ErrorIs(t, err, lethe.ErrInvalid, field)
	require.False(t, lethe.Retryable(err))
	if limit, ok := errors.AsType[*lethe.LimitError](err); ok {
		require.Contains(t, limit.Field, field)
		return
	}
	var invalid *lethe.InputError
	require.ErrorAs(t, err, &invalid)
	require.Contains(t, invalid.Field, field)
}

var badIDs = []string{"", strings.Repeat("x", 257), "\xff"}

func TestBadDraftIsRefusedAndStoresNothing(t *testing.T) {
	ctx, store, good := t.Context(), storetest.Embedded(t).Open(), draft(general, "good")
	refuse := func(field string, change func(*archive.Draft)) {
		t.Helper()
		requireRefused(t, field, errorOf(store.Messages.Append(ctx, with(good, change))))
		results, err := store.Messages.AppendBatch(ctx, []archive.Draft{good, with(good, change)})
		requireRefused(t, field, err)
		var failed *archive.DraftError
		require.ErrorAs(t, err, &failed)
		require.Equal(t, 1, failed.Index)
		require.Nil(t, results)
	}
	for _, id := range badIDs {
		refuse("tenant", func(d *archive.Draft) { d.Tenant = id })
		refuse("conversation", func(d *archive.Draft) { d.Conversation = id })
		refuse("sender", func(d *archive.Draft) { d.Sender = id })
		if id != "" {
			refuse("client id", func(d *archive.Draft) { d.ClientID = id })
			refuse("content type", func(d *archive.Draft) { d.ContentType = id })
			refuse("policy", func(d *archive.Draft) { d.Class, d.Policy = retention.TenantCustom, id })
		}
	}
	refuse("body", func(d *archive.Draft) { d.Body = nil })
	refuse("body", func(d *archive.Draft) { d.Body = make([]byte, 1<<20+1) })
	refuse("class", func(d *archive.Draft) { d.Class = 4 })
	refuse("policy", func(d *archive.Draft) { d.Policy = "tickets" })
	refuse("SentAt", func(d *archive.Draft) { d.SentAt = time.Unix(1<<50, 0) })
	requireRefused(t, "batch", errorOf(store.Messages.AppendBatch(ctx, make([]archive.Draft, archive.MaxBatch+1))))
	require.ErrorIs(t, errorOf(store.Messages.Conversation(ctx, tenant, general)), lethe.ErrNotFound)
}

func TestBadRequestIsRefused(t *testing.T) {
	ctx, store := t.Context(), storetest.Embedded(t).Open()
	m, p, day := store.Messages, store.Policies, retention.Policy{Lifetime: retention.Day}
	send(t, store, draft(general, "hi"))
	for _, id := range badIDs {
		for field, c := range map[string]archive.Conversation{"tenant": {Tenant: id, ID: general}, "conversation": {Tenant: tenant, ID: id}} {
			scope := retention.ForConversation(c.Tenant, c.ID)
			for _, err := range []error{
				errorOf(m.History(ctx, archive.Query{Tenant: c.Tenant, Conversation: c.ID})), errorOf(m.Get(ctx, c.Tenant, c.ID, 1)),
				errorOf(m.Heads(ctx, c.Tenant, general, c.ID)), errorOf(m.SeqAt(ctx, c.Tenant, c.ID, time.Time{})),
				errorOf(m.Explain(ctx, c.Tenant, c.ID, 1)), errorOf(m.Conversation(ctx, c.Tenant, c.ID)), m.Create(ctx, c),
				errorOf(p.Set(ctx, scope, day, by)), errorOf(p.Get(ctx, scope)), p.Clear(ctx, scope, by),
			} {
				requireRefused(t, field, err)
			}
		}
		requireRefused(t, "participant", m.Create(ctx, archive.Conversation{Tenant: tenant, ID: general}, id))
		requireRefused(t, "policy name", errorOf(p.Set(ctx, retention.Named(tenant, id), day, by)))
		requireRefused(t, "tenant", errorOf(p.List(ctx, id)))
	}
	for _, limit := range []int{-1, archive.MaxPage + 1} {
		requireRefused(t, "limit", errorOf(m.History(ctx, archive.Query{Tenant: tenant, Conversation: general, Limit: limit})))
	}
	requireRefused(t, "direction", errorOf(m.History(ctx, archive.Query{Tenant: tenant, Conversation: general, Direction: 3})))
	requireRefused(t, "seqs", errorOf(m.Get(ctx, tenant, general, make([]uint64, archive.MaxPage+1)...)))
	requireRefused(t, "conversations", errorOf(m.Heads(ctx, tenant, make([]string, archive.MaxPage+1)...)))
	requireRefused(t, "kind", m.Create(ctx, archive.Conversation{Tenant: tenant, ID: general, Kind: 9}))

	all := retention.ForTenant(tenant)
	for _, lifetime := range []time.Duration{0, -time.Hour, time.Second - 1, retention.MaxLifetime + 1} {
		requireRefused(t, "lifetime", errorOf(p.Set(ctx, all, retention.Policy{Lifetime: lifetime}, by)))
	}
	for scope, lifetime := range map[retention.Scope]time.Duration{all: time.Hour, retention.Named(tenant, "n"): 8 * retention.Day} {
		requireRefused(t, "TimeBucketKeys", errorOf(p.Set(ctx, scope, retention.Policy{Lifetime: lifetime, TimeBucketKeys: true}, by)))
	}
	requireRefused(t, "kind", errorOf(p.Set(ctx, retention.ForKind(tenant, retention.Unspecified), day, by)))
	require.ErrorIs(t, errorOf(p.Set(ctx, retention.Scope{}, day, by)), lethe.ErrInvalid)
	require.ErrorIs(t, errorOf(p.Set(ctx, all, day, audit.By{})), lethe.ErrInvalid)
	policies, err := p.List(ctx, tenant)
	require.NoError(t, err)
	require.Empty(t, policies)
}

func TestBadSetupIsRefusedAndLosesNothing(t *testing.T) {
	site, other := storetest.Embedded(t), storetest.Embedded(t)
	open := func(dataDir, keyDir string, config lethe.Config) error {
		be, err := embedded.Open(dataDir, keyDir)
		if err != nil {
			return err
		}
		store, err := lethe.Open(t.Context(), be, config)
		if err != nil {
			return err
		}
		return store.Close()
	}
	store := site.Open()
	send(t, store, draft(general, "hi"))
	require.ErrorIs(t, open(site.DataDir, site.KeyDir, site.Config), lethe.ErrInUse)
	require.NoError(t, store.Close())
	require.NoError(t, other.Open().Close())

	require.ErrorIs(t, open(site.DataDir, filepath.Join(site.DataDir, "keys"), site.Config), lethe.ErrUnsafe)
	require.ErrorIs(t, open(site.DataDir, other.KeyDir, site.Config), lethe.ErrWrongKeys)
	missing := filepath.Join(t.TempDir(), "keys")
	require.ErrorIs(t, open(site.DataDir, missing, site.Config), lethe.ErrWrongKeys)
	require.NoDirExists(t, missing)

	secrets, aside := filepath.Join(site.KeyDir, "secrets"), filepath.Join(t.TempDir(), "secrets")
	require.NoError(t, os.Rename(secrets, aside))
	require.ErrorIs(t, open(site.DataDir, site.KeyDir, site.Config), lethe.ErrWrongKeys)
	made, _ := filepath.Glob(filepath.Join(secrets, "*", "*"))
	require.Empty(t, made, "fresh master keys over old data")
	require.NoError(t, os.RemoveAll(secrets))
	require.NoError(t, os.Rename(aside, secrets))

	requireRefused(t, "MaxBody", open(site.DataDir, site.KeyDir, lethe.Config{Messages: archive.Config{MaxBody: 9 << 20}}))
	requireRefused(t, "DefaultRetention", open(site.DataDir, site.KeyDir, lethe.Config{DefaultRetention: -1}))
	requireRefused(t, "backend", errorOf(lethe.Open(t.Context(), nil, lethe.Config{})))
	require.Equal(t, []string{"hi"}, storetest.Bodies(t, site.Open(), general))
}

func TestNewerFormatIsRefused(t *testing.T) {
	site := storetest.Embedded(t)
	require.NoError(t, site.Open().Close())
	be, key := site.Backend(), backend.Key{Partition: "store", Name: "lease"}
	stored, err := be.Keys.Get(t.Context(), key)
	require.NoError(t, err)
	require.NoError(t, be.Keys.Swap(t.Context(), key.Partition, backend.Change{Name: key.Name, Old: stored[0], New: append([]byte{2}, stored[0][1:]...)}))
	require.ErrorIs(t, errorOf(lethe.Open(t.Context(), be, site.Config)), lethe.ErrNewerFormat)
}

func TestFullDiskLosesNothing(t *testing.T) {
	var writes, done atomic.Int64
	fullFrom := func(fs vfs.FS, first int64) vfs.FS {
		writes.Store(0)
		done.Store(0)
		return beforeEachWrite(fs, func(errorfs.Op) error {
			if writes.Add(1) >= first {
				return syscall.ENOSPC
			}
			return nil
		})
	}
	for first := int64(1); done.Load() < int64(len(story)); first++ {
		mem := vfs.NewMem()
		err := tell(t.Context(), fullFrom(mem, first), &done)
		least, most := int(done.Load()), int(done.Load())+1
		if least == len(story) {
			break
		}
		require.ErrorIs(t, err, lethe.ErrFull, "write %d", first)
		require.True(t, lethe.Retryable(err), "write %d: %v", first, err)
		if len(story[least].bodies) > 0 && !errors.Is(err, lethe.ErrOutcomeUnknown) {
			most = least
		}
		requireRecovery(t, mem, least, most, err.Error())
	}
}
