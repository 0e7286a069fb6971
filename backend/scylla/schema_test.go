package scylla_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/backend/scylla"
)

func TestSchemaStatements(t *testing.T) {
	statements, err := scylla.Schema(scylla.Config{Replication: map[string]int{"west": 2, "o'hare": 3}, DisableTablets: true})
	require.NoError(t, err)
	require.Contains(t, statements, `CREATE KEYSPACE IF NOT EXISTS "lethe_keys" WITH replication = `+
		`{'class': 'NetworkTopologyStrategy', 'o''hare': 3, 'west': 2} AND durable_writes = true AND tablets = {'enabled': false}`)

	statements, err = scylla.Schema(scylla.Config{})
	require.NoError(t, err)
	require.NotContains(t, strings.Join(statements, ";"), "KEYSPACE")
}

func TestBadConfigIsRefused(t *testing.T) {
	for _, config := range []scylla.Config{
		{Keyspace: `a"b`}, {Keyspace: "Upper"}, {Keyspace: strings.Repeat("k", 44)}, {KeysKeyspace: "lethe"},
		{Keyspace: "system_auth"}, {Replication: map[string]int{"west": 0}},
	} {
		_, err := scylla.Schema(config)
		require.Error(t, err, "%+v", config)
	}
	_, err := scylla.Open(t.Context(), nil, scylla.Config{})
	require.ErrorContains(t, err, "nil")
}

func TestOpenChecksTheSchema(t *testing.T) {
	s := newStore(t)
	data, keys := s.config.Keyspace, s.config.KeysKeyspace
	requireRefused := func(config scylla.Config, want error, naming string) {
		t.Helper()
		_, err := scylla.Open(t.Context(), s.session, config)
		require.ErrorIs(t, err, want)
		require.ErrorContains(t, err, naming)
	}
	requireRefused(scylla.Config{Keyspace: "never_created"}, backend.ErrUnsafe, "ApplySchema")
	requireRefused(scylla.Config{Keyspace: keys, KeysKeyspace: data}, backend.ErrUnsafe, keys+".records is missing")

	for _, table := range []string{data + ".records", data + ".data", keys + ".keys"} {
		s.exec(t, "ALTER TABLE "+table+" WITH default_time_to_live = 86400")
		requireRefused(s.config, backend.ErrUnsafe, table+" must have default_time_to_live = 0")
		s.exec(t, "ALTER TABLE "+table+" WITH default_time_to_live = 0")
	}

	s.exec(t, "ALTER KEYSPACE "+keys+" WITH durable_writes = false")
	requireRefused(s.config, backend.ErrUnsafe, "durable_writes")
	s.exec(t, "ALTER KEYSPACE "+keys+" WITH durable_writes = true")

	s.exec(t, "DROP TABLE "+data+".data")
	s.exec(t, "CREATE TABLE "+data+".data (part blob, name blob, value blob, PRIMARY KEY (part, name)) WITH CLUSTERING ORDER BY (name DESC)")
	requireRefused(s.config, backend.ErrUnsafe, data+".data has other columns")

	s.exec(t, "UPDATE "+keys+".lethe_schema USING TIMESTAMP 2 SET version = 2 WHERE id = 0")
	require.ErrorIs(t, scylla.ApplySchema(t.Context(), s.session, s.config), backend.ErrNewerFormat)
	requireRefused(s.config, backend.ErrNewerFormat, keys)
}

func TestApplySchemaAgainKeepsDataAndFinishesTheJob(t *testing.T) {
	s := newStore(t)
	require.NoError(t, s.Keys().Swap(t.Context(), "p", backend.Change{Name: "r", New: one}))
	s.exec(t, "DROP TABLE "+s.config.Keyspace+".records")
	require.NoError(t, scylla.ApplySchema(t.Context(), s.session, s.config))
	require.Equal(t, one, get(t, s.Keys(), "p", "r"))
	require.Empty(t, fetch(t, s, newLog()))
}
