package archive

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/keyring"
)

// archiveBatch is the most seqs by which one step moves a conversation's ledger.
const archiveBatch = 1024

// archive copies a log's new and rewritten records to the cold tier. It is the
// only writer of that tier, needs no key, and is safe beside a copy of itself:
// rows carry their record's stamp, and the ledger and the notes are swapped.
func (k *Keeper) archive(ctx context.Context, l conversationLog) error {
	s, err := k.state(ctx, l)
	for goal := s.Head; err == nil && s.Gate != backend.GateErased && (s.archived < goal || len(s.dirty) > 0); {
		if s, err = k.archiveStep(ctx, l, s); errors.Is(err, backend.ErrConflict) {
			s, err = k.state(ctx, l)
		}
		goal = min(goal, s.Head)
	}
	return err
}

// archiveStep archives one batch, chosen by a state that may be out of date, and
// returns the state after it.
func (k *Keeper) archiveStep(ctx context.Context, l conversationLog, planned snapshot) (snapshot, error) {
	seqs := backend.SeqRange{First: planned.archived + 1, Last: backend.MaxSeq}
	rewritten := len(planned.dirty) > 0
	if rewritten {
		seqs = planned.dirty[0]
	}
	s, slice, err := k.read(ctx, l, backend.Read{Range: seqs, Limit: archiveBatch + 1})
	if err != nil || s.Version != planned.Version {
		return s, err
	}
	seqs.Last = min(seqs.Last, s.Head)
	entries, seqs, stuck := batchOf(slice, seqs, rewritten)
	if empty(seqs) {
		return s, stuck
	}
	var buckets []uint64
	for i := range entries {
		for part := range byBucket(entries[i].SeqRange) {
			buckets = append(buckets, bucketOf(part.First))
		}
		buckets = slices.Compact(buckets)
	}
	ledger, err := k.readLedger(ctx, l.id, buckets...)
	if err == nil {
		err = k.checkLedger(ctx, l, &s, ledger)
	}
	if err != nil {
		return s, err
	}
	// Holds are read after the entries: a hold that this misses will find them.
	restamped, err := k.restamps(ctx, &s, entries, ledger)
	if err != nil {
		return s, err
	}
	if len(restamped) > 0 {
		return s, k.putRewrites(ctx, &s, restamped)
	}
	change, err := k.writeCold(ctx, &s, entries, ledger)
	if err != nil {
		return s, err
	}
	if !rewritten {
		s.archived = seqs.Last
	} else if s.dirty[0].First = seqs.Last + 1; empty(s.dirty[0]) {
		s.dirty = s.dirty[1:]
	}
	if overlay := overlap(seqs, backend.SeqRange{First: 1, Last: s.floor}); !empty(overlay) {
		change.Remove = []backend.SeqRange{overlay}
	}
	if err := k.edit(ctx, &s, change); err != nil {
		return s, err
	}
	return s, stuck
}

// batchOf returns the entries to archive and the seqs that they settle. It stops
// before a record that is missing, damaged or doubled, and says so.
func batchOf(slice backend.Slice, seqs backend.SeqRange, sparse bool) (entries []entry, done backend.SeqRange, stuck error) {
	done = backend.SeqRange{First: seqs.First, Last: seqs.First - 1}
	entries = make([]entry, 0, len(slice.Entries))
	for i, stored := range slice.Entries {
		var e entry
		switch e.parse(stored); {
		case doubled(slice.Entries, i):
			return entries, done, &RecordError{Seq: stored.Seq, Err: ErrSeqConflict}
		case !sparse && e.First != done.Last+1:
			return entries, done, &RecordError{Seq: done.Last + 1, Err: errMissing}
		case e.damage != nil:
			return entries, done, e.damage
		case i > 0 && e.Last-entries[0].First >= archiveBatch:
			return entries, done, nil
		}
		// The sweeper makes expired gaps of archived records only.
		if done.Last = e.Last; e.gap == Expired && sparse {
			e.Last = e.First - 1
		}
		entries = append(entries, e)
	}
	if !slice.More && done.Last < seqs.Last {
		if !sparse {
			return entries, done, &RecordError{Seq: done.Last + 1, Err: errMissing}
		}
		done.Last = seqs.Last
	}
	return entries, done, nil
}

