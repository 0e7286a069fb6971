package archive

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/wire"
)

// ledger is a conversation's durable account of the cold tier: its head, and for
// each bucket which seqs should have a row until when. Rows vanish by TTL; the
// ledger has none, and is what tells expired from lost. It is written after the
// rows, by compare-and-swap.
type ledger struct {
	log      backend.LogID
	seq      uint64
	time     backend.Time
	rewrites uint64
	erased   bool

	storedHead []byte
	buckets    []*bucketRuns
}

// run is consecutive seqs with the same fate.
type run struct {
	backend.SeqRange
	// gap is Unused if the seqs have rows.
	gap Status
	// until is a moment by which all of the rows have expired, or 0 for never. It
	// is within half the grace of each expiry, so none has vanished before it.
	until backend.Time
	// untimed rows have no TTL although they expire: they are held, or outlive
	// the longest TTL.
	untimed bool
	kept    bool
	// large rows are fetched a few at a time.
	large bool
}

type bucketRuns struct {
	bucket uint64
	stored []byte
	runs   []run
}

const (
	ledgerHead   = "head"
	ledgerBucket = "b"

	runUntimed = 0x10
	runKept    = 0x20
	runLarge   = 0x40
)

func ledgerPartition(log backend.LogID) string {
	return "ledger/" + string(log.Tenant[:]) + string(log.Conversation[:])
}

func bucketName(bucket uint64) string { return ledgerBucket + wire.Ordered(bucket) }

func bucketOf(seq uint64) uint64 { return seq / backend.BucketSeqs }

func seqsOf(bucket uint64) backend.SeqRange {
	return backend.SeqRange{First: max(1, bucket*backend.BucketSeqs), Last: (bucket+1)*backend.BucketSeqs - 1}
}

func overlap(a, b backend.SeqRange) backend.SeqRange {
	return backend.SeqRange{First: max(a.First, b.First), Last: min(a.Last, b.Last)}
}

func empty(seqs backend.SeqRange) bool { return seqs.First > seqs.Last }

// byBucket cuts a range where buckets end.
func byBucket(seqs backend.SeqRange) iter.Seq[backend.SeqRange] {
	return func(yield func(backend.SeqRange) bool) {
		for !empty(seqs) {
			part := overlap(seqs, seqsOf(bucketOf(seqs.First)))
			if !yield(part) {
				return
			}
			seqs.First = part.Last + 1
		}
	}
}

// readLedger reads a ledger's head and the given buckets.
func (k *Keeper) readLedger(ctx context.Context, log backend.LogID, buckets ...uint64) (*ledger, error) {
	keys := []backend.Key{{Partition: ledgerPartition(log), Name: ledgerHead}}
	for _, bucket := range buckets {
		keys = append(keys, backend.Key{Partition: keys[0].Partition, Name: bucketName(bucket)})
	}
	values, err := k.data.Get(ctx, keys...)
	if err != nil {
		return nil, err
	}
	l := &ledger{log: log, storedHead: values[0]}
	if l.storedHead != nil {
		r := wire.Open(l.storedHead)
		l.seq, l.time, l.rewrites, l.erased = r.Uint(), backend.Time(r.Uint()), r.Uint(), r.Uint() != 0
		if r.Err() != nil {
			return nil, fmt.Errorf("a conversation's archived head: %w", r.Err())
		}
	}
	for i, bucket := range buckets {
		b, err := parseRuns(bucket, values[i+1])
		if err != nil {
			return nil, err
		}
		l.buckets = append(l.buckets, b)
	}
	return l, nil
}

// writeLedger stores l, if nobody else has since it was read.
func (k *Keeper) writeLedger(ctx context.Context, l *ledger) error {
	erased := uint64(0)
	if l.erased {
		erased = 1
	}
	head := wire.AppendUints([]byte{wire.Format}, l.seq, uint64(l.time), l.rewrites, erased)
	changes := []backend.Change{{Name: ledgerHead, Old: l.storedHead, New: head}}
	for _, b := range l.buckets {
		if encoded := b.encode(); !bytes.Equal(encoded, b.stored) {
			changes = append(changes, backend.Change{Name: bucketName(b.bucket), Old: b.stored, New: encoded})
		}
	}
	if len(changes) == 1 && bytes.Equal(head, l.storedHead) {
		return nil
	}
	return k.data.Swap(ctx, ledgerPartition(l.log), changes...)
}

