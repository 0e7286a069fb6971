// Package table has the loops that every user of a backend.Table needs.
package table

import (
	"bytes"
	"context"
	"errors"
	"hash/crc32"
	"iter"

	"github.com/lethe/lethe/backend"
)

// pageRows is how many rows one scan asks for.
const pageRows = 256

// Shard spreads names evenly over count partitions.
func Shard(name string, count int) byte {
	return byte(crc32.ChecksumIEEE([]byte(name)) % uint32(count))
}

// Get returns one row's value, or nil.
func Get(ctx context.Context, t backend.Table, key backend.Key) ([]byte, error) {
	values, err := t.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	return values[0], nil
}

// Retry calls try until it does not lose a compare-and-swap.
func Retry(ctx context.Context, try func() error) error {
	for {
		if err := try(); !errors.Is(err, backend.ErrConflict) {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
}

// Update replaces a row by change(its value), again if another writer came
// between. A nil value is an absent row.
func Update(ctx context.Context, t backend.Table, key backend.Key, change func(old []byte) ([]byte, error)) error {
	return Retry(ctx, func() error {
		old, err := Get(ctx, t, key)
		if err != nil {
			return err
		}
		value, err := change(old)
		if err != nil || bytes.Equal(value, old) {
			return err
		}
		return t.Swap(ctx, key.Partition, backend.Change{Name: key.Name, Old: old, New: value})
	})
}

// Prefix selects the rows of a partition whose names start with prefix.
func Prefix(partition, prefix string) backend.Span {
	end := []byte(prefix)
	for len(end) > 0 && end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	if len(end) > 0 {
		end[len(end)-1]++
	}
	return backend.Span{Partition: partition, From: prefix, To: string(end)}
}

// Pages yields the rows of span a page at a time, and stops after an error.
// span.Limit, if set, is the size of the first page.
func Pages(ctx context.Context, t backend.Table, span backend.Span) iter.Seq2[[]backend.Row, error] {
	return func(yield func([]backend.Row, error) bool) {
		if span.Limit == 0 {
			span.Limit = pageRows
		}
		for {
			rows, err := t.Scan(ctx, span)
			if err == nil && len(rows) == 0 {
				return
			}
			if !yield(rows, err) || err != nil || len(rows) < span.Limit {
				return
			}
			if last := rows[len(rows)-1].Name; span.Reverse {
				span.To = last
			} else {
				span.From = last + "\x00"
			}
			span.Limit = pageRows
		}
	}
}

// Each visits the rows of span until visit fails.
func Each(ctx context.Context, t backend.Table, span backend.Span, visit func(backend.Row) error) error {
	for rows, err := range Pages(ctx, t, span) {
		if err != nil {
			return err
		}
		for _, row := range rows {
			if err := visit(row); err != nil {
				return err
			}
		}
	}
	return nil
}

// Clear deletes the rows of span from a partition that is written with Swap.
func Clear(ctx context.Context, t backend.Table, span backend.Span) (deleted int, err error) {
	err = Retry(ctx, func() error {
		for rows, err := range Pages(ctx, t, span) {
			if err != nil {
				return err
			}
			changes := make([]backend.Change, len(rows))
			for i, row := range rows {
				changes[i] = backend.Change{Name: row.Name, Old: row.Value}
			}
			if err := t.Swap(ctx, span.Partition, changes...); err != nil {
				return err
			}
			deleted += len(rows)
		}
		return nil
	})
	return deleted, err
}