// checkLedger makes sure that s is not older than what has been archived.
func (k *Keeper) checkLedger(ctx context.Context, l conversationLog, s *snapshot, ledger *ledger) error {
	switch {
	case ledger.erased:
		return keyring.ErrErased
	case max(ledger.seq, s.base) < s.archived:
		return &RecordError{Seq: ledger.seq + 1, Err: errors.New("the cold tier has lost what was archived")}
	case ledger.rewrites <= s.rewrites:
		return nil
	}
	now, err := k.state(ctx, l)
	if err != nil {
		return err
	}
	if now.Version != s.Version {
		return backend.ErrConflict
	}
	return fmt.Errorf("%w: the hot tier is behind the cold tier and does not say so", backend.ErrCorrupt)
}

// restamps returns the records that must get a new stamp before they are written:
// those whose hold has come or gone, and those that would not beat their own row.
// It refuses a record whose seq the cold tier has given to another.
func (k *Keeper) restamps(ctx context.Context, s *snapshot, entries []entry, ledger *ledger) (restamped []backend.Entry, err error) {
	if len(entries) == 0 {
		return nil, nil
	}
	held, err := k.cover(ctx, s.log)
	if err != nil {
		return nil, err
	}
	var rows []backend.ColdRow
	fetched, last := backend.SeqRange{First: 1}, min(entries[len(entries)-1].Last, ledger.seq)
	for i := range entries {
		e := &entries[i]
		if !e.isRecord() {
			continue
		}
		if e.First <= last && e.First > fetched.Last {
			fetched = ledger.bucket(e.First).window(backend.SeqRange{First: e.First, Last: last}, k.node.Now())
			if rows, err = k.cold.Fetch(ctx, s.log, fetched); err != nil {
				return nil, err
			}
		}
		beaten := false
		for _, row := range rowsAt(rows, e.First) {
			if row.ID != e.id {
				return nil, &RecordError{Seq: e.First, Err: ErrSeqConflict}
			}
			if beaten = row.Revision >= e.stamp && !bytes.Equal(row.Data, e.data); beaten {
				e.stamp = row.Revision
			}
		}
		if keep := held.keeps(&e.header); beaten || keep != e.kept {
			restamped = append(restamped, e.restamp(keep))
		}
	}
	return restamped, nil
}

// writeCold writes the rows, then the ledger. It returns the marks that they need.
func (k *Keeper) writeCold(ctx context.Context, s *snapshot, entries []entry, ledger *ledger) (change backend.Edit, err error) {
	now, err := k.node.TrustedNow()
	if err != nil {
		return change, err
	}
	rows, maxTTL := make([]backend.ColdRow, 0, len(entries)), k.cold.MaxTTL()
	written := map[uint64]*bucketRuns{}
	for _, b := range ledger.buckets {
		written[b.bucket] = &bucketRuns{}
	}
	for i := range entries {
		e := &entries[i]
		fate := run{gap: e.gap, large: len(e.data) > largeRow}
		if e.isRecord() {
			row := backend.ColdRow{Seq: e.First, ID: e.id, Revision: e.stamp, Data: e.data}
			if e.expiry != 0 {
				// From the record's own expiry, so that a late write is not kept longer.
				row.TTL = max(e.expiry.Add(k.config.Grace).Sub(now), time.Second)
				fate.until, fate.kept = roundUp(e.expiry, k.config.Grace/2), e.kept
				if fate.untimed = e.kept || row.TTL > maxTTL; fate.untimed {
					row.TTL = 0
				}
			}
			rows, ledger.time = append(rows, row), max(ledger.time, e.committed)
			if e.First > s.floor {
				change.Marks = k.markSweep(change.Marks, 0, s.log, e.First, &e.header)
			}
		}
		for fate.SeqRange = range byBucket(e.SeqRange) {
			ledger.bucket(fate.First).set(fate)
			written[bucketOf(fate.First)].set(fate)
		}
		ledger.seq = max(ledger.seq, e.Last)
	}
	if len(rows) > 0 {
		if err := k.cold.Write(ctx, s.log, rows); err != nil {
			return change, err
		}
	}
	ledger.rewrites = s.rewrites
	for _, b := range ledger.buckets {
		b.collapse(now, k.config.Grace)
		// The other runs have their marks. Marking them again could have a review
		// that rewrites records ask for itself without end.
		written[b.bucket].collapse(now, k.config.Grace)
		if due := written[b.bucket].nextReview(0, k.config.Grace); due != 0 {
			change.Marks = append(change.Marks, backend.Mark{Queue: queueReview, Log: s.log, Tag: b.bucket, Due: due})
		}
	}
	return change, k.writeLedger(ctx, ledger)
}
