package embedded

import (
	"bytes"
	"context"
	"fmt"
	"hash/maphash"
	"sync"

	"github.com/lethe/lethe/backend"
)

// stripes gives names a lock each, more or less, in bounded memory.
type stripes [256]sync.Mutex

var hashSeed = maphash.MakeSeed()

func (s *stripes) of(name string) *sync.Mutex {
	return &s[maphash.String(hashSeed, name)%uint64(len(s))]
}

type table struct {
	engine     *engine
	partitions stripes
}

func (t *table) Get(ctx context.Context, keys ...backend.Key) ([][]byte, error) {
	values := make([][]byte, len(keys))
	err := t.engine.read(ctx, func(v *view) (err error) {
		key := make([]byte, 0, 96)
		for i := range keys {
			key = appendRowKey(key[:0], keys[i].Partition, keys[i].Name)
			if values[i], err = get(v.snapshot, key); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return values, nil
}

func (t *table) Scan(ctx context.Context, span backend.Span) ([]backend.Row, error) {
	prefix := appendRowKey(nil, span.Partition, "")
	lower, upper := appendRowKey(nil, span.Partition, span.From), afterPrefix(prefix)
	if span.To != "" {
		upper = appendRowKey(nil, span.Partition, span.To)
	}
	var rows []backend.Row
	err := t.engine.read(ctx, func(v *view) error {
		if span.Limit < 1 {
			return fmt.Errorf("%w: a scan with a limit below 1", errBadInput)
		}
		return scan(v.snapshot, lower, upper, span.Reverse, func(key, value []byte) bool {
			name := string(key[len(prefix):])
			rows = append(rows, backend.Row{Key: backend.Key{Partition: span.Partition, Name: name}, Value: bytes.Clone(value)})
			return len(rows) < span.Limit
		})
	})
	if err != nil {
		return nil, err
	}
	return rows, nil
}

func (t *table) Swap(ctx context.Context, partition string, changes ...backend.Change) error {
	return t.engine.write(ctx, t.partitions.of(partition), func(c *commit) error {
		key := make([]byte, 0, 96)
		for _, change := range changes {
			if err := checkRow(partition, change.Name, change.New); err != nil {
				return err
			}
			key = appendRowKey(key[:0], partition, change.Name)
			current, err := get(t.engine.db, key)
			if err != nil {
				return err
			}
			if !bytes.Equal(current, change.Old) {
				return backend.ErrConflict
			}
			if !bytes.Equal(current, change.New) {
				writeRow(c, key, change.New)
			}
		}
		return nil
	})
}

func (t *table) Put(ctx context.Context, rows ...backend.Row) error {
	return t.engine.write(ctx, nil, func(c *commit) error {
		key := make([]byte, 0, 96)
		for _, row := range rows {
			if err := checkRow(row.Partition, row.Name, row.Value); err != nil {
				return err
			}
			key = appendRowKey(key[:0], row.Partition, row.Name)
			writeRow(c, key, row.Value)
		}
		return nil
	})
}

func checkRow(partition, name string, value []byte) error {
	if partition == "" || name == "" || value != nil && len(value) == 0 {
		return fmt.Errorf("%w: an empty partition, row name or value", errBadInput)
	}
	return nil
}

func writeRow(c *commit, key, value []byte) {
	if value == nil {
		c.delete(key)
	} else {
		c.set(key, value)
	}
}
