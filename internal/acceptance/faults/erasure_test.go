package faults

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/erasure"
	"github.com/lethe/lethe/internal/storetest"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/node"
	"github.com/lethe/lethe/subject"
)

var roomSubject = subject.Conversation(tenant, room)

// uses returns each way in which a node uses the room's key.
func uses(t *testing.T, store *lethe.Store) map[string]func() error {
	ctx, binding := t.Context(), keyring.Binding{Owner: roomSubject, Purpose: "drafts"}
	sealed, err := store.Keys.Seal(ctx, nil, []byte("a draft"), binding)
	require.NoError(t, err)
	return map[string]func() error{
		"append":  func() error { _, err := store.Messages.Append(ctx, draft(room, "hello")); return err },
		"history": func() error { _, err := store.Messages.History(ctx, latest(room)); return err },
		"seal":    func() error { _, err := store.Keys.Seal(ctx, nil, []byte("more"), binding); return err },
		"open":    func() error { _, err := store.Keys.Open(ctx, nil, sealed, binding); return err },
	}
}

func TestErasureReachesEveryNode(t *testing.T) {
	for name, target := range map[string]subject.Subject{"conversation": roomSubject, "tenant": subject.Tenant(tenant)} {
		t.Run(name, func(t *testing.T) {
			site, ctx := storetest.Tiered(t), t.Context()
			live(site)
			site.Config.ManualMaintenance = true
			eraser := site.Open()

			// The busy node's archiver stops in its second write, until after the erasure.
			be, resume := site.Backend(), make(chan struct{})
			var writes atomic.Int64
			be.Cold = hookedCold{ColdLog: be.Cold, write: func(rows []backend.ColdRow) ([]backend.ColdRow, error) {
				if writes.Add(1) > 1 {
					select {
					case <-resume:
					case <-ctx.Done():
					}
				}
				return rows, nil
			}}
			live(site)
			busy := site.OpenOn(be)
			calls := uses(t, busy)
			if target != roomSubject {
				var rooms atomic.Int64
				calls["append to a new conversation"] = func() error {
					time.Sleep(20 * time.Millisecond)
					_, err := busy.Messages.Append(ctx, draft(fmt.Sprint("new ", rooms.Add(1)), "hello"))
					return err
				}
			}

			var erased atomic.Bool
			stop, cancel := context.WithCancel(ctx)
			var warm, users sync.WaitGroup
			defer func() { cancel(); users.Wait() }()
			for name, call := range calls {
				warm.Add(1)
				users.Go(func() {
					assert.NoError(t, call(), name)
					warm.Done()
					for refusals := 0; refusals < 20 && node.Sleep(stop, time.Millisecond) == nil; {
						tooLate := erased.Load()
						if err := call(); tooLate {
							assert.ErrorIs(t, err, lethe.ErrErased, name)
							refusals++
						} else if err != nil {
							assert.True(t, errors.Is(err, lethe.ErrErased) || lethe.Retryable(err), "%s: %v", name, err)
						}
					}
				})
			}
			warm.Wait()
			await(t, "the archiver", func() bool { return writes.Load() > 1 })
			require.NotEmpty(t, hotLogs(t, site))

			receipt, err := eraser.Deleter.Erase(ctx, target, storetest.By)
			erased.Store(true)
			require.NoError(t, err)
			require.Contains(t, []erasure.State{erasure.Destroyed, erasure.Final}, receipt.State)
			users.Wait()
			close(resume)
			require.NoError(t, busy.Maintain(ctx))
			requireNoRecords(t, site)

			require.NoError(t, site.Redis.Wipe())
			for name, call := range calls {
				await(t, name, func() bool { err = call(); return !lethe.Retryable(err) })
				require.ErrorIs(t, err, lethe.ErrErased, name)
			}
			_, err = site.Open().Messages.Append(ctx, draft(room, "hello"))
			require.ErrorIs(t, err, lethe.ErrErased)
			requireNoRecords(t, site)
		})
	}
}

// requireNoRecords looks at the servers themselves.
func requireNoRecords(t *testing.T, site *storetest.Site) {
	t.Helper()
	require.Empty(t, hotLogs(t, site), "hot records")
	session := directSession(t)
	var rows int
	require.NoError(t, session.Query("SELECT COUNT(*) FROM "+site.Keyspaces.Keyspace+".records").Scan(&rows))
	require.Zero(t, rows, "cold records")
	data := site.Backend().Data
	partitions := session.Query("SELECT DISTINCT part FROM " + site.Keyspaces.Keyspace + ".data").Iter()
	for part := []byte(nil); partitions.Scan(&part); {
		if kind, _, _ := strings.Cut(string(part), "/"); kind == "participants" || kind == "joined" || kind == "conversations" {
			left, err := data.Scan(t.Context(), backend.Span{Partition: string(part), Limit: 1})
			require.NoError(t, err)
			require.Empty(t, left, "index rows")
		}
	}
	require.NoError(t, partitions.Close())
}

func TestNodeThatCannotRenewFailsClosed(t *testing.T) {
	site := storetest.Tiered(t)
	eraser, be := site.Open(), site.Backend()
	// Only renewals are cut off, so that nothing but the lease can stop the node.
	board, proxy := proxiedHot(t, site)
	be.Board = board
	calls := uses(t, site.OpenOn(be))
	requireAll := func(want error) {
		t.Helper()
		for name, call := range calls {
			require.ErrorIs(t, call(), want, name)
		}
	}
	requireAll(nil)

	proxy.Down()
	time.Sleep(site.Config.Lease)
	requireAll(lethe.ErrUnavailable)
	require.NoError(t, proxy.Up())
	insist(t, calls["open"])
	requireAll(nil)

	proxy.Down()
	_, err := eraser.Deleter.Erase(t.Context(), subject.Tenant(tenant), storetest.By)
	require.NoError(t, err)
	requireAll(lethe.ErrUnavailable)
	require.NoError(t, proxy.Up())
	await(t, "a renewal", func() bool { return !lethe.Retryable(calls["open"]()) })
	requireAll(lethe.ErrErased)
}
