package table

import (
	"bytes"
	"context"
	"errors"

	"github.com/lethe/lethe/backend"
)

// settleTries bounds the repeats of one swap.
const settleTries = 4

// Settled is a table that finds out, where it can, what became of a swap with an
// unknown outcome: on CQL servers mere contention causes those. A swap that went
// through and was overwritten at once is reported as a conflict, so callers must
// be able to apply their change twice.
type Settled struct{ backend.Table }

// Swap implements backend.Table.
func (t Settled) Swap(ctx context.Context, partition string, changes ...backend.Change) error {
	unknown := t.Table.Swap(ctx, partition, changes...)
	if !errors.Is(unknown, backend.ErrOutcomeUnknown) {
		return unknown
	}
	for range settleTries {
		// Swapping again is safe, and forces the first try to a decision.
		switch err := t.Table.Swap(ctx, partition, changes...); {
		case err == nil:
			return nil
		case errors.Is(err, backend.ErrConflict):
			for _, change := range changes {
				value, failed := Get(ctx, t.Table, backend.Key{Partition: partition, Name: change.Name})
				if failed != nil {
					return unknown
				}
				if !bytes.Equal(value, change.New) {
					return err
				}
			}
			return nil
		case !errors.Is(err, backend.ErrOutcomeUnknown):
			return unknown
		}
	}
	return unknown
}
