package table

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/backend/embedded"
)

var row = backend.Key{Partition: "p", Name: "row"}

func open(t *testing.T) backend.Table {
	dir := t.TempDir()
	be, err := embedded.Open(filepath.Join(dir, "data"), filepath.Join(dir, "keys"))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, be.Close()) })
	return be.Data
}

// fate is what happens to one swap.
type fate struct {
	applied bool
	// rival, if set, is written to the row afterwards.
	rival string
	err   error
}

// fated meets its swaps with the given fates, and then behaves.
type fated struct {
	backend.Table
	fates  []fate
	getErr error
}

func (f *fated) Swap(ctx context.Context, partition string, changes ...backend.Change) error {
	if len(f.fates) == 0 {
		return f.Table.Swap(ctx, partition, changes...)
	}
	next := f.fates[0]
	f.fates = f.fates[1:]
	if next.applied {
		if err := f.Table.Swap(ctx, partition, changes...); err != nil {
			return err
		}
	}
	if next.rival != "" {
		if err := Update(ctx, f.Table, row, func([]byte) ([]byte, error) { return []byte(next.rival), nil }); err != nil {
			return err
		}
	}
	return next.err
}

func (f *fated) Get(ctx context.Context, keys ...backend.Key) ([][]byte, error) {
	if f.getErr != nil {
		return nil, f.getErr
	}
	return f.Table.Get(ctx, keys...)
}

func TestSettled(t *testing.T) {
	unknown, down := backend.ErrOutcomeUnknown, backend.ErrUnavailable
	for name, c := range map[string]struct {
		table  fated
		want   error
		stored string
	}{
		"no fault":               {stored: "mine"},
		"a refusal":              {fated{fates: []fate{{err: down}}}, down, ""},
		"a lost request":         {fated{fates: []fate{{err: unknown}, {err: unknown}}}, nil, "mine"},
		"a lost reply":           {fated{fates: []fate{{applied: true, err: unknown}}}, nil, "mine"},
		"a lost race":            {fated{fates: []fate{{rival: "theirs", err: unknown}}}, backend.ErrConflict, "theirs"},
		"overwritten at once":    {fated{fates: []fate{{true, "theirs", unknown}}}, backend.ErrConflict, "theirs"},
		"then an outage":         {fated{fates: []fate{{applied: true, err: unknown}, {err: down}}}, unknown, "mine"},
		"then an unreadable row": {fated{fates: []fate{{applied: true, err: unknown}}, getErr: down}, unknown, "mine"},
		"never an answer":        {fated{fates: slices.Repeat([]fate{{err: unknown}}, 1+settleTries)}, unknown, ""},
	} {
		t.Run(name, func(t *testing.T) {
			c.table.Table = open(t)
			err := Settled{&c.table}.Swap(t.Context(), row.Partition, backend.Change{Name: row.Name, New: []byte("mine")})
			require.Equal(t, c.want == nil, err == nil, err)
			require.ErrorIs(t, err, c.want)
			stored, err := Get(t.Context(), c.table.Table, row)
			require.NoError(t, err)
			require.Equal(t, c.stored, string(stored))
		})
	}
}

func TestUpdateLosesNoChange(t *testing.T) {
	table := open(t)
	var writers sync.WaitGroup
	for range 20 {
		writers.Go(func() {
			assert.NoError(t, Update(t.Context(), table, row, func(old []byte) ([]byte, error) { return append(old, 'x'), nil }))
		})
	}
	writers.Wait()
	value, err := Get(t.Context(), table, row)
	require.NoError(t, err)
	require.Len(t, value, 20)
}

func TestRetryEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	require.ErrorIs(t, Retry(ctx, func() error { cancel(); return backend.ErrConflict }), context.Canceled)
}

func TestPrefixIsPagedAndCleared(t *testing.T) {
	table, ctx := open(t), t.Context()
	const prefix = "a\xff"
	var want []string
	for i := range 2 * pageRows {
		want = append(want, fmt.Sprintf("%s%04d", prefix, i))
	}
	for _, names := range [][]string{want[:pageRows], want[pageRows:], {"a", "b"}} {
		var changes []backend.Change
		for _, name := range names {
			changes = append(changes, backend.Change{Name: name, New: []byte{1}})
		}
		require.NoError(t, table.Swap(ctx, "p", changes...))
	}
	names := func(span backend.Span) (names []string) {
		require.NoError(t, Each(ctx, table, span, func(r backend.Row) error { names = append(names, r.Name); return nil }))
		return names
	}

	span := Prefix("p", prefix)
	require.Equal(t, want, names(span))
	span.Reverse, span.Limit = true, 3
	slices.Reverse(want)
	require.Equal(t, want, names(span))

	deleted, err := Clear(ctx, table, Prefix("p", prefix))
	require.NoError(t, err)
	require.Equal(t, len(want), deleted)
	require.Equal(t, []string{"a", "b"}, names(Prefix("p", "")))
}
