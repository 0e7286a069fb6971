package archive

import (
	"context"
	"errors"
	"slices"

	"github.com/lethe/lethe/backend"
)

// sweepBlock is how many seqs share a sweep mark. Removing one record reads its
// block and no more, so cleanup costs what is due and not what is stored.
const sweepBlock = 128

// sweepDue is when a record next needs the sweeper, or 0. It is rounded up by at
// most 2% of the record's life, so that neighbours go together.
func (k *Keeper) sweepDue(h *header, expiryCounts bool) (due backend.Time) {
	if h.expiry != 0 && expiryCounts {
		due = h.expiry.Add(k.config.Grace)
	}
	if old := h.committed.Add(k.config.HotWindow); k.cold != nil && (due == 0 || old < due) {
		due = old
	}
	if due == 0 {
		return 0
	}
	return roundUp(due, due.Sub(h.committed)/50)
}

// markSweep adds the mark for a record to marks[from:], which are one log's, in
// order of seq.
func (k *Keeper) markSweep(marks []backend.Mark, from int, log backend.LogID, seq uint64, h *header) []backend.Mark {
	return addMark(marks, from, backend.Mark{Queue: queueSweep, Log: log, Tag: seq / sweepBlock, Due: k.sweepDue(h, true)})
}

func addMark(marks []backend.Mark, from int, mark backend.Mark) []backend.Mark {
	if mark.Due == 0 {
		return marks
	}
	if last := len(marks) - 1; last >= from && marks[last].Queue == mark.Queue && marks[last].Tag == mark.Tag {
		marks[last].Due = min(marks[last].Due, mark.Due)
		return marks
	}
	return append(marks, mark)
}

// sweep replaces a block's expired records by gaps, and trims the hot log to the
// hot window. It leaves what is held, and what the cold tier does not yet have;
// the end of the hold, or the archiver, marks those again.
func (k *Keeper) sweep(ctx context.Context, mark backend.Mark) (next []backend.Mark, err error) {
	l := conversationLog{id: mark.Log}
	block := backend.SeqRange{First: max(1, mark.Tag*sweepBlock), Last: (mark.Tag+1)*sweepBlock - 1}
	for !empty(block) && err == nil {
		err = k.node.Destroying(ctx, func(now backend.Time) error {
			s, slice, err := k.read(ctx, l, backend.Read{Range: block, Limit: sweepBlock + 1})
			if block.First = block.Last + 1; err != nil || len(slice.Entries) == 0 || s.Gate == backend.GateErased {
				return err
			}
			if slice.More {
				block.First = slice.Entries[len(slice.Entries)-1].Seq + 1
			}
			due, err := k.sweepEntries(ctx, &s, slice.Entries, now)
			if mark.Due = due; err == nil {
				next = addMark(next, 0, mark)
			}
			return err
		})
	}
	return next, err
}

func (k *Keeper) sweepEntries(ctx context.Context, s *snapshot, stored []backend.Entry, now backend.Time) (next backend.Time, err error) {
	held, err := k.cover(ctx, s.log)
	if err != nil {
		return 0, err
	}
	var (
		e       entry
		gaps    []backend.SeqRange
		removed bool
	)
	floor := s.floor
	for _, data := range stored {
		e.parse(data)
		// A kept row must get its TTL back first. With one tier there is no row.
		kept := e.kept && k.cold != nil
		settled := k.cold == nil || s.hasCopy(e.SeqRange)
		switch {
		case e.gap == Expired:
			gaps = joinRange(gaps, e.SeqRange)
		case !e.isRecord() || !settled:
		case k.cold != nil && e.committed.Add(k.config.HotWindow) <= now:
			floor = max(floor, e.First) // commit times never fall, so all before it are older
		case e.expiry != 0 && e.expiry.Add(k.config.Grace) <= now && !kept && !held.covers(e.sender):
			gaps, removed = joinRange(gaps, e.SeqRange), true
		default:
			if due := k.sweepDue(&e.header, e.expiry.Add(k.config.Grace) > now); due != 0 && (next == 0 || due < next) {
				next = due
			}
		}
	}
	if !removed && floor == s.floor {
		return next, nil
	}
	return next, k.remove(ctx, s, floor, gaps)
}

// remove raises a log's floor, and puts gaps in place of what is in them.
func (k *Keeper) remove(ctx context.Context, s *snapshot, floor uint64, gaps []backend.SeqRange) error {
	gaps = slices.DeleteFunc(gaps, func(gap backend.SeqRange) bool { return gap.Last <= floor })
	if err := k.widen(ctx, s, gaps, floor); err != nil {
		return err
	}
	trimmed := s.clean(backend.SeqRange{First: s.floor + 1, Last: floor})
	change := backend.Edit{Remove: slices.Concat(trimmed, gaps)}
	for _, gap := range gaps {
		change.Put = append(change.Put, encodeGap(gap, Expired))
	}
	s.floor = floor
	err := k.edit(ctx, s, change)
	if errors.Is(err, backend.ErrFull) && len(trimmed) > 0 && len(gaps) > 0 {
		// A full server may refuse the gaps, and trimming is what makes room.
		return errors.Join(err, k.edit(ctx, s, backend.Edit{Remove: trimmed}))
	}
	return err
}

func joinRange(ranges []backend.SeqRange, next backend.SeqRange) []backend.SeqRange {
	if n := len(ranges); n > 0 && ranges[n-1].Last+1 == next.First {
		ranges[n-1].Last = next.Last
		return ranges
	}
	return append(ranges, next)
}

// clean returns the parts of seqs that hold no rewrite that awaits the archiver.
func (n *notes) clean(seqs backend.SeqRange) (parts []backend.SeqRange) {
	for _, dirty := range append(slices.Clone(n.dirty), only(backend.MaxSeq)) {
		if part := overlap(seqs, backend.SeqRange{First: 1, Last: dirty.First - 1}); !empty(part) {
			parts = append(parts, part)
		}
		seqs.First = max(seqs.First, dirty.Last+1)
	}
	return parts
}

// widen joins the outermost gaps to those that touch them from outside the block,
// so that a long expired stretch is one entry.
func (k *Keeper) widen(ctx context.Context, s *snapshot, gaps []backend.SeqRange, floor uint64) error {
	if len(gaps) == 0 {
		return nil
	}
	first, last := &gaps[0], &gaps[len(gaps)-1]
	neighbours, err := k.hot.Read(ctx,
		backend.Read{Log: s.log, Range: backend.SeqRange{First: floor + 1, Last: first.First - 1}, Reverse: true, Limit: 1},
		backend.Read{Log: s.log, Range: only(last.Last + 1), Limit: 1})
	if err != nil {
		return err
	}
	for _, neighbour := range neighbours {
		for _, stored := range neighbour.Entries {
			var e entry
			switch e.parse(stored); {
			case e.gap != Expired:
			case e.Last+1 == first.First:
				first.First = e.First
			case e.First == last.Last+1:
				last.Last = e.Last
			}
		}
	}
	return nil
}
