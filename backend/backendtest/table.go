package backendtest

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
)

// Table checks a [backend.Table].
func Table(t *testing.T, table backend.Table) {
	t.Helper()
	runChecks(t, table, []check[backend.Table]{
		{"GetAnswersEachKey", getAnswersEachKey},
		{"PutReplacesAndDeletes", putReplacesAndDeletes},
		{"SwapIsConditional", swapIsConditional},
		{"SwapIsAllOrNothing", swapIsAllOrNothing},
		{"ScanFollowsItsSpan", scanFollowsItsSpan},
		{"ScanFillsItsLimit", scanFillsItsLimit},
		{"PartitionsAreApart", partitionsAreApart},
		{"TakesTheLargestSwap", takesTheLargestSwap},
		{"SharesNoSlices", tableSharesNoSlices},
		{"CancelledSwapIsHonest", cancelledSwapIsHonest},
		{"OneCreatorWins", oneCreatorWins},
		{"RacingSwapsLoseNothing", racingSwapsLoseNothing},
		{"ReadsSeeEarlierPuts", readsSeeEarlierPuts},
	})
}

func row(partition, name, value string) backend.Row {
	return backend.Row{Key: backend.Key{Partition: partition, Name: name}, Value: valueOf(value)}
}

func change(name, from, to string) backend.Change {
	return backend.Change{Name: name, Old: valueOf(from), New: valueOf(to)}
}

// valueOf lets "" stand for no row.
func valueOf(s string) []byte {
	if s == "" {
		return nil
	}
	return []byte(s)
}

func requireRows(t *testing.T, table backend.Table, want ...backend.Row) {
	t.Helper()
	var keys []backend.Key
	var values [][]byte
	for _, r := range want {
		keys, values = append(keys, r.Key), append(values, r.Value)
	}
	got, err := table.Get(t.Context(), keys...)
	require.NoError(t, err)
	require.Equal(t, values, got)
}

func requireScan(t *testing.T, table backend.Table, span backend.Span, want ...backend.Row) {
	t.Helper()
	got, err := table.Scan(t.Context(), span)
	require.NoError(t, err)
	require.Equal(t, append([]backend.Row{}, want...), append([]backend.Row{}, got...), "%+v", span)
}

func getAnswersEachKey(t *testing.T, table backend.Table) {
	p, q := randomName(), randomName()
	require.NoError(t, table.Put(t.Context(), row(p, "a", "1"), row(q, "a", "2"), row(p, "b", "\x00")))
	requireRows(t, table,
		row(p, "b", "\x00"), row(p, "absent", ""), row(q, "a", "2"), row(randomName(), "a", ""), row(p, "a", "1"), row(p, "b", "\x00"))

	none, err := table.Get(t.Context())
	require.NoError(t, err)
	require.Empty(t, none)
	require.NoError(t, table.Put(t.Context()))
	require.NoError(t, table.Swap(t.Context(), randomName()))
}

func putReplacesAndDeletes(t *testing.T, table backend.Table) {
	p := randomName()
	for i := range 20 {
		for _, value := range []string{"z", "a", "", fmt.Sprint(i)} {
			require.NoError(t, table.Put(t.Context(), row(p, "a", value)))
			requireRows(t, table, row(p, "a", value))
		}
	}
	require.NoError(t, table.Put(t.Context(), row(p, "a", ""), row(p, "b", "1"), row(p, "absent", "")))
	requireScan(t, table, backend.Span{Partition: p, Limit: 10}, row(p, "b", "1"))
}

func swapIsConditional(t *testing.T, table backend.Table) {
	p, values := randomName(), []string{"", "1", "12"}
	for _, stored := range values {
		for _, expected := range values {
			for _, next := range values {
				name := randomName()
				require.NoError(t, table.Swap(t.Context(), p, change(name, "", stored)))
				err := table.Swap(t.Context(), p, change(name, expected, next))
				if stored == expected {
					require.NoError(t, err)
					requireRows(t, table, row(p, name, next))
				} else {
					require.ErrorIs(t, err, backend.ErrConflict, "stored %q, expected %q", stored, expected)
					requireRows(t, table, row(p, name, stored))
				}
			}
		}
	}
	for _, c := range []backend.Change{change("again", "", "1"), change("again", "1", ""), change("again", "", "2")} {
		require.NoError(t, table.Swap(t.Context(), p, c))
	}
	requireRows(t, table, row(p, "again", "2"))
}

func swapIsAllOrNothing(t *testing.T, table backend.Table) {
	p := randomName()
	all := backend.Span{Partition: p, Limit: 10}
	require.NoError(t, table.Swap(t.Context(), p, change("b", "", "1"), change("c", "", "1"), change("d", "", "1")))
	changes := []backend.Change{change("a", "", "2"), change("b", "1", "2"), change("c", "1", ""), change("d", "1", "1"), change("e", "", "")}
	for i := range changes {
		spoiled := slices.Clone(changes)
		spoiled[i].Old = []byte("wrong")
		require.ErrorIs(t, table.Swap(t.Context(), p, spoiled...), backend.ErrConflict)
		requireScan(t, table, all, row(p, "b", "1"), row(p, "c", "1"), row(p, "d", "1"))
	}
	require.NoError(t, table.Swap(t.Context(), p, changes...))
	requireScan(t, table, all, row(p, "a", "2"), row(p, "b", "2"), row(p, "d", "1"))
}

