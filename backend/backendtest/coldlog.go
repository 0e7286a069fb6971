package backendtest

import (
	"context"
	"fmt"
	"math"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
)

// ColdLog checks a [backend.ColdLog]. It waits a few seconds for rows to expire.
func ColdLog(t *testing.T, cold backend.ColdLog) {
	t.Helper()
	runChecks(t, cold, []check[backend.ColdLog]{
		{"FetchFollowsItsRange", fetchFollowsItsRange},
		{"FetchReturnsAWholeBucket", fetchReturnsAWholeBucket},
		{"HighestRevisionWins", highestRevisionWins},
		{"RowsWithDifferentIDsAreKept", rowsWithDifferentIDsAreKept},
		{"RowsExpireWithTheWinningTTL", rowsExpireWithTheWinningTTL},
		{"DropIsForGood", dropIsForGood},
		{"SharesNoSlices", coldLogSharesNoSlices},
		{"RacingWritesAgree", racingWritesAgree},
	})
}

var firstBucket = seqs(0, backend.BucketSeqs-1)

func coldRow(seq uint64, revision uint32, ttl time.Duration) backend.ColdRow {
	return backend.ColdRow{
		Seq: seq, ID: [16]byte{0xff, byte(seq)}, Revision: revision,
		Data: fmt.Appendf(nil, "\x00\xff%d/%d", seq, revision), TTL: ttl,
	}
}

func coldRows(at ...uint64) (rows []backend.ColdRow) {
	for _, seq := range at {
		rows = append(rows, coldRow(seq, 0, 0))
	}
	return rows
}

type testArchive struct {
	t    *testing.T
	cold backend.ColdLog
	id   backend.LogID
}

func (a testArchive) write(rows ...backend.ColdRow) {
	a.t.Helper()
	require.NoError(a.t, a.cold.Write(a.t.Context(), a.id, rows))
}

func (a testArchive) fetch(within backend.SeqRange) []backend.ColdRow {
	a.t.Helper()
	rows, err := a.cold.Fetch(a.t.Context(), a.id, within)
	require.NoError(a.t, err)
	return append([]backend.ColdRow(nil), rows...)
}

func (a testArchive) require(within backend.SeqRange, want ...backend.ColdRow) {
	a.t.Helper()
	require.Equal(a.t, want, a.fetch(within))
}

func fetchFollowsItsRange(t *testing.T, cold backend.ColdLog) {
	const edge = backend.BucketSeqs
	ids := siblings()
	a := testArchive{t, cold, ids[0]}
	a.write()
	a.write(coldRows(1, 2, 10, 256, edge-1, edge, edge+1, 5*edge, backend.MaxSeq)...)

	a.require(firstBucket, coldRows(1, 2, 10, 256, edge-1)...)
	a.require(seqs(2, 10), coldRows(2, 10)...)
	a.require(seqs(3, 9))
	a.require(seqs(edge, edge), coldRows(edge)...)
	a.require(seqs(edge, 2*edge-1), coldRows(edge, edge+1)...)
	a.require(seqs(2*edge, 3*edge-1))
	a.require(seqs(5*edge, 5*edge+1), coldRows(5*edge)...)
	a.require(seqs(backend.MaxSeq-1, backend.MaxSeq), coldRows(backend.MaxSeq)...)
	for _, sibling := range ids[1:] {
		testArchive{t, cold, sibling}.require(firstBucket)
	}
}

func fetchReturnsAWholeBucket(t *testing.T, cold backend.ColdLog) {
	a := testArchive{t, cold, randomLog()}
	var rows []backend.ColdRow
	for seq := range uint64(backend.BucketSeqs) {
		rows = append(rows, backend.ColdRow{Seq: backend.BucketSeqs + seq, ID: randomID(), Data: randomBytes(2000)})
	}
	rows[7].Data = randomBytes(1 << 20)
	a.write(rows...)
	require.True(t, reflect.DeepEqual(rows, a.fetch(seqs(backend.BucketSeqs, 2*backend.BucketSeqs-1))), "the rows differ")
}

func highestRevisionWins(t *testing.T, cold backend.ColdLog) {
	a := testArchive{t, cold, randomLog()}
	for i, order := range [][]uint32{{0, 1, 2}, {2, 1, 0}, {9, 10, 9}, {3, 3}, {math.MaxUint32, 1, math.MaxInt32}} {
		seq := uint64(i + 1)
		for j, revision := range order {
			a.write(coldRow(seq, revision, 0))
			a.require(seqs(seq, seq), coldRow(seq, slices.Max(order[:j+1]), 0))
		}
	}
}

