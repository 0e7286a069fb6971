package redis

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/testserver"
)

// useEveryCall requires each method of the tier to work.
func useEveryCall(t *testing.T, tier *Tier, beforeEach func()) {
	t.Helper()
	ctx := t.Context()
	beforeEach()
	log := newLog(t, tier)
	beforeEach()
	result := appendOne(t, tier, newAppend(log, 0, 1))
	require.NoError(t, result.Err)
	require.Contains(t, []backend.Outcome{backend.Committed, backend.Duplicate}, result.Outcome)
	edit := nextEdit(t, tier, log)
	edit.Put = []backend.Entry{{Seq: 1, Data: []byte("new")}}
	beforeEach()
	require.NoError(t, tier.Edit(ctx, edit))
	beforeEach()
	require.Equal(t, edit.Put, readAll(t, tier, log).Entries)
	useAgendaAndBoard(t, tier, 1, beforeEach)
}

func useAgendaAndBoard(t *testing.T, tier *Tier, waiting int, beforeEach func()) {
	t.Helper()
	ctx, claim := t.Context(), newClaim(waiting+1)
	beforeEach()
	marks, err := tier.Claim(ctx, claim)
	require.NoError(t, err)
	require.Len(t, marks, waiting)
	beforeEach()
	require.NoError(t, tier.Finish(ctx, claim.Token, marks, []backend.Mark{{Queue: 9, Log: randomLog()}}))
	beforeEach()
	backlog, err := tier.Backlog(ctx, someQueue, someTime)
	require.NoError(t, err)
	require.Zero(t, backlog)

	beforeEach()
	start, err := tier.Since(ctx, backend.Position{})
	require.NoError(t, err)
	beforeEach()
	_, err = tier.Post(ctx, []byte("notice"))
	require.NoError(t, err)
	bulletin, err := tier.Since(ctx, start.Position)
	require.NoError(t, err)
	require.Contains(t, bulletin.Notices, []byte("notice"))
	beforeEach()
	held, err := tier.Lock(ctx, "job", 1, time.Hour)
	require.NoError(t, err)
	require.True(t, held)
}

func TestLostRepliesAreRetried(t *testing.T) {
	proxy := testserver.NewProxy(t, newServer(t).Addr)
	tier := open(t, connect(t, proxy.Addr))
	useEveryCall(t, tier, func() {})
	useEveryCall(t, tier, func() { proxy.DropNextReplies(1) })
	require.Equal(t, 10, proxy.Dropped())
}

// A second try meets whatever has happened since the first, which did run.
func TestLostReplyIsNeverReportedAsARefusal(t *testing.T) {
	server := newServer(t)
	proxy, admin := testserver.NewProxy(t, server.Addr), connect(t, server.Addr)
	other, err := Open(t.Context(), admin, Config{})
	require.NoError(t, err)
	closeGate := func(log backend.LogID) error {
		edit := nextEdit(t, other, log)
		edit.Gate = backend.GateFrozen
		return other.Edit(t.Context(), edit)
	}
	faults := map[string]func(backend.LogID) error{
		"edit":    closeGate,
		"outage":  func(backend.LogID) error { return errors.New("no route") },
		"restart": func(backend.LogID) error { return server.Restart() },
		"full":    func(backend.LogID) error { return admin.ConfigSet(t.Context(), "maxmemory", "1").Err() },
	}
	writes := map[string]func(*Tier, backend.LogID) error{
		"append": func(tier *Tier, log backend.LogID) error { return appendOne(t, tier, newAppend(log, 0, 1)).Err },
		"put": func(tier *Tier, log backend.LogID) error {
			edit := nextEdit(t, other, log)
			edit.Head, edit.Put = 1, []backend.Entry{{Seq: 1, Data: []byte("x")}}
			return tier.Edit(t.Context(), edit)
		},
	}
	for faultName, fault := range faults {
		for writeName, write := range writes {
			t.Run(writeName+" then "+faultName, func(t *testing.T) {
				log := newLog(t, other)
				var armed atomic.Bool
				tier, err := Open(t.Context(), closing(t, goredis.NewClient(&goredis.Options{
					ReadTimeout: patience, DialTimeout: patience, DialerRetries: 1,
					Dialer: func(ctx context.Context, network, _ string) (net.Conn, error) {
						if armed.Load() {
							if err := fault(log); err != nil {
								return nil, err
							}
						}
						return new(net.Dialer).DialContext(ctx, network, proxy.Addr)
					},
				})), Config{})
				require.NoError(t, err)
				require.NoError(t, write(tier, newLog(t, other)), "loads the script")

				armed.Store(true)
				proxy.DropNextReplies(1)
				requireUnknown(t, write(tier, log))
				armed.Store(false)
				require.NoError(t, admin.ConfigSet(t.Context(), "maxmemory", "0").Err())
				require.Len(t, readAll(t, other, log).Entries, 1)
			})
		}
	}
}

