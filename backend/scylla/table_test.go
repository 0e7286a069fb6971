package scylla_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/testcluster"
)

var one, two = []byte("one"), []byte("two")

func TestDeletedRowIsAbsentToSwap(t *testing.T) {
	table := newStore(t).Keys()
	for _, names := range [][]string{{"alone"}, {"first", "second"}} {
		swap := func(old, next []byte) error {
			var changes []backend.Change
			for _, name := range names {
				changes = append(changes, backend.Change{Name: name, Old: old, New: next})
			}
			return table.Swap(t.Context(), "p", changes...)
		}
		for range 2 {
			require.ErrorIs(t, swap(one, two), backend.ErrConflict)
			require.NoError(t, swap(nil, one))
			require.ErrorIs(t, swap(nil, two), backend.ErrConflict)
			require.Equal(t, one, get(t, table, "p", names[0]))
			require.NoError(t, swap(one, nil))
			require.NoError(t, swap(nil, nil))
			require.Nil(t, get(t, table, "p", names[0]))
		}
	}
}

func TestLaterPutWins(t *testing.T) {
	table := newStore(t).Data()
	require.NoError(t, table.Put(t.Context(), row("p", "r", two), row("p", "r", nil), row("p", "r", one)))
	require.Equal(t, one, get(t, table, "p", "r"))
}

// Cassandra refuses a read that meets more than 100,000 tombstones.
func TestScanCrossesManyDeletedRows(t *testing.T) {
	s := newStore(t)
	deleteMany := func(table backend.Table, partition string) {
		rows := []backend.Row{row(partition, "a", one), row(partition, "z", two)}
		for i := range 101_000 {
			rows = append(rows, row(partition, fmt.Sprintf("m%06d", i), nil))
		}
		require.NoError(t, table.Put(t.Context(), rows...))
	}
	scanAcross := func(table backend.Table, partition string) {
		rows, err := table.Scan(t.Context(), backend.Span{Partition: partition, From: "b", Limit: 1})
		require.NoError(t, err)
		require.Equal(t, []backend.Row{row(partition, "z", two)}, rows)
		rows, err = table.Scan(t.Context(), backend.Span{Partition: partition, Reverse: true, Limit: 3})
		require.NoError(t, err)
		require.Equal(t, []backend.Row{row(partition, "z", two), row(partition, "a", one)}, rows)
	}
	deleteMany(s.Data(), "recent")
	scanAcross(s.Data(), "recent")

	s.exec(t, "ALTER TABLE "+s.config.Keyspace+".data WITH gc_grace_seconds = 2")
	table := testcluster.Tier(t, s.session, s.config).Data()
	deleteMany(table, "old")
	require.Eventually(t, func() bool {
		var stored int
		err := s.session.Query("SELECT COUNT(*) FROM "+s.config.Keyspace+".data WHERE part = ?", "old").Scan(&stored)
		return err == nil && stored == 2
	}, time.Minute, time.Second, "deleted rows must expire")
	scanAcross(table, "old")
}
