package archive

import (
	"context"
	"slices"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/table"
)

// allBuckets is the tag of a review that puts back the marks of a whole log.
const allBuckets = backend.MaxSeq

// review collapses a bucket's ledger, and gives a TTL to expired rows that have
// none and are not held.
func (k *Keeper) review(ctx context.Context, mark backend.Mark) (next []backend.Mark, err error) {
	now, err := k.node.TrustedNow()
	if err != nil {
		return nil, err
	}
	schedule := func(b *bucketRuns, from backend.Time) {
		if due := b.nextReview(from, k.config.Grace); due != 0 {
			next = append(next, backend.Mark{Queue: queueReview, Log: mark.Log, Tag: b.bucket, Due: due})
		}
	}
	if mark.Tag == allBuckets {
		err := k.eachBucket(ctx, mark.Log, everything, false, func(b *bucketRuns) error {
			schedule(b, 0)
			return nil
		})
		return next, err
	}
	ledger, err := k.readLedger(ctx, mark.Log, mark.Tag)
	if err != nil || ledger.erased {
		return nil, err
	}
	// A server that takes no TTL would have the same rows rewritten without end.
	if k.cold.MaxTTL() > 0 && slices.ContainsFunc(ledger.buckets[0].runs, func(r run) bool { return r.untimed && r.until <= now }) {
		if err := k.align(ctx, conversationLog{id: mark.Log}, seqsOf(mark.Tag), now, nil); err != nil {
			return nil, err
		}
	}
	err = table.Retry(ctx, func() error {
		if ledger, err = k.readLedger(ctx, mark.Log, mark.Tag); err != nil {
			return err
		}
		if ledger.buckets[0].stored == nil {
			return nil // erased meanwhile
		}
		ledger.buckets[0].collapse(now, k.config.Grace)
		return k.writeLedger(ctx, ledger)
	})
	if err != nil {
		return nil, err
	}
	schedule(ledger.buckets[0], now+1)
	return next, nil
}
