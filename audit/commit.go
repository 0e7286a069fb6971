package audit

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/lethe/lethe/backend"
)

const (
	settleAttempts = 6
	maxBackoff     = 100 * time.Millisecond
)

// commit appends records as one block and returns the index of the first.
func (s *storage) commit(ctx context.Context, records []record) (int64, error) {
	at := s.knownHead()
	for attempt := 0; ; attempt++ {
		err := s.commitAt(ctx, at, records)
		if !errors.Is(err, backend.ErrConflict) {
			return at.size, err
		}
		if err := backOff(ctx, attempt); err != nil {
			return 0, fmt.Errorf("%w: the audit log is busy: %w", backend.ErrUnavailable, err)
		}
		lost := at.size
		if at, err = s.head(ctx); err != nil {
			return 0, err
		}
		if at.size == lost {
			return 0, tampered("the rows after entry %d do not match the head", lost)
		}
	}
}

// commitAt returns ErrConflict only if the records are not in the log, and never
// will be.
func (s *storage) commitAt(ctx context.Context, at head, records []record) error {
	next := head{frontier: at.clone(), segment: segmentOf(at.size)}
	b := newBlock(&next.frontier, records)
	key := blockKey(b.start)
	blockRow, err := s.encodeRow(key, b)
	if err != nil {
		return err
	}
	if next.row, err = s.encodeRow(headKey(next.segment), next.frontier); err != nil {
		return err
	}
	if at.segment != next.segment {
		at.row = nil
	}
	changes := []backend.Change{{Name: headRow, Old: at.row, New: next.row}, {Name: key.Name, New: blockRow}}
	for name := range b.indexNames() {
		changes = append(changes, backend.Change{Name: name, New: indexValue})
	}
	err = s.table.Swap(ctx, key.Partition, changes...)
	if errors.Is(err, backend.ErrOutcomeUnknown) {
		err = s.settle(ctx, b, changes, err)
	}
	if err == nil {
		s.observe(next)
	}
	return err
}

// settle learns the fate of a Swap by sending it again. Once any block has its
// place, no copy that is still on its way can apply, and the salt in each leaf
// tells whose block it is.
func (s *storage) settle(ctx context.Context, b block, changes []backend.Change, unknown error) error {
	for attempt := range settleAttempts {
		err := s.table.Swap(ctx, blockKey(b.start).Partition, changes...)
		if err == nil {
			return nil
		}
		if errors.Is(err, backend.ErrConflict) {
			if winner, err := s.blockAt(ctx, b.start); err == nil {
				if winner.leafHash(b.start) == b.hashes[0] {
					return nil
				}
				return backend.ErrConflict
			}
		}
		if errors.Is(err, backend.ErrClosed) || backOff(ctx, attempt+2) != nil {
			break
		}
	}
	return unknown
}

// backOff waits a random time that grows with each attempt after the first.
func backOff(ctx context.Context, attempt int) error {
	if attempt > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(rand.N(min(time.Millisecond<<min(attempt, 10), maxBackoff))):
		}
	}
	return ctx.Err()
}
