package embedded_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/backend/embedded"
)

// contents is all that the story changes.
type contents struct {
	keys, data string
	head       uint64
	entries    int
	marks      int
	secret     string
}

// step is one write of the story and its effect. Without a write it is a restart.
type step struct {
	write  func(context.Context, *backend.Backend) error
	effect func(*contents)
}

const storySecret = "the master key of the story"

// storyBody is large enough that the story rotates logs and flushes.
func storyBody(seq uint64) []byte { return bytes.Repeat([]byte{byte(seq)}, 70_000) }

func appendStep(seq uint64) step {
	return step{
		func(ctx context.Context, s *backend.Backend) error {
			return appendOne(ctx, s, message(seq, storyBody(seq))).Err
		},
		func(c *contents) { c.head, c.entries, c.marks = seq, c.entries+1, c.marks+1 },
	}
}

var story = []step{
	{},
	{
		func(ctx context.Context, s *backend.Backend) error {
			return s.Secrets.Create(ctx, "a", 1, []byte(storySecret))
		},
		func(c *contents) { c.secret = storySecret },
	},
	{
		func(ctx context.Context, s *backend.Backend) error {
			return s.Keys.Swap(ctx, rowKey.Partition, backend.Change{Name: rowKey.Name, New: []byte("key")})
		},
		func(c *contents) { c.keys = "key" },
	},
	appendStep(1), appendStep(2), appendStep(3), appendStep(4), appendStep(5),
	{
		func(ctx context.Context, s *backend.Backend) error { return putRow(ctx, s.Data, "row") },
		func(c *contents) { c.data = "row" },
	},
	{},
	{
		func(ctx context.Context, s *backend.Backend) error {
			marks, err := s.Hot.Claim(ctx, backend.Claim{Limit: 3, Token: 1, Lease: time.Hour})
			if err != nil {
				return err
			}
			return s.Hot.Finish(ctx, 1, marks, []backend.Mark{{Tag: 99}})
		},
		func(c *contents) { c.marks -= 2 },
	},
	{
		func(ctx context.Context, s *backend.Backend) error {
			return s.Hot.Edit(ctx, backend.Edit{
				Log: logNumber(1), Version: 1, Remove: []backend.SeqRange{everySeq}, Marks: []backend.Mark{{Log: logNumber(1), Tag: 98}},
			})
		},
		func(c *contents) { c.entries, c.marks = 0, c.marks+1 },
	},
	appendStep(6),
	{
		func(ctx context.Context, s *backend.Backend) error { return s.Secrets.Shred(ctx, "a", 1) },
		func(c *contents) { c.secret = "" },
	},
}

func contentsAfter(steps int) (c contents) {
	for _, s := range story[:min(steps, len(story))] {
		if s.effect != nil {
			s.effect(&c)
		}
	}
	return c
}

// tell runs the story up to its first error, counting the steps that succeed.
// The store that it returns may be nil.
func tell(ctx context.Context, fs vfs.FS, done *atomic.Int64) (store *backend.Backend, err error) {
	for _, s := range story {
		if s.write != nil {
			err = s.write(ctx, store)
		} else if err = closeIfOpen(store); err == nil {
			store, err = embedded.Open(memData, memKeys, embedded.WithFS(fs))
		}
		if err != nil {
			return store, err
		}
		done.Add(1)
	}
	return store, store.Close()
}

func closeIfOpen(store *backend.Backend) error {
	if store == nil {
		return nil
	}
	return store.Close()
}