func scanFollowsItsSpan(t *testing.T, table backend.Table) {
	p := randomName()
	var rows []backend.Row
	for _, name := range []string{"\x00", "\x00\x00", "A", "a", "a\x00", "aa", "b", "\x7f", "\x80", "\xff", "\xff\xff"} {
		rows = append(rows, row(p, name, "value of "+name))
	}
	require.NoError(t, table.Put(t.Context(), rows...))

	bounds := []string{"", "\x00", "a", "ab", "\x80", "\xff\xff"}
	for _, from := range bounds {
		for _, to := range bounds {
			want := slices.DeleteFunc(slices.Clone(rows), func(r backend.Row) bool { return r.Name < from || to != "" && r.Name >= to })
			for _, reverse := range []bool{false, true} {
				for _, limit := range []int{1, 3, 100} {
					span := backend.Span{Partition: p, From: from, To: to, Reverse: reverse, Limit: limit}
					requireScan(t, table, span, want[:min(limit, len(want))]...)
				}
				slices.Reverse(want)
			}
		}
	}
}

func scanFillsItsLimit(t *testing.T, table backend.Table) {
	p := randomName()
	var rows, deleted, kept []backend.Row
	for i := range 6000 { // more than a server's usual page
		r := row(p, fmt.Sprintf("%05d", i), "v")
		if rows = append(rows, r); i < 300 {
			deleted = append(deleted, backend.Row{Key: r.Key})
		} else {
			kept = append(kept, r)
		}
	}
	for part := range slices.Chunk(rows, 500) {
		require.NoError(t, table.Put(t.Context(), part...))
	}
	require.NoError(t, table.Put(t.Context(), deleted...))
	requireScan(t, table, backend.Span{Partition: p, Limit: 10}, kept[:10]...)
	requireScan(t, table, backend.Span{Partition: p, Limit: len(rows)}, kept...)
}

func partitionsAreApart(t *testing.T, table backend.Table) {
	p := randomName()
	rows := []backend.Row{
		row(p, "ab", "1"), row(p+"a", "b", "2"), row(p+"\x00", "ab", "3"),
		row(p+"\xff", "\xff", "4"), row(p+"\xff\xff", "\xff", "5"), row(p+"A", "b", "6"),
	}
	require.NoError(t, table.Put(t.Context(), rows...))
	for _, r := range rows {
		requireScan(t, table, backend.Span{Partition: r.Partition, Limit: 10}, r)
		requireScan(t, table, backend.Span{Partition: r.Partition, Limit: 10, Reverse: true}, r)
	}
	requireScan(t, table, backend.Span{Partition: p + "b", Limit: 10})
}

func takesTheLargestSwap(t *testing.T, table backend.Table) {
	for _, count := range []int{1, backend.MaxSwapRows} {
		p := string(randomBytes(backend.MaxKeyBytes))
		var changes []backend.Change
		for i := range count {
			name := strings.Repeat("n", backend.MaxKeyBytes-4) + fmt.Sprintf("%04d", i)
			changes = append(changes, backend.Change{Name: name, New: randomBytes(backend.MaxSwapBytes / count)})
		}
		require.NoError(t, table.Swap(t.Context(), p, changes...))
		rows, err := table.Scan(t.Context(), backend.Span{Partition: p, Limit: count + 1})
		require.NoError(t, err)
		require.Equal(t, count, len(rows))
		for i, c := range changes {
			require.True(t, rows[i].Name == c.Name && bytes.Equal(rows[i].Value, c.New), "row %d differs", i)
			changes[i].Old, changes[i].New = c.New, nil
		}
		require.NoError(t, table.Swap(t.Context(), p, changes...))
		requireScan(t, table, backend.Span{Partition: p, Limit: 1})
	}
}

func tableSharesNoSlices(t *testing.T, table backend.Table) {
	p, q := randomName(), randomName()
	put, swapped := []backend.Row{row(p, "a", "1"), row(p, "b", "2")}, change("a", "", "3")
	require.NoError(t, table.Put(t.Context(), put...))
	require.NoError(t, table.Swap(t.Context(), q, swapped))
	scribble(put[0].Value)
	scribble(swapped.New)

	values, err := table.Get(t.Context(), put[0].Key, put[0].Key, put[1].Key)
	require.NoError(t, err)
	scribble(values[0])
	require.Equal(t, [][]byte{[]byte("1"), []byte("2")}, values[1:])

	rows, err := table.Scan(t.Context(), backend.Span{Partition: p, Limit: 2})
	require.NoError(t, err)
	require.Len(t, rows, 2)
	scribble(rows[0].Value)
	require.Equal(t, row(p, "b", "2"), rows[1])
	requireRows(t, table, row(p, "a", "1"), row(p, "b", "2"), row(q, "a", "3"))
}

func cancelledSwapIsHonest(t *testing.T, table backend.Table) {
	key := backend.Key{Partition: randomName(), Name: "a"}
	swapErr := table.Swap(cancelled(t), key.Partition, change(key.Name, "", "1"))
	values, err := table.Get(t.Context(), key)
	require.NoError(t, err)
	requireHonest(t, swapErr, values[0] != nil)
}