func TestUnreachableServerRefuses(t *testing.T) {
	server := newServer(t)
	tier := open(t, connect(t, server.Addr))
	log := newLog(t, tier)
	require.NoError(t, server.Kill())
	_, err := tier.Read(t.Context(), backend.Read{Log: log})
	requireRefused(t, err)
	requireRefused(t, appendOne(t, tier, newAppend(log, 0, 1)).Err)
}

func TestClosedTierRefuses(t *testing.T) {
	tier := open(t, connect(t, newServer(t).Addr))
	log := newLog(t, tier)
	require.NoError(t, tier.Close())
	_, err := tier.Read(t.Context(), backend.Read{Log: log})
	require.ErrorIs(t, err, backend.ErrClosed)
	require.ErrorIs(t, appendOne(t, tier, newAppend(log, 0, 1)).Err, backend.ErrClosed)
}

func TestCallsEndWithTheirContext(t *testing.T) {
	server := newServer(t)
	admin := connect(t, server.Addr)
	tier := open(t, closing(t, goredis.NewClient(&goredis.Options{Addr: server.Addr, ReadTimeout: -1})))
	log := commitToNewLogs(t, tier, 1)[0]
	require.NoError(t, admin.Do(t.Context(), "client", "pause", time.Hour.Milliseconds(), "write").Err())

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	done := make(chan backend.AppendResult, 1)
	go func() { done <- tier.Append(ctx, []backend.Append{newAppend(log, 1, 1)})[0] }()
	require.Eventually(t, func() bool {
		return admin.InfoMap(t.Context(), "clients").Item("Clients", "blocked_clients") == "1"
	}, patience, time.Millisecond)
	cancel()
	err := (<-done).Err
	requireUnknown(t, err)
	require.ErrorIs(t, err, context.Canceled)
	requireRefused(t, tier.Append(ctx, []backend.Append{newAppend(log, 1, 1)})[0].Err)
}

func TestFullServer(t *testing.T) {
	onRedisAndValkey(t, func(t *testing.T, config testserver.RedisConfig) {
		server := testserver.NewRedis(t, config)
		client := connect(t, server.Addr)
		tier := open(t, client)
		log := commitToNewLogs(t, tier, 1)[0]
		require.NoError(t, server.Restart())
		require.Eventually(t, func() bool {
			return client.ConfigSet(t.Context(), "maxmemory", "1").Err() == nil
		}, patience, time.Millisecond)

		require.True(t, readAll(t, tier, log).State.Doubted)
		edit := nextEdit(t, tier, log)
		edit.Put = []backend.Entry{{Seq: 1, Data: []byte("x")}}
		for _, err := range []error{tier.Edit(t.Context(), edit), appendOne(t, tier, newAppend(log, 1, 1)).Err} {
			requireRefused(t, err)
			require.ErrorIs(t, err, backend.ErrFull)
		}
		edit.Put, edit.Remove = nil, []backend.SeqRange{allSeqs}
		edit.Marks = []backend.Mark{{Queue: someQueue, Log: log, Tag: 1}}
		require.NoError(t, tier.Edit(t.Context(), edit))
		require.Empty(t, readAll(t, tier, log).Entries)
		useAgendaAndBoard(t, tier, 2, func() {})
		_, err := Open(t.Context(), client, Config{})
		require.NoError(t, err)
	})
}

func TestDamagedLogFailsAlone(t *testing.T) {
	client := connect(t, newServer(t).Addr)
	tier := open(t, client)
	before, damaged, after := newLog(t, tier), newLog(t, tier), newLog(t, tier)
	require.NoError(t, client.Set(t.Context(), tier.shardOf(damaged).entries(damaged), "text", 0).Err())

	results := tier.Append(t.Context(), []backend.Append{newAppend(before, 0, 1), newAppend(damaged, 0, 1), newAppend(after, 0, 1)})
	require.ErrorIs(t, results[1].Err, backend.ErrCorrupt)
	commit(t, tier, newAppend(before, 1, 1), newAppend(after, 1, 1))
}
