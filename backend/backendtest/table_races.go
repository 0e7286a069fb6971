package backendtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
)

// requireOneWinner lets workers race for a conditional write, and then asks who
// made it. That one alone may have succeeded, and cannot have been refused.
func requireOneWinner(t *testing.T, write func(ctx context.Context, worker int) error, winner func() int) {
	t.Helper()
	errs := make([]error, 6)
	together(t, len(errs), func(ctx context.Context, worker int) error {
		errs[worker] = write(ctx, worker)
		for errors.Is(errs[worker], backend.ErrUnavailable) && ctx.Err() == nil {
			errs[worker] = write(ctx, worker)
		}
		return nil
	})
	won := winner()
	require.True(t, won >= 0 && won < len(errs), "nobody won: %v", errs)
	for worker, err := range errs {
		switch {
		case errors.Is(err, backend.ErrOutcomeUnknown):
		case worker == won:
			require.NoError(t, err)
		default:
			require.ErrorIs(t, err, backend.ErrConflict)
		}
	}
}

// workerOf reads a value that holds a worker's number.
func workerOf(value []byte) int {
	if len(value) != 1 {
		return -1
	}
	return int(value[0])
}

func oneCreatorWins(t *testing.T, table backend.Table) {
	for range 5 {
		key := backend.Key{Partition: randomName(), Name: "a"}
		requireOneWinner(t, func(ctx context.Context, worker int) error {
			return table.Swap(ctx, key.Partition, backend.Change{Name: key.Name, New: []byte{byte(worker)}})
		}, func() int {
			values, err := table.Get(t.Context(), key)
			require.NoError(t, err)
			return workerOf(values[0])
		})
	}
}

// Each worker adds its own bytes to two rows at once. A byte that is there
// tells a worker that its write happened, whatever the error said.
func racingSwapsLoseNothing(t *testing.T, table backend.Table) {
	const workers, rounds = 4, 10
	span := backend.Span{Partition: randomName(), Limit: 2}
	require.NoError(t, table.Swap(t.Context(), span.Partition, change("a", "", "\xff"), change("b", "", "\xff")))

	add := func(ctx context.Context, own byte) error {
		for {
			rows, err := table.Scan(ctx, span)
			if err == nil {
				if len(rows) != 2 || !bytes.Equal(rows[0].Value, rows[1].Value) {
					return fmt.Errorf("a scan saw half of a swap: %v", rows)
				}
				old := string(rows[0].Value)
				if bytes.IndexByte(rows[0].Value, own) >= 0 {
					return nil
				}
				next := old + string([]byte{own})
				err = table.Swap(ctx, span.Partition, change("a", old, next), change("b", old, next))
			}
			if !errors.Is(err, backend.ErrConflict) && !transient(ctx, err) {
				return err
			}
		}
	}
	want := []byte{0xff}
	for own := range byte(workers * rounds) {
		want = append(want, own)
	}
	together(t, workers, func(ctx context.Context, worker int) error {
		for round := range rounds {
			if err := add(ctx, byte(worker*rounds+round)); err != nil {
				return err
			}
		}
		return nil
	})
	rows, err := table.Scan(t.Context(), span)
	require.NoError(t, err)
	require.Len(t, rows, 2)
	require.ElementsMatch(t, want, rows[0].Value)
	require.Equal(t, rows[0].Value, rows[1].Value)
}

func readsSeeEarlierPuts(t *testing.T, table backend.Table) {
	p := randomName()
	together(t, 8, func(ctx context.Context, worker int) error {
		for round := range 25 {
			r := row(p, fmt.Sprint(worker), fmt.Sprint(round))
			if err := table.Put(ctx, r); err != nil {
				return err
			}
			values, err := table.Get(ctx, r.Key)
			if err != nil {
				return err
			}
			if !bytes.Equal(values[0], r.Value) {
				return fmt.Errorf("put %q, then got %q", r.Value, values[0])
			}
		}
		return nil
	})
}