func rowsWithDifferentIDsAreKept(t *testing.T, cold backend.ColdLog) {
	a := testArchive{t, cold, randomLog()}
	rows := []backend.ColdRow{coldRow(1, 0, 0), coldRow(2, 5, 0), coldRow(2, 1, 0), coldRow(3, 0, 0)}
	rows[2].ID = randomID()
	a.write(rows[0], rows[1])
	a.write(rows[2], rows[3])
	got := a.fetch(firstBucket)
	require.ElementsMatch(t, rows, got)
	require.Equal(t, []backend.ColdRow{rows[0], rows[3]}, []backend.ColdRow{got[0], got[3]})
}

func rowsExpireWithTheWinningTTL(t *testing.T, cold backend.ColdLog) {
	require.Positive(t, cold.MaxTTL())
	a := testArchive{t, cold, randomLog()}
	a.write(coldRow(1, 0, 0), coldRow(2, 0, cold.MaxTTL()), coldRow(3, 0, time.Second), coldRow(4, 1, time.Hour), coldRow(5, 0, 0))
	a.write(coldRow(3, 1, 0), coldRow(4, 0, time.Second), coldRow(5, 1, time.Second), coldRow(6, 1, time.Second))
	// Written last, so that they outlive every other short TTL. Rounding the
	// first one down would keep it for good.
	a.write(coldRow(6, 0, 0), coldRow(7, 0, time.Nanosecond), coldRow(8, 0, 1500*time.Millisecond))

	eventually(t, "the short TTLs end", func() bool { return len(a.fetch(seqs(5, 8))) == 0 })
	a.require(firstBucket, coldRow(1, 0, 0), coldRow(2, 0, 0), coldRow(3, 1, 0), coldRow(4, 1, 0))
}

func dropIsForGood(t *testing.T, cold backend.ColdLog) {
	const edge = backend.BucketSeqs
	ids := siblings()
	for _, id := range ids {
		testArchive{t, cold, id}.write(coldRows(edge-1, edge, 2*edge-1, 2*edge)...)
	}
	a := testArchive{t, cold, ids[0]}
	for _, bucket := range []uint64{1, 1, 3} {
		require.NoError(t, cold.Drop(t.Context(), a.id, bucket))
	}
	a.require(seqs(edge, 2*edge-1))

	a.write(coldRow(1, 0, 0), coldRow(edge, math.MaxUint32, 0), coldRow(edge+1, 0, time.Hour), coldRow(3*edge, 0, 0))
	a.require(firstBucket, coldRows(1, edge-1)...)
	a.require(seqs(edge, 2*edge-1))
	a.require(seqs(2*edge, 3*edge-1), coldRows(2*edge)...)
	a.require(seqs(3*edge, 4*edge-1))
	for _, sibling := range ids[1:] {
		testArchive{t, cold, sibling}.require(seqs(edge, 2*edge-1), coldRows(edge, 2*edge-1)...)
	}
}

func coldLogSharesNoSlices(t *testing.T, cold backend.ColdLog) {
	a, rows := testArchive{t, cold, randomLog()}, coldRows(1, 2)
	a.write(rows...)
	for range 2 {
		scribble(rows[0].Data)
		require.Equal(t, coldRows(2), rows[1:])
		rows = a.fetch(firstBucket)
		require.Equal(t, coldRows(1, 2), rows)
	}
}

func racingWritesAgree(t *testing.T, cold backend.ColdLog) {
	const writers = 8
	a := testArchive{t, cold, randomLog()}
	together(t, writers+1, func(ctx context.Context, worker int) error {
		if worker == writers {
			return cold.Drop(ctx, a.id, 1)
		}
		revision := uint32(worker)
		return cold.Write(ctx, a.id, []backend.ColdRow{
			coldRow(1, revision, 0), coldRow(2, writers-revision, 0), coldRow(backend.BucketSeqs, revision, 0),
		})
	})
	a.require(firstBucket, coldRow(1, writers-1, 0), coldRow(2, writers, 0))
	a.require(seqs(backend.BucketSeqs, backend.BucketSeqs))
}
