package keyring

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/keyring/kms"
	"github.com/lethe/lethe/subject"
)

// watchedKMS counts the calls to a real KMS, and can refuse or stall them.
type watchedKMS struct {
	kms.KMS
	calls, keys atomic.Int64
	down        atomic.Bool
	stall       func()
}

func watch(be *backend.Backend) *watchedKMS { return &watchedKMS{KMS: kms.Local(be.Secrets)} }

func (w *watchedKMS) Create(ctx context.Context, name kms.Name) error {
	w.calls.Add(1)
	w.keys.Add(1)
	return w.KMS.Create(ctx, name)
}

func (w *watchedKMS) Destroy(ctx context.Context, name kms.Name) error {
	w.keys.Add(-1)
	return w.KMS.Destroy(ctx, name)
}

func (w *watchedKMS) Wrap(ctx context.Context, name kms.Name, secret, aad []byte) ([]byte, error) {
	if w.calls.Add(1); w.down.Load() {
		return nil, kms.ErrUnavailable
	}
	return w.KMS.Wrap(ctx, name, secret, aad)
}

func (w *watchedKMS) Unwrap(ctx context.Context, name kms.Name, wrapped, aad []byte) ([]byte, error) {
	if w.stall != nil {
		w.stall()
	}
	if w.calls.Add(1); w.down.Load() {
		return nil, kms.ErrUnavailable
	}
	return w.KMS.Unwrap(ctx, name, wrapped, aad)
}

// lapse does what the passing of KMSRecheck does.
func lapse(ring *Custodian) {
	for _, m := range ring.masters.Values() {
		m.lapsed.Store(true)
	}
}

func TestKMSCallsGrowWithTenantsOnly(t *testing.T) {
	be := newBackend(t)
	keys := watch(be)
	ring := openRing(t, be, Config{KMS: keys, CacheSize: 70, KMSRecheck: time.Hour})
	cost := func(tenant string, conversations int) int64 {
		before := keys.calls.Load()
		for i := range conversations {
			owner := subject.Conversation(tenant, strconv.Itoa(i))
			sealed := sealNote(t, ring, owner)
			require.NoError(t, ring.Rotate(t.Context(), owner))
			requireOpens(t, ring, owner, sealed)
			if i%10 == 9 {
				erase(t, ring, owner)
			}
		}
		return keys.calls.Load() - before
	}
	require.EqualValues(t, 3, cost("small", 1))
	require.EqualValues(t, 3, cost("acme", 500))
	require.LessOrEqual(t, len(ring.identities.Values()), 70)

	before := keys.calls.Load()
	require.NoError(t, rotateMaster(t.Context(), ring))
	require.EqualValues(t, 2, keys.calls.Load()-before)
}

func TestConcurrentFirstWritesShareOneKey(t *testing.T) {
	be := newBackend(t)
	keys := watch(be)
	rings := []*Custodian{openRing(t, be, Config{KMS: keys}), openRing(t, be, Config{KMS: keys})}
	sealed := make([][]byte, 16)
	var writers errgroup.Group
	for i := range sealed {
		writers.Go(func() (err error) {
			sealed[i], err = rings[i%2].Seal(t.Context(), nil, []byte("a note"), notes(general))
			return err
		})
	}
	require.NoError(t, writers.Wait())
	for i := range sealed {
		requireOpens(t, rings[1-i%2], general, sealed[i])
	}
	require.EqualValues(t, 2, keys.keys.Load(), "the store's and the tenant's")

	keys.down.Store(true)
	_, err := rings[0].Seal(t.Context(), nil, nil, notes(subject.Tenant("globex")))
	requireOnly(t, err, ErrKMSUnavailable)
	require.EqualValues(t, 2, keys.keys.Load(), "a failed creation left a key in the KMS")
}

func TestStalledKMSDoesNotOutlastAContext(t *testing.T) {
	be := newBackend(t)
	keys := watch(be)
	ring := openRing(t, be, Config{KMS: keys})
	sealed := sealNote(t, ring, general)
	lapse(ring)
	keys.stall = func() {
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		_, err := ring.Open(ended, nil, sealed, notes(general))
		requireOnly(t, err, ErrKMSUnavailable)
	}
	requireOpens(t, ring, general, sealed)
}
