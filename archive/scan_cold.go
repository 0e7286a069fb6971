package archive

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/table"
	"github.com/lethe/lethe/internal/wire"
	"github.com/lethe/lethe/keyring"
)

const (
	// maxDeadFetch is the most unwanted rows that a fetch reads across. Expired
	// rows are tombstones, of which a CQL server scans only so many.
	maxDeadFetch = 64

	// A fetch has at most maxLargeFetch rows above largeRow bytes, which bounds
	// its memory and keeps it within a CQL frame.
	largeRow      = 32 << 10
	maxLargeFetch = 8
)

// eachBucket visits the ledger's buckets that overlap seqs.
func (k *Keeper) eachBucket(ctx context.Context, log backend.LogID, seqs backend.SeqRange, reverse bool, visit func(*bucketRuns) error) error {
	first, last := bucketOf(seqs.First), bucketOf(seqs.Last)
	span := backend.Span{
		Partition: ledgerPartition(log), From: bucketName(first), To: bucketName(last + 1),
		Reverse: reverse, Limit: int(min(last-first+2, 4)),
	}
	return table.Each(ctx, k.data, span, func(row backend.Row) error {
		b, err := parseRuns(wire.ParseOrdered(row.Name[len(ledgerBucket):]), row.Value)
		if err != nil {
			return err
		}
		return visit(b)
	})
}

// cold visits archived seqs, guided by the ledger.
func (s *scan) cold(ctx context.Context, seqs backend.SeqRange) error {
	if empty(seqs) {
		return nil
	}
	if s.k.cold == nil {
		return fmt.Errorf("%w: the conversation has a cold tier, and this backend has none", backend.ErrUnsafe)
	}
	step := uint64(s.step)
	err := s.k.eachBucket(ctx, s.log.id, seqs, s.reverse, func(b *bucketRuns) error {
		runs := b.runs
		if s.reverse {
			slices.Reverse(runs)
		}
		var rows []backend.ColdRow
		fetched := backend.SeqRange{First: 1}
		for i := 0; i < len(runs); {
			r := &runs[i]
			part := overlap(r.SeqRange, seqs)
			if empty(part) {
				i++
				continue
			}
			skipped := s.before(seqs, part)
			err := s.unaccounted(ctx, skipped)
			if !empty(skipped) {
				seqs = s.past(seqs, skipped)
			}
			switch {
			case err != nil:
			case r.gap != Unused:
				err = s.visit(gapEntry(part, r.gap))
			case !s.wanted(r):
				err = s.visit(gapEntry(part, Expired))
			default:
				if empty(overlap(part, fetched)) {
					fetched, step = s.window(runs[i:], seqs, step), min(2*step, maxScanStep)
					if rows, err = s.k.cold.Fetch(ctx, s.log.id, fetched); err != nil {
						return err
					}
				}
				part = overlap(part, fetched)
				err = s.rows(ctx, r, part, rows)
			}
			if err != nil {
				return err
			}
			seqs = s.past(seqs, part)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return s.unaccounted(ctx, seqs)
}

func (s *scan) wanted(r *run) bool {
	if s.wants != nil {
		return s.wants(r)
	}
	return r.until == 0 || r.until > s.now
}

// window returns up to size seqs to fetch at once, from the start of seqs on. That
// start is in the first of runs.
func (s *scan) window(runs []run, seqs backend.SeqRange, size uint64) (window backend.SeqRange) {
	seqs = s.leading(seqs, size)
	dead, large := uint64(0), uint64(0)
	for i := range runs {
		r := &runs[i]
		part := overlap(r.SeqRange, seqs)
		if empty(part) {
			break
		}
		if r.large {
			if large == maxLargeFetch {
				break
			}
			part = s.leading(part, maxLargeFetch-large)
			large += part.Last - part.First + 1
		}
		if i == 0 {
			window = part
		} else if r.gap == Unused && s.wanted(r) {
			window = backend.SeqRange{First: min(window.First, part.First), Last: max(window.Last, part.Last)}
		} else if dead += part.Last - part.First + 1; dead > maxDeadFetch {
			break
		}
		if part != overlap(r.SeqRange, seqs) {
			break
		}
	}
	return window
}

// leading returns the first count of seqs, in the scan's direction.
func (s *scan) leading(seqs backend.SeqRange, count uint64) backend.SeqRange {
	if s.reverse {
		seqs.First = max(seqs.First, seqs.Last-min(seqs.Last, count-1))
	} else {
		seqs.Last = min(seqs.Last, seqs.First+count-1)
	}
	return seqs
}

// window returns what to fetch at once for the rows from the start of seqs on.
func (b *bucketRuns) window(seqs backend.SeqRange, now backend.Time) backend.SeqRange {
	i := slices.IndexFunc(b.runs, func(r run) bool { return r.First <= seqs.First && seqs.First <= r.Last })
	if i < 0 {
		return only(seqs.First)
	}
	return (&scan{now: now}).window(b.runs[i:], seqs, maxScanStep)
}

// rowsAt returns the rows of one seq: more than one if records clash.
func rowsAt(rows []backend.ColdRow, seq uint64) []backend.ColdRow {
	bySeq := func(row backend.ColdRow, seq uint64) int { return cmp.Compare(row.Seq, seq) }
	first, _ := slices.BinarySearchFunc(rows, seq, bySeq)
	end, _ := slices.BinarySearchFunc(rows, seq+1, bySeq)
	return rows[first:end]
}

// rows visits seqs of one run, from rows that were fetched for them.
func (s *scan) rows(ctx context.Context, r *run, seqs backend.SeqRange, rows []backend.ColdRow) error {
	var e entry
	for n := range seqs.Last - seqs.First + 1 {
		seq := seqs.First + n
		if s.reverse {
			seq = seqs.Last - n
		}
		switch found := rowsAt(rows, seq); {
		case len(found) > 1:
			e = *damagedEntry(only(seq), ErrSeqConflict)
		case len(found) == 1:
			if e.parse(backend.Entry{Seq: seq, Data: found[0].Data}); e.gap != Unused {
				e = *damagedEntry(only(seq), backend.ErrCorrupt)
			}
		case r.until != 0 && r.until <= s.now && !r.kept:
			e = *gapEntry(only(seq), Expired)
		default:
			if err := s.unaccounted(ctx, only(seq)); err != nil {
				return err
			}
			continue
		}
		if err := s.visit(&e); err != nil {
			return err
		}
	}
	return nil
}

// unaccounted visits archived seqs that the cold tier does not have. They are
// lost, unless an erasure has just dropped them.
func (s *scan) unaccounted(ctx context.Context, seqs backend.SeqRange) error {
	if empty(seqs) {
		return nil
	}
	ledger, err := s.k.readLedger(ctx, s.log.id)
	if err != nil {
		return err
	}
	if ledger.erased {
		return keyring.ErrErased
	}
	return s.missing(seqs)
}
