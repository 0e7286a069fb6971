package keyring

import (
	"context"
	"log/slog"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/backend/embedded"
	"github.com/lethe/lethe/node"
	"github.com/lethe/lethe/subject"
)

var (
	general = subject.Conversation("acme", "general")
	other   = subject.Conversation("acme", "other")
)

func newBackend(tb testing.TB) *backend.Backend {
	tb.Helper()
	be, err := embedded.Open("/data", "/keys", embedded.WithFS(vfs.NewMem()))
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, be.Close()) })
	return be
}

// openRing starts a node on be. Nodes that share be hear none of each other's
// notices, as if each sender had crashed just before posting.
func openRing(tb testing.TB, be *backend.Backend, config Config) *Custodian {
	tb.Helper()
	borrowed := *be
	borrowed.Closers = nil
	n, err := node.Start(tb.Context(), &borrowed, node.Config{Logger: slog.New(slog.DiscardHandler)})
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, n.Close()) })
	ring, err := Open(tb.Context(), n, config)
	require.NoError(tb, err)
	return ring
}

func newRing(tb testing.TB) *Custodian { return openRing(tb, newBackend(tb), Config{}) }

func notes(owner subject.Subject) Binding { return Binding{Owner: owner, Purpose: "notes"} }

func sealNote(tb testing.TB, ring *Custodian, owner subject.Subject) []byte {
	tb.Helper()
	sealed, err := ring.Seal(tb.Context(), nil, []byte("a note"), notes(owner))
	require.NoError(tb, err)
	return sealed
}

func requireOpens(tb testing.TB, ring *Custodian, owner subject.Subject, sealed []byte) {
	tb.Helper()
	plain, err := ring.Open(tb.Context(), nil, sealed, notes(owner))
	require.NoError(tb, err)
	require.Equal(tb, "a note", string(plain))
}

func openError(tb testing.TB, ring *Custodian, owner subject.Subject, sealed []byte) error {
	_, err := ring.Open(tb.Context(), nil, sealed, notes(owner))
	return err
}

// requireOnly checks that err is want and none of the other three.
func requireOnly(tb testing.TB, err, want error) {
	tb.Helper()
	require.ErrorIs(tb, err, want)
	for _, class := range []error{ErrErased, ErrTampered, ErrUnknownKey, ErrKMSUnavailable} {
		if class != want { //nolint:errorlint // compares the sentinels themselves
			require.NotErrorIs(tb, err, class)
		}
	}
}

func identityOf(tb testing.TB, ring *Custodian, s subject.Subject) *Identity {
	tb.Helper()
	id, err := ring.Ensure(tb.Context(), s)
	require.NoError(tb, err)
	return id
}

func erase(tb testing.TB, ring *Custodian, s subject.Subject) {
	tb.Helper()
	id := identityOf(tb, ring, s)
	if s.Kind() == subject.KindTenant {
		require.NoError(tb, ring.DestroyTenant(tb.Context(), s.Tenant(), id.Tenant))
		return
	}
	require.NoError(tb, ring.DestroyKey(tb.Context(), s.Tenant(), id.Token))
	_, err := ring.DestroyLink(tb.Context(), s.Tenant(), id.Token, 7)
	require.NoError(tb, err)
}

// rotateMaster runs a whole rotation of acme's master key.
func rotateMaster(ctx context.Context, ring *Custodian) error {
	status, err := ring.Tenant(ctx, "acme")
	if err == nil {
		err = ring.RotateMaster(ctx, "acme", status.Newest)
	}
	if err == nil {
		_, err = ring.Rewrap(ctx, "acme")
	}
	if err == nil {
		status, err = ring.Tenant(ctx, "acme")
	}
	if err == nil {
		err = ring.RetireMasters(ctx, status)
	}
	return err
}

func versionOf(tb testing.TB, sealed []byte) uint64 {
	var key keyID
	_, err := key.parse(sealed)
	require.NoError(tb, err)
	return key.version
}

// hookedTable calls a hook before each Swap. An error from it fails the Swap.
type hookedTable struct {
	backend.Table
	beforeSwap func(partition string, changes []backend.Change) error
}

func (t hookedTable) Swap(ctx context.Context, partition string, changes ...backend.Change) error {
	if err := t.beforeSwap(partition, changes); err != nil {
		return err
	}
	return t.Table.Swap(ctx, partition, changes...)
}

func hooked(be *backend.Backend, beforeSwap func(string, []backend.Change) error) *backend.Backend {
	wrapped := *be
	wrapped.Keys = hookedTable{be.Keys, beforeSwap}
	return &wrapped
}
