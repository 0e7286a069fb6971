package backend

import (
	"context"
	"time"
)

// BucketSeqs is the number of seqs in a bucket, the unit that a [ColdLog]
// partitions by and drops. Seq s is in bucket s / BucketSeqs.
const BucketSeqs = 1024

// ColdLog keeps archived records until their TTL ends. A read sees every write
// that returned before it began.
type ColdLog interface {
	// Write stores rows, which are in rising order of seq. Of the writes to one
	// seq and id, the one with the highest revision wins, with its TTL, in any
	// order of arrival. After an error, any of the rows may have been written.
	Write(ctx context.Context, log LogID, rows []ColdRow) error

	// Fetch returns all unexpired rows in a range that lies within one bucket,
	// in rising order of seq. Their TTL is not filled in.
	Fetch(ctx context.Context, log LogID, seqs SeqRange) ([]ColdRow, error)

	// Drop removes a bucket for good: no later Write to it becomes visible.
	Drop(ctx context.Context, log LogID, bucket uint64) error

	// MaxTTL is the longest TTL that Write takes now and for the next day.
	MaxTTL() time.Duration
}

// ColdRow is one version of a record. Rows with different ids at one seq are
// both kept.
type ColdRow struct {
	Seq      uint64
	ID       [16]byte
	Revision uint32
	Data     []byte        // not empty
	TTL      time.Duration // rounded up to whole seconds; 0 keeps the row
}
