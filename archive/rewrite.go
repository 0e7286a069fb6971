package archive

import (
	"context"
	"errors"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/table"
)

const rewriteBatch = 512

// rewriter changes stored records. Every change goes through the hot log by
// compare-and-swap, so that the newest version wins in any order of arrival.
type rewriter struct {
	log  conversationLog
	seqs backend.SeqRange
	// begin is called before each batch is read, and again if the batch is retried.
	begin func() error
	wants func(*run) bool
	// change returns the replacement for an entry, or one with no Data.
	change func(*entry) (backend.Entry, error)
	// stored is called after each batch is durable in the tier that it ends up in.
	stored func(count int) error
	// repairs lets the changes wait in the hot tier, behind other damage.
	repairs bool
}

func (k *Keeper) rewrite(ctx context.Context, w rewriter) error {
	for !empty(w.seqs) {
		var changed []backend.Entry
		rest := w.seqs
		err := table.Retry(ctx, func() (err error) {
			var s snapshot
			if changed, rest, s, err = k.planRewrites(ctx, &w); err != nil || len(changed)+len(s.dirty) == 0 {
				return err
			}
			// With nothing to change, an earlier try's changes may still be on their way.
			if len(changed) > 0 {
				if err := k.putRewrites(ctx, &s, changed); err != nil {
					return err
				}
			}
			return k.awaitArchived(ctx, &w, s.era)
		})
		if err == nil && w.stored != nil {
			err = w.stored(len(changed))
		}
		if err != nil {
			return err
		}
		w.seqs = rest
	}
	return nil
}

func (k *Keeper) planRewrites(ctx context.Context, w *rewriter) (changed []backend.Entry, rest backend.SeqRange, state snapshot, err error) {
	if w.begin != nil {
		if err := w.begin(); err != nil {
			return nil, rest, state, err
		}
	}
	size := 0
	rest = backend.SeqRange{First: 1}
	s := scan{log: w.log, seqs: w.seqs, step: rewriteBatch, now: k.node.Now(), wants: w.wants}
	s.visit = func(e *entry) error {
		replacement, err := w.change(e)
		if replacement.Data != nil {
			changed, size = append(changed, replacement), size+len(replacement.Data)
		}
		// A batch stays within few buckets, which the archiver takes in one step.
		if err == nil && len(changed) > 0 && (e.Last-changed[0].Seq >= rewriteBatch-1 || size >= backend.ReadBudget) {
			rest = backend.SeqRange{First: e.Last + 1, Last: min(w.seqs.Last, s.state.Head)}
			return errStop
		}
		return err
	}
	err = k.scan(ctx, &s)
	return changed, rest, s.state, err
}

// putRewrites stores entries, in order of seq, for the archiver or the sweeper to see to.
func (k *Keeper) putRewrites(ctx context.Context, s *snapshot, entries []backend.Entry) error {
	change := backend.Edit{Put: entries}
	if k.cold != nil {
		s.markDirty(backend.SeqRange{First: entries[0].Seq, Last: entries[len(entries)-1].Seq})
		change.Marks = []backend.Mark{{Queue: queueArchive, Log: s.log, Due: k.node.Now()}}
		return k.edit(ctx, s, change)
	}
	var e entry
	for _, stored := range entries {
		if e.parse(stored); e.isRecord() {
			change.Marks = k.markSweep(change.Marks, 0, s.log, e.First, &e.header)
		}
	}
	return k.edit(ctx, s, change)
}

// awaitArchived archives a log's rewrites. It fails with backend.ErrConflict if the
// hot tier may have lost them first.
func (k *Keeper) awaitArchived(ctx context.Context, w *rewriter, era uint64) error {
	if k.cold == nil {
		return nil
	}
	stuck := k.archive(ctx, w.log)
	if stuck != nil && !errors.Is(stuck, ErrLost) {
		return stuck
	}
	switch s, err := k.state(ctx, w.log); {
	case err != nil:
		return err
	case s.era != era:
		return backend.ErrConflict
	case len(s.dirty) > 0 && !w.repairs:
		return stuck
	}
	// Rewrites go first, so a lost record further on does not hold them up.
	return nil
}
