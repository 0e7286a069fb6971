package scylla

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/gocql/gocql"

	"github.com/lethe/lethe/backend"
)

// A record's write timestamp is firstTimestamp plus its revision.
const (
	firstTimestamp = 1
	dropTimestamp  = firstTimestamp + math.MaxUint32 + 1
)

type recordStatements struct{ write, fetch, drop string }

func newRecordStatements(table string) recordStatements {
	const bucket = " WHERE tenant = ? AND conversation = ? AND bucket = ?"
	return recordStatements{
		// An INSERT would add a row marker, which expires as a second tombstone.
		write: "UPDATE " + table + " USING TIMESTAMP ? AND TTL ? SET record = ?" + bucket + " AND seq = ? AND id = ?",
		fetch: "SELECT seq, id, record, WRITETIME(record) FROM " + table + bucket + " AND seq >= ? AND seq <= ?",
		drop:  "DELETE FROM " + table + " USING TIMESTAMP ?" + bucket,
	}
}

// Write implements [backend.ColdLog].
func (t *Tier) Write(ctx context.Context, log backend.LogID, rows []backend.ColdRow) error {
	var batches batcher[uint64]
	var tenant, conversation any = log.Tenant[:], log.Conversation[:] // boxed once for all rows
	longest := longestTTL(time.Now())
	for i := range rows {
		row := &rows[i]
		switch {
		case len(row.Data) == 0 || row.Seq > backend.MaxSeq:
			return errors.New("lethe: a cold row needs data and a seq up to MaxSeq")
		case row.TTL < 0 || row.TTL > longest:
			return fmt.Errorf("lethe: a TTL of %v is negative or above MaxTTL", row.TTL)
		}
		bucket := row.Seq / backend.BucketSeqs
		batches.add(bucket, len(row.Data), bind(t.records.write,
			firstTimestamp+int64(row.Revision), wholeSeconds(row.TTL), row.Data,
			tenant, conversation, int64(bucket), int64(row.Seq), row.ID[:]))
	}
	return t.client.writeAll(ctx, batches.batches)
}

// Fetch implements [backend.ColdLog].
func (t *Tier) Fetch(ctx context.Context, log backend.LogID, seqs backend.SeqRange) ([]backend.ColdRow, error) {
	if seqs.First > seqs.Last {
		return nil, t.client.ready(ctx)
	}
	bucket := seqs.First / backend.BucketSeqs
	if seqs.Last/backend.BucketSeqs != bucket {
		return nil, errors.New("lethe: a cold read must lie within one bucket")
	}
	var found []backend.ColdRow
	var id []byte
	var foreign bool
	query := bind(t.records.fetch, log.Tenant[:], log.Conversation[:], int64(bucket), int64(seqs.First), int64(seqs.Last))
	err := t.client.readAll(ctx, query, func(rows *gocql.Iter) bool {
		var row backend.ColdRow
		var seq, timestamp int64
		if !rows.Scan(&seq, &id, &row.Data, &timestamp) {
			return false
		}
		if len(id) != len(row.ID) || len(row.Data) == 0 || timestamp < firstTimestamp || timestamp >= dropTimestamp {
			foreign = true
			return false
		}
		row.Seq, row.ID, row.Revision = uint64(seq), [16]byte(id), uint32(timestamp-firstTimestamp)
		found = append(found, row)
		return true
	})
	if err != nil {
		return nil, err
	}
	if foreign {
		return nil, fmt.Errorf("%w: a cold row has an id, value or write timestamp that Lethe did not give it", backend.ErrCorrupt)
	}
	return found, nil
}

// Drop implements [backend.ColdLog]. The server forgets a drop, and so stops
// hiding later writes, once the table's gc_grace_seconds have passed.
func (t *Tier) Drop(ctx context.Context, log backend.LogID, bucket uint64) error {
	drop := bind(t.records.drop, int64(dropTimestamp), log.Tenant[:], log.Conversation[:], int64(bucket))
	return t.client.write(ctx, []statement{drop})
}

// MaxTTL implements [backend.ColdLog]. It shrinks as 2038 nears, and is 0 from
// shortly before 19 January of that year.
func (t *Tier) MaxTTL() time.Duration { return longestTTL(time.Now().Add(24 * time.Hour)) }

// longestTTL is what the server takes at a given time: 20 years, and in
// Cassandra's default storage mode no expiry past a signed 32-bit Unix time.
func longestTTL(at time.Time) time.Duration {
	const twentyYears, clockSkew = 20 * 365 * 24 * time.Hour, time.Hour
	left := time.Unix(math.MaxInt32, 0).Sub(at) - clockSkew
	return max(0, min(twentyYears, left.Truncate(time.Second)))
}

// wholeSeconds rounds up, because a TTL of 0 would keep the row forever.
func wholeSeconds(ttl time.Duration) int32 { return int32((ttl + time.Second - 1) / time.Second) }
