package scylla_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/gocql/gocql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/testcluster"
	"github.com/lethe/lethe/internal/testserver"
)

func requireOnly(t *testing.T, err, want error) {
	t.Helper()
	for _, class := range []error{backend.ErrConflict, backend.ErrUnavailable, backend.ErrOutcomeUnknown} {
		require.Equal(t, errors.Is(want, class), errors.Is(err, class), "%v", err)
	}
}

func TestOutage(t *testing.T) {
	s, log := newStore(t), newLog()
	session, proxy := testcluster.ProxiedSession(t, s.server.Addr)
	tier := testcluster.Tier(t, session, s.config)
	create := backend.Change{Name: "r", New: one}

	proxy.Down()
	require.Eventually(t, func() bool {
		_, err := tier.Fetch(t.Context(), log, firstBucket)
		return assert.ErrorIs(t, err, backend.ErrUnavailable) && errors.Is(err, gocql.ErrNoConnections)
	}, patience, pollEvery)
	requireOnly(t, tier.Keys().Swap(t.Context(), "p", create), backend.ErrUnavailable)
	requireOnly(t, tier.Data().Put(t.Context(), row("p", "r", one), row("q", "r", one)), backend.ErrUnavailable)
	requireOnly(t, tier.Write(t.Context(), log, []backend.ColdRow{{Seq: 1, Data: one}}), backend.ErrUnavailable)

	require.NoError(t, proxy.Up())
	testcluster.AwaitSession(t, session)
	require.NoError(t, tier.Keys().Swap(t.Context(), "p", create))
	require.Empty(t, fetch(t, tier, log))
}

// The session's own retries would turn a lost reply into a conflict.
func TestLostReplyIsNeverAConflict(t *testing.T) {
	s := newStore(t)
	proxy := testserver.NewProxy(t, s.server.Addr)
	config := testcluster.ClusterConfig(s.server.Addr)
	config.Dialer = testcluster.Via(proxy)
	config.RetryPolicy, config.DefaultIdempotence = retrySameHost{}, true
	config.Consistency, config.PageSize = gocql.Three, 1
	session, err := config.CreateSession()
	require.NoError(t, err)
	t.Cleanup(session.Close)
	table := testcluster.Tier(t, session, s.config).Keys()

	appliedUnheard := 0
	for i := 0; appliedUnheard < 6; i++ {
		require.Less(t, i, 1000, "no reply to a swap was lost")
		testcluster.AwaitSession(t, session)
		partition := strconv.Itoa(i)
		changes := []backend.Change{{Name: "a", New: one}, {Name: "b", New: two}}[:1+i/2%2]
		proxy.DropNextReplies(i % 2)
		err := table.Swap(t.Context(), partition, changes...)
		applied := get(t, s.Keys(), partition, "a") != nil
		switch {
		case err == nil:
			require.True(t, applied)
		case applied:
			appliedUnheard++
			requireOnly(t, err, backend.ErrOutcomeUnknown)
		default:
			require.NotErrorIs(t, err, backend.ErrConflict)
		}
	}
}

type retrySameHost struct{}

func (retrySameHost) Attempt(query gocql.RetryableQuery) bool { return query.Attempts() < 5 }
func (retrySameHost) GetRetryType(error) gocql.RetryType      { return gocql.Retry }

func TestEndedContextAndClose(t *testing.T) {
	s := newStore(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	err := s.Keys().Swap(ctx, "p", backend.Change{Name: "r", New: one})
	requireOnly(t, err, backend.ErrUnavailable)
	require.ErrorIs(t, err, context.Canceled)

	require.NoError(t, s.Close())
	require.ErrorIs(t, s.Drop(t.Context(), newLog(), 0), backend.ErrClosed)
	require.Nil(t, get(t, testcluster.Tier(t, s.session, s.config).Keys(), "p", "r"), "the session stays open")
}

func TestSwapsOnThreeNodes(t *testing.T) {
	cluster := testserver.NewCassandraCluster(t)
	session := testcluster.Session(t, cluster.Addrs()...)
	config, err := testcluster.CreateKeyspaces(t.Context(), session, 3)
	require.NoError(t, err)
	table := testcluster.Tier(t, session, config).Keys()
	require.NoError(t, table.Swap(t.Context(), "p", backend.Change{Name: "r", New: []byte("start;")}))

	// Each swap appends its own mark, so the row shows which of them applied.
	var outcomes sync.Map
	var writers sync.WaitGroup
	for writer := range 4 {
		table := testcluster.Tier(t, session, config).Keys()
		writers.Go(func() {
			for i := range 25 {
				old, err := table.Get(t.Context(), backend.Key{Partition: "p", Name: "r"})
				if !assert.NoError(t, err) {
					return
				}
				mark := fmt.Sprintf("<%d.%d>", writer, i)
				outcomes.Store(mark, table.Swap(t.Context(), "p", backend.Change{Name: "r", Old: old[0], New: []byte(string(old[0]) + mark)}))
			}
		})
	}
	writers.Wait()
	marks := string(get(t, table, "p", "r"))
	require.NotEqual(t, "start;", marks)
	for mark, outcome := range outcomes.Range {
		if err, _ := outcome.(error); !errors.Is(err, backend.ErrOutcomeUnknown) {
			require.Equal(t, err == nil, strings.Contains(marks, mark.(string)), "%s: %v", mark, err)
		}
	}

	require.NoError(t, cluster.Stop(2))
	require.Eventually(t, func() bool {
		return table.Swap(t.Context(), "two nodes", backend.Change{Name: "r"}) == nil
	}, patience, pollEvery)
	require.NoError(t, cluster.Stop(1))
	require.Eventually(t, func() bool {
		err := table.Swap(t.Context(), "one node", backend.Change{Name: "r", New: one})
		return assert.Error(t, err) && errors.Is(err, backend.ErrUnavailable)
	}, patience, pollEvery)
}