// requireRecovery opens what a fault left, and expects the story's contents
// after some number of steps from least to most.
func requireRecovery(t *testing.T, fs vfs.FS, least, most int, fault string) {
	t.Helper()
	store, err := embedded.Open(memData, memKeys, embedded.WithFS(fs))
	require.NoError(t, err, fault)
	defer func() { require.NoError(t, store.Close(), fault) }()

	log := readAll(t, store, logNumber(1))
	for _, entry := range log.Entries {
		require.True(t, bytes.Equal(storyBody(entry.Seq), entry.Data), fault)
	}
	backlog, err := store.Hot.Backlog(t.Context(), 0, 0)
	require.NoError(t, err, fault)
	secret, err := store.Secrets.Read(t.Context(), "a", 1)
	require.NoError(t, err, fault)
	if secret == nil {
		files, _ := fs.List(memKeys + "/secrets/a") // there may be no such directory
		require.Empty(t, files, fault)
	}

	var allowed []contents
	for steps := least; steps <= most; steps++ {
		allowed = append(allowed, contentsAfter(steps))
	}
	head := log.State.Head
	found := contents{getRow(t, store.Keys), getRow(t, store.Data), head, len(log.Entries), backlog.Marks, string(secret)}
	require.Contains(t, allowed, found, fault)

	if head > 0 {
		require.Equal(t, []uint64{head}, appendOne(t.Context(), store, message(head, []byte("again"))).Seen, fault)
	}
	require.Equal(t, backend.Committed, appendOne(t.Context(), store, message(head+1, []byte("next"))).Outcome, fault)
}

func TestPowerLossAtEveryWrite(t *testing.T) {
	type crash struct {
		disk        *vfs.MemFS
		least, most int
		fault       string
	}
	var (
		mem     = vfs.NewCrashableMem()
		random  = rand.New(rand.NewPCG(1, 2))
		crashes = make(chan crash)
		done    atomic.Int64
		one     sync.Mutex
		err     error
	)
	fs := inject(mem, func(op errorfs.Op) error {
		one.Lock()
		defer one.Unlock()
		for _, percent := range []int{0, 30, 70, 100} {
			if isWrite(op) {
				least := int(done.Load())
				disk := mem.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: percent, RNG: random})
				crashes <- crash{disk, least, int(done.Load()) + 1, fmt.Sprintf("%d%% of unsynced data kept before %+v", percent, op)}
			}
		}
		return nil
	})
	go func() {
		defer close(crashes)
		_, err = tell(t.Context(), fs, &done)
	}()
	defer func() {
		for open := true; open; { // lets the story end after a failure
			_, open = <-crashes
		}
	}()

	count := 0
	for c := range crashes {
		requireRecovery(t, c.disk, c.least, c.most, c.fault)
		count++
	}
	require.NoError(t, err)
	require.Greater(t, count, 300)
	t.Logf("recovered from %d crashes", count)
	requireRecovery(t, mem.CrashClone(vfs.CrashCloneCfg{}), len(story), len(story), "after the end")
}

func TestErrorAtEveryOperation(t *testing.T) {
	for _, fault := range []struct {
		name    string
		err     error
		writes  bool
		lasting bool
	}{
		{"DiskStaysFull", syscall.ENOSPC, true, true},
		{"OneWriteFindsDiskFull", syscall.ENOSPC, true, false},
		{"OneReadFails", syscall.EIO, false, false},
	} {
		t.Run(fault.name, func(t *testing.T) {
			for k := int64(1); ; k++ {
				var count, done atomic.Int64
				mem := vfs.NewCrashableMem()
				store, err := tell(t.Context(), inject(mem, func(op errorfs.Op) error {
					if isWrite(op) == fault.writes {
						if n := count.Add(1); n == k || n > k && fault.lasting {
							return fault.err
						}
					}
					return nil
				}), &done)
				_ = closeIfOpen(store) // it may meet the fault too
				if count.Load() < k {
					require.NoError(t, err)
					require.Greater(t, k, int64(40))
					return
				}

				where := fmt.Sprintf("operation %d: %v", k, err)
				least, most := int(done.Load()), int(done.Load())
				unknown := errors.Is(err, backend.ErrOutcomeUnknown)
				if unknown {
					most++
				}
				if err != nil {
					require.NotEqual(t, unknown, errors.Is(err, backend.ErrUnavailable), where)
					require.Equal(t, fault.writes, errors.Is(err, backend.ErrFull), where)
				}
				requireRecovery(t, mem.CrashClone(vfs.CrashCloneCfg{}), least, most, where+", then power loss")
				requireRecovery(t, mem, least, most, where)
			}
		})
	}
}
