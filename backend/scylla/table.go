package scylla

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gocql/gocql"

	"github.com/lethe/lethe/backend"
)

const (
	namesPerGet  = 100 // ScyllaDB's default limit for IN
	scanPageRows = 1024
)

// table is a [backend.Table].
//
// Cassandra fails a read that meets 100,000 tombstones, so a deleted row is not
// one. It is an empty value, which a scan pages past like any row, with a TTL
// just above gc_grace_seconds. The server counts that grace from the write, so
// by the time the value expires it is purgeable, and no read counts it.
type table struct {
	client    *client
	deleteTTL time.Duration
	turns     *turns

	get, scan, put, swapPresent, swapAbsent string
}

func newTable(c *client, name string, gcGrace time.Duration) *table {
	const set = " SET value = ? WHERE part = ? AND name = ?"
	selectRows := "SELECT name, value FROM " + name + " WHERE part = ?"
	return &table{
		client:      c,
		deleteTTL:   gcGrace + time.Second,
		turns:       newTurns(),
		get:         selectRows + " AND name IN ?",
		scan:        selectRows,
		put:         "UPDATE " + name + " USING TIMESTAMP ? AND TTL ?" + set,
		swapPresent: "UPDATE " + name + " USING TTL ?" + set + " IF value = ?",
		swapAbsent:  "UPDATE " + name + " USING TTL ?" + set + " IF value IN (null, 0x)",
	}
}

// cell returns what to store for a value, which is nil to delete the row.
func (t *table) cell(value []byte) (ttl int32, stored []byte) {
	if value != nil {
		return 0, value
	}
	if t.deleteTTL > longestTTL(time.Now()) {
		return 0, []byte{}
	}
	return wholeSeconds(t.deleteTTL), []byte{}
}

func (t *table) Get(ctx context.Context, keys ...backend.Key) ([][]byte, error) {
	if err := t.client.ready(ctx); err != nil {
		return nil, err
	}
	places := make(map[backend.Key][]int, len(keys))
	names := map[string][]string{}
	for i, key := range keys {
		if err := checkRow(key); err != nil {
			return nil, err
		}
		if places[key] == nil {
			names[key.Partition] = append(names[key.Partition], key.Name)
		}
		places[key] = append(places[key], i)
	}
	type lookup struct {
		partition string
		names     []string
	}
	var lookups []lookup
	for partition, all := range names {
		for some := range slices.Chunk(all, namesPerGet) {
			lookups = append(lookups, lookup{partition, some})
		}
	}
	values := make([][]byte, len(keys))
	err := forEach(lookups, func(l lookup) error {
		return t.client.readAll(ctx, bind(t.get, l.partition, l.names), liveRows(l.partition, func(row backend.Row) {
			for n, i := range places[row.Key] {
				if n > 0 {
					row.Value = bytes.Clone(row.Value)
				}
				values[i] = row.Value
			}
		}))
	})
	if err != nil {
		return nil, err
	}
	return values, nil
}

func (t *table) Scan(ctx context.Context, span backend.Span) ([]backend.Row, error) {
	if !validName(span.Partition) || span.Limit < 1 {
		return nil, errors.New("lethe: a scan needs a partition and a limit of at least 1")
	}
	if span.To != "" && span.From >= span.To {
		return nil, t.client.ready(ctx)
	}
	query := t.scanStatement(span)
	var found []backend.Row
	collect := liveRows(span.Partition, func(row backend.Row) { found = append(found, row) })
	var state []byte
	// Pages grow, so that a run of deleted rows takes few round trips.
	for size := min(span.Limit, scanPageRows); ; size = min(4*size, scanPageRows) {
		var err error
		if state, err = t.client.readPage(ctx, query, size, state, collect); err != nil {
			return nil, err
		}
		if len(found) >= span.Limit || len(state) == 0 {
			return found[:min(len(found), span.Limit)], nil
		}
	}
}

func (t *table) scanStatement(span backend.Span) statement {
	query := bind(t.scan, span.Partition)
	if span.From != "" {
		query = statement{query.cql + " AND name >= ?", append(query.args, span.From)}
	}
	if span.To != "" {
		query = statement{query.cql + " AND name < ?", append(query.args, span.To)}
	}
	if span.Reverse {
		query.cql += " ORDER BY name DESC"
	}
	return query
}

// liveRows returns a row reader that passes on the rows that are not deleted.
func liveRows(partition string, use func(backend.Row)) func(*gocql.Iter) bool {
	return func(rows *gocql.Iter) bool {
		row := backend.Row{Key: backend.Key{Partition: partition}}
		more := rows.Scan(&row.Name, &row.Value)
		if more && len(row.Value) > 0 {
			use(row)
		}
		return more
	}
}

// Put orders writes to a row by this process's clock, made strictly rising.
// Between processes, the one whose clock reads later wins.
func (t *table) Put(ctx context.Context, rows ...backend.Row) error {
	var batches batcher[string]
	for _, row := range rows {
		if err := checkRow(row.Key, row.Value); err != nil {
			return err
		}
		ttl, value := t.cell(row.Value)
		batches.add(row.Partition, len(row.Partition)+len(row.Name)+len(value),
			bind(t.put, nextTimestamp(time.Now()), ttl, value, row.Partition, row.Name))
	}
	return t.client.writeAll(ctx, batches.batches)
}

// lastTimestamp is shared by all tiers, so that the order holds across a reopen.
var lastTimestamp atomic.Int64

func nextTimestamp(now time.Time) int64 {
	for {
		last := lastTimestamp.Load()
		if next := max(last+1, now.UnixMicro()); lastTimestamp.CompareAndSwap(last, next) {
			return next
		}
	}
}

func validName(name string) bool { return name != "" && len(name) <= backend.MaxKeyBytes }

func checkRow(key backend.Key, values ...[]byte) error {
	if !validName(key.Partition) || !validName(key.Name) {
		return fmt.Errorf("lethe: a partition or row name must have 1 to %d bytes", backend.MaxKeyBytes)
	}
	for _, value := range values {
		if value != nil && len(value) == 0 {
			return errors.New("lethe: a row's value must not be empty")
		}
	}
	return nil
}