func (l *ledger) bucket(seq uint64) *bucketRuns {
	return l.buckets[slices.IndexFunc(l.buckets, func(b *bucketRuns) bool { return b.bucket == bucketOf(seq) })]
}

// A run is stored as: seqs skipped before it, length, flags, until in milliseconds.
func (b *bucketRuns) encode() []byte {
	if len(b.runs) == 0 {
		return nil
	}
	data, next := []byte{wire.Format}, b.bucket*backend.BucketSeqs
	for _, r := range b.runs {
		flags := uint64(r.gap)
		if r.untimed {
			flags |= runUntimed
		}
		if r.kept {
			flags |= runKept
		}
		if r.large {
			flags |= runLarge
		}
		data = wire.AppendUints(data, r.First-next, r.Last-r.First, flags, uint64(r.until/1000))
		next = r.Last + 1
	}
	return finishEntry(b.bucket, slices.Insert(data, 1, 0, 0, 0, 0)).Data
}

func parseRuns(bucket uint64, data []byte) (*bucketRuns, error) {
	b := &bucketRuns{bucket: bucket, stored: data}
	if data == nil {
		return b, nil
	}
	r, next := openChecked(bucket, data), bucket*backend.BucketSeqs
	for len(r.Rest()) > 0 {
		skip, length, flags, until := r.Uint(), r.Uint(), r.Uint(), r.Uint()
		if max(skip, length) >= backend.BucketSeqs || bucketOf(next+skip+length) != bucket {
			r.Fail()
		}
		b.runs = append(b.runs, run{
			SeqRange: backend.SeqRange{First: next + skip, Last: next + skip + length},
			gap:      Status(flags & 0xf), until: backend.Time(until * 1000),
			untimed: flags&runUntimed != 0, kept: flags&runKept != 0, large: flags&runLarge != 0,
		})
		next += skip + length + 1
	}
	if r.Err() != nil {
		return nil, fmt.Errorf("the ledger of bucket %d: %w", bucket, r.Err())
	}
	return b, nil
}

// set gives the seqs of r its fate.
func (b *bucketRuns) set(r run) {
	if n := len(b.runs); n == 0 || b.runs[n-1].Last < r.First {
		b.runs = appendRun(b.runs, r)
		return
	}
	var before, after []run
	for _, old := range b.runs {
		if head := old; old.First < r.First {
			head.Last = min(old.Last, r.First-1)
			before = append(before, head)
		}
		if tail := old; old.Last > r.Last {
			tail.First = max(old.First, r.Last+1)
			after = append(after, tail)
		}
	}
	b.runs = appendRun(before, r)
	for _, tail := range after {
		b.runs = appendRun(b.runs, tail)
	}
}

func appendRun(runs []run, r run) []run {
	if n := len(runs); n > 0 && runs[n-1].Last+1 == r.First {
		joined := r
		if joined.SeqRange = runs[n-1].SeqRange; joined == runs[n-1] {
			runs[n-1].Last = r.Last
			return runs
		}
	}
	return append(runs, r)
}

// vanished reports whether the TTLs of r's rows have all run out.
func (r *run) vanished(now backend.Time, grace time.Duration) bool {
	return r.gap == Unused && !r.untimed && r.until != 0 && r.until.Add(grace) <= now
}

// collapse turns runs whose rows have vanished into gaps, which join up.
func (b *bucketRuns) collapse(now backend.Time, grace time.Duration) {
	var runs []run
	for _, r := range b.runs {
		if r.vanished(now, grace) {
			r = run{SeqRange: r.SeqRange, gap: Expired}
		}
		runs = appendRun(runs, r)
	}
	b.runs = runs
}

// nextReview is when the bucket next needs attention, or 0: when untimed rows
// expire at or after from, or when its last TTL runs out.
func (b *bucketRuns) nextReview(from backend.Time, grace time.Duration) (due backend.Time) {
	for _, r := range b.runs {
		if r.gap == Unused && r.until != 0 && !r.untimed {
			due = max(due, r.until.Add(grace))
		}
	}
	for _, r := range b.runs {
		if r.untimed && r.until >= from && (due == 0 || r.until < due) {
			due = r.until
		}
	}
	return due
}

// roundUp rounds t up to a multiple of the largest power of two, in milliseconds,
// that is at most step and at most an hour.
func roundUp(t backend.Time, step time.Duration) backend.Time {
	unit := time.Millisecond
	for 2*unit <= min(step, time.Hour) {
		unit *= 2
	}
	size := backend.Time(0).Add(unit)
	return (t + size - 1) / size * size
}
