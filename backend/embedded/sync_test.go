package embedded_test

import (
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/backend/embedded"
)

// slowDisk holds up one sync of the data's write-ahead log.
type slowDisk struct {
	store   *backend.Backend
	syncs   atomic.Int64
	reached chan struct{}
	result  chan error
}

func newSlowDisk(t *testing.T) *slowDisk {
	d := &slowDisk{reached: make(chan struct{}), result: make(chan error)}
	var armed atomic.Bool
	d.store = openOn(t, inject(vfs.NewMem(), func(op errorfs.Op) error {
		isSync := op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData
		if armed.Load() && isSync && strings.HasPrefix(op.Path, memData) && strings.HasSuffix(op.Path, ".log") && d.syncs.Add(1) == 1 {
			close(d.reached)
			return <-d.result
		}
		return nil
	}))
	armed.Store(true)
	t.Cleanup(func() { close(d.result) })
	return d
}

func (d *slowDisk) awaitApplied(t *testing.T, commits uint64) {
	<-d.reached
	require.Eventually(t, func() bool { return embedded.AppliedCommits(d.store.Data) == commits }, time.Minute, time.Millisecond)
}

func TestNothingReliesOnAnUnsyncedWrite(t *testing.T) {
	disk, ctx := newSlowDisk(t), t.Context()
	store, sent := disk.store, message(1, []byte("m"))
	create := backend.Change{Name: rowKey.Name, New: []byte("v")}
	edit := backend.Edit{Log: logNumber(2), Version: 1}

	var calls sync.WaitGroup
	expect := func(want error, call func() error) {
		calls.Go(func() {
			err := call()
			assert.ErrorIs(t, err, want)
			assert.ErrorIs(t, err, backend.ErrFull)
		})
	}
	writes := []func() error{
		func() error { return appendOne(ctx, store, sent).Err },
		func() error { return store.Data.Swap(ctx, rowKey.Partition, create) },
		func() error { return store.Hot.Edit(ctx, edit) },
	}
	for _, write := range writes {
		expect(backend.ErrOutcomeUnknown, write)
	}
	disk.awaitApplied(t, 3)

	require.Zero(t, readAll(t, store, sent.Log))
	require.Zero(t, readAll(t, store, edit.Log))
	require.Empty(t, getRow(t, store.Data))

	// These would be a duplicate, a conflict, a repeat, a passed check and a mark.
	for _, write := range writes {
		expect(backend.ErrUnavailable, write)
	}
	expect(backend.ErrUnavailable, func() error {
		return store.Data.Swap(ctx, rowKey.Partition, backend.Change{Name: rowKey.Name, Old: create.New, New: create.New})
	})
	expect(backend.ErrUnavailable, func() error {
		_, err := store.Hot.Claim(ctx, backend.Claim{Limit: 1, Token: 1, Lease: time.Hour})
		return err
	})
	time.Sleep(50 * time.Millisecond) // a chance to answer too early
	disk.result <- syscall.ENOSPC
	calls.Wait()

	_, err := store.Data.Get(ctx, rowKey)
	require.ErrorIs(t, err, backend.ErrUnavailable)
	require.NotErrorIs(t, err, backend.ErrOutcomeUnknown)
}

func TestWritersShareSyncs(t *testing.T) {
	const writers = 64
	disk := newSlowDisk(t)
	var calls sync.WaitGroup
	for writer := range writers {
		calls.Go(func() {
			assert.NoError(t, disk.store.Data.Swap(t.Context(), "p", backend.Change{Name: string(rune(writer)), New: []byte("v")}))
		})
	}
	disk.awaitApplied(t, writers)
	disk.result <- nil
	calls.Wait()
	require.LessOrEqual(t, disk.syncs.Load(), int64(2))
}

func TestFailingBackgroundWorkStopsWritesWithoutAHang(t *testing.T) {
	for name, kind := range map[string]errorfs.OpKind{"flush": errorfs.OpFileWrite, "compaction": errorfs.OpFileReadAt} {
		t.Run(name, func(t *testing.T) {
			mem := vfs.NewMem()
			store := openOn(t, inject(mem, func(op errorfs.Op) error {
				if op.Kind == kind && strings.HasSuffix(op.Path, ".sst") {
					return syscall.EIO
				}
				return nil
			}))
			var acknowledged uint64
			var err error
			for body := make([]byte, 50_000); err == nil; {
				require.Less(t, acknowledged, uint64(20_000), "writes go on")
				if err = appendOne(t.Context(), store, message(acknowledged+1, body)).Err; err == nil {
					acknowledged++
				}
			}
			require.ErrorIs(t, err, syscall.EIO)
			require.Eventually(t, func() bool { return putRow(t.Context(), store.Data, "v") != nil }, time.Minute, time.Millisecond)
			require.NoError(t, store.Close())
			require.GreaterOrEqual(t, readAll(t, openOn(t, mem), logNumber(1)).State.Head, acknowledged)
		})
	}
}
