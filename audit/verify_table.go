package audit

import (
	"context"
	"maps"
	"slices"

	"github.com/lethe/lethe/backend"
)

const indexRowsPerCheck = 2048

// Verify checks the stored entries, tree and index against the log's last
// checkpoint and any trusted ones, such as that of a [VerifyBucket] report. It
// writes nothing. If it finds damage, the error is [ErrTampered] and the report
// has the findings.
func (l *Log) Verify(ctx context.Context, trusted ...Checkpoint) (Report, error) {
	s, _, err := l.readSigner(ctx)
	if err != nil {
		return Report{}, err
	}
	if s.Note != "" {
		trusted = slices.Concat(trusted, []Checkpoint{s.checkpoint()})
	}
	r, err := newReplay(l.publicKey, trusted)
	if err != nil {
		return Report{}, err
	}
	stopped := l.storage.replay(ctx, r)
	if err := r.absorb(stopped); err != nil {
		return Report{}, err
	}
	return r.finish(stopped == nil)
}

func (s *storage) replay(ctx context.Context, r *replay) error {
	h, err := s.head(ctx)
	if err != nil {
		return err
	}
	indexed := map[string]int64{} // the segment's index rows, each with the start of its block
	for b, err := range s.blocks(ctx, 0, h.size) {
		if err != nil {
			return err
		}
		stored := b.hashes
		for index := b.start; index < b.end(); index++ {
			if err := r.push(b.line(index)); err != nil {
				return err
			}
			if !slices.Equal(r.completed, stored[:len(r.completed)]) {
				return tampered("entry %d does not match the stored tree", index)
			}
			stored = stored[len(r.completed):]
		}
		for name := range b.indexNames() {
			indexed[name] = b.start
		}
		if segment := segmentOf(b.start); segment != segmentOf(b.end()) || b.end() >= h.size {
			if err := r.absorb(s.checkIndex(ctx, segment, indexed)); err != nil {
				return err
			}
			clear(indexed)
		}
	}
	if r.tree.tree() != h.tree() {
		return tampered("the entries do not match the head")
	}
	return nil
}

// checkIndex makes sure that no entry is hidden from a lookup by subject.
func (s *storage) checkIndex(ctx context.Context, segment int64, wanted map[string]int64) error {
	span := backend.Span{Partition: segmentPartition(segment), From: indexRows, To: prefixEnd(indexRows), Limit: indexRowsPerCheck}
	for row, err := range s.scan(ctx, span) {
		if err != nil {
			return err
		}
		delete(wanted, row.Name)
	}
	var b block
	var current map[string]bool
	byBlock := func(x, y string) int { return int(wanted[x] - wanted[y]) }
	for _, name := range slices.SortedFunc(maps.Keys(wanted), byBlock) {
		// The entry may have been pruned since its block was read.
		if !b.holds(wanted[name]) {
			var err error
			if b, err = s.blockAt(ctx, wanted[name]); err != nil {
				return err
			}
			current = b.indexNames()
		}
		if current[name] {
			return &damageError{Missing, "index row " + name + " is missing"}
		}
	}
	return nil
}
