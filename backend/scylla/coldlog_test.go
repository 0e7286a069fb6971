package scylla_test

import (
	"bytes"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
)

func (s store) write(t *testing.T, log backend.LogID, rows ...backend.ColdRow) {
	t.Helper()
	require.NoError(t, s.Write(t.Context(), log, rows))
}

// storedTTL asks the server what is left of the TTL of a log's first row.
func (s store) storedTTL(t *testing.T, log backend.LogID) time.Duration {
	t.Helper()
	var seconds int
	cql := "SELECT TTL(record) FROM " + s.config.Keyspace + ".records WHERE tenant = ? AND conversation = ? AND bucket = 0"
	require.NoError(t, s.session.Query(cql, log.Tenant[:], log.Conversation[:]).Scan(&seconds))
	return time.Duration(seconds) * time.Second
}

func TestHighestRevisionWinsInEveryOrder(t *testing.T) {
	s := newStore(t)
	versions := []backend.ColdRow{
		{Seq: 1, Revision: 0, Data: []byte("zz")},
		{Seq: 1, Revision: 1, Data: []byte("z"), TTL: time.Minute},
		{Seq: 1, Revision: math.MaxUint32, Data: []byte("a"), TTL: 48 * time.Hour},
	}
	for _, order := range [][]int{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}} {
		log := newLog()
		for _, i := range order {
			s.write(t, log, versions[i])
		}
		require.Equal(t, []backend.ColdRow{{Seq: 1, Revision: math.MaxUint32, Data: []byte("a")}}, fetch(t, s, log))
		require.InDelta(t, 48, s.storedTTL(t, log).Hours(), 1)

		require.NoError(t, s.Drop(t.Context(), log, 0))
		s.write(t, log, versions[2])
		require.Empty(t, fetch(t, s, log))
	}
}

func TestRowWithoutTTLOutlivesItsNeighbours(t *testing.T) {
	s, log := newStore(t), newLog()
	first := []backend.ColdRow{
		{Seq: 1, Data: one, TTL: time.Nanosecond}, {Seq: 2, Data: two, TTL: time.Second}, {Seq: 3, Data: one, TTL: time.Second},
	}
	held := backend.ColdRow{Seq: 2, Revision: 1, Data: two}
	s.write(t, log, first...)
	s.write(t, log, held)
	require.NoError(t, s.server.Flush(s.config.Keyspace))
	s.write(t, log, first...)
	require.Eventually(t, func() bool {
		rows, err := s.Fetch(t.Context(), log, firstBucket)
		return err == nil && len(rows) == 1
	}, time.Minute, 100*time.Millisecond)
	require.NoError(t, s.server.Flush(s.config.Keyspace))
	require.NoError(t, s.server.Compact(s.config.Keyspace))
	require.Equal(t, []backend.ColdRow{held}, fetch(t, s, log))
}

func TestServerTakesMaxTTL(t *testing.T) {
	s, log := newStore(t), newLog()
	err := s.Write(t.Context(), log, []backend.ColdRow{{Seq: 1, Data: one}, {Seq: 2, Data: one, TTL: 30 * 365 * 24 * time.Hour}})
	require.ErrorContains(t, err, "MaxTTL")
	require.Empty(t, fetch(t, s, log))

	s.write(t, log, backend.ColdRow{Seq: 1, Data: one, TTL: s.MaxTTL()})
	require.InDelta(t, s.MaxTTL().Hours(), s.storedTTL(t, log).Hours(), 1)
}

func TestWriteLargerThanOneMutation(t *testing.T) {
	s, log := newStore(t), newLog()
	var rows []backend.ColdRow
	for seq := range uint64(300) {
		size := 100
		if seq%20 == 0 {
			size = 5 << 18
		}
		rows = append(rows, backend.ColdRow{Seq: seq, Data: bytes.Repeat([]byte{byte(seq)}, size)})
	}
	s.write(t, log, rows...)
	got := fetch(t, s, log)
	require.Len(t, got, len(rows))
	for i := range rows {
		require.True(t, bytes.Equal(rows[i].Data, got[i].Data), "seq %d", i)
	}
}

func TestRowStampedByAClockIsCorrupt(t *testing.T) {
	s, log := newStore(t), newLog()
	s.exec(t, "INSERT INTO "+s.config.Keyspace+".records (tenant, conversation, bucket, seq, id, record) VALUES (?, ?, 0, 1, ?, 0x01)",
		log.Tenant[:], log.Conversation[:], make([]byte, 16))
	_, err := s.Fetch(t.Context(), log, firstBucket)
	require.ErrorIs(t, err, backend.ErrCorrupt)
}
