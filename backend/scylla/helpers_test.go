package scylla_test

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/gocql/gocql"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/backend/scylla"
	"github.com/lethe/lethe/internal/testcluster"
	"github.com/lethe/lethe/internal/testserver"
)

// store is a tier in fresh keyspaces on the shared node.
type store struct {
	*scylla.Tier
	server  *testserver.CQL
	session *gocql.Session
	config  scylla.Config
}

func newStore(tb testing.TB) store {
	tb.Helper()
	server := testserver.SharedCQL(tb)
	session := testcluster.Session(tb, server.Addr)
	config := testcluster.Keyspaces(tb, session, 1)
	return store{testcluster.Tier(tb, session, config), server, session, config}
}

func (s store) exec(t *testing.T, cql string, args ...any) {
	t.Helper()
	require.NoError(t, s.session.Query(cql, args...).Exec())
}

func newLog() (log backend.LogID) {
	_, _ = rand.Read(log.Tenant[:])
	_, _ = rand.Read(log.Conversation[:])
	return log
}

const patience, pollEvery = time.Minute, 50 * time.Millisecond

var firstBucket = backend.SeqRange{First: 0, Last: backend.BucketSeqs - 1}

func fetch(t *testing.T, cold backend.ColdLog, log backend.LogID) []backend.ColdRow {
	t.Helper()
	rows, err := cold.Fetch(t.Context(), log, firstBucket)
	require.NoError(t, err)
	return rows
}

func get(t *testing.T, table backend.Table, partition, name string) []byte {
	t.Helper()
	values, err := table.Get(t.Context(), backend.Key{Partition: partition, Name: name})
	require.NoError(t, err)
	return values[0]
}

func row(partition, name string, value []byte) backend.Row {
	return backend.Row{Key: backend.Key{Partition: partition, Name: name}, Value: value}
}
