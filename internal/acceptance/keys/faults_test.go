package keys

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/backend/embedded"
	"github.com/lethe/lethe/erasure"
	"github.com/lethe/lethe/internal/storetest"
	"github.com/lethe/lethe/retention"
)

// fuse numbers the writes to real storage and to a real KMS, and breaks one.
type fuse struct {
	mu    sync.Mutex
	left  int  // the write that brings this to 0 is hit
	crash bool // it and all later ones are lost; otherwise only its reply is
	blown bool
}

func (f *fuse) set(left int, crash bool) (hadBlown bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	hadBlown, f.left, f.crash, f.blown = f.blown, left, crash, false
	return hadBlown
}

func (f *fuse) write(counts bool, write func() error) error {
	f.mu.Lock()
	if counts {
		f.left--
	}
	hit := counts && f.left == 0
	f.blown = f.blown || hit
	dead := f.blown && f.crash
	f.mu.Unlock()
	if dead {
		return backend.ErrUnavailable
	}
	if err := write(); err != nil || !hit {
		return err
	}
	return backend.ErrOutcomeUnknown
}

func (f *fuse) RoundTrip(request *http.Request) (response *http.Response, err error) {
	err = f.write(request.Method != http.MethodGet, func() (err error) {
		response, err = http.DefaultTransport.RoundTrip(request) //nolint:bodyclose // closed below or by the caller
		return err
	})
	if err != nil && response != nil {
		_ = response.Body.Close()
		return nil, err
	}
	return response, err
}

type fusedTable struct {
	backend.Table
	fuse *fuse
}

func (t fusedTable) Swap(ctx context.Context, partition string, changes ...backend.Change) error {
	// Raising the guards of 64 partitions is one step 64 times, so a few stand for all.
	repetitive := strings.HasPrefix(partition, "keys/") && changes[0].Name == "v" && partition[len(partition)-1]%24 != 0
	return t.fuse.write(!repetitive, func() error { return t.Table.Swap(ctx, partition, changes...) })
}

type fusedSecrets struct {
	backend.SecretStore
	fuse *fuse
}

func (s fusedSecrets) Create(ctx context.Context, owner string, version uint32, secret []byte) error {
	return s.fuse.write(true, func() error { return s.SecretStore.Create(ctx, owner, version, secret) })
}

func (s fusedSecrets) Shred(ctx context.Context, owner string, version uint32) error {
	return s.fuse.write(true, func() error { return s.SecretStore.Shred(ctx, owner, version) })
}

func faultsLoseNoKey(t *testing.T, keep custody) {
	for _, c := range []struct {
		name          string
		crash, byHand bool
	}{
		{"crash, then maintenance", true, false},
		{"crash, then another rotation", true, true},
		{"lost reply", false, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			f, site := new(fuse), storetest.Embedded(t, embedded.WithFS(vfs.NewMem()))
			site.Config.DefaultRetention = 3650 * retention.Day
			keep(t, site, f)
			be := site.Backend()
			t.Cleanup(func() { require.NoError(t, be.Close()) })
			fused := *be
			fused.Keys, fused.Data, fused.Secrets = fusedTable{be.Keys, f}, fusedTable{be.Data, f}, fusedSecrets{be.Secrets, f}
			fused.Closers = nil
			restart := func(store *lethe.Store) *lethe.Store {
				require.NoError(t, store.Close())
				return site.OpenOn(&fused)
			}
			store := site.OpenOn(&fused)
			greet(t, store, "kept", "kept too")

			step := 0
			for blown := true; blown; {
				step++
				doomed := "doomed " + strconv.Itoa(step)
				greet(t, store, doomed)
				id, before := erase(t, store, conversation(doomed)), masterStatus(t, store)

				f.set(step, c.crash)
				err := store.MasterKeys.Rotate(t.Context(), tenant, by)
				if blown = f.set(0, false); !blown {
					require.NoError(t, err)
				}
				requireGreetings(t, store, "kept")
				store = restart(store)
				requireGreetings(t, store, "kept", "kept too")
				if masterStatus(t, store).Oldest == before.Oldest {
					requireState(t, store, id, erasure.Destroyed)
				}

				if c.byHand {
					require.NoError(t, store.MasterKeys.Rotate(t.Context(), tenant, by), "step %d", step)
				} else {
					site.Advance(store, retention.Day)
				}
				store = restart(store)
				requireState(t, store, id, erasure.Final)
				requireGreetings(t, store, "kept", "kept too")
				after := masterStatus(t, store)
				require.Greater(t, after.Oldest, before.Newest)
				require.Equal(t, after.Newest, after.Oldest)
				require.Zero(t, after.DestroyedAt)
			}
			require.Greater(t, step, 12)
			t.Logf("%d steps", step-1)
		})
	}
}
