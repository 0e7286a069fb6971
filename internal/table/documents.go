package table

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/wire"
)

// Sealer encrypts Lethe's own records under the store's key.
type Sealer interface {
	SealInternal(ctx context.Context, purpose string, plaintext []byte) ([]byte, error)
	OpenInternal(ctx context.Context, purpose string, sealed []byte) ([]byte, error)
}

// Documents keeps values of one type as JSON, each sealed to its row. Policies,
// holds and receipts carry free text and must not be forgeable.
type Documents[T any] struct {
	Table  backend.Table
	Sealer Sealer
}

// Document is a value as it was read. For an absent row it is the zero value.
type Document[T any] struct {
	Key   backend.Key
	Value T

	sealed, plain []byte
}

// Exists reports whether the row was there.
func (d *Document[T]) Exists() bool { return d.sealed != nil }

// Delete is the change that removes the row.
func (d *Document[T]) Delete() backend.Change { return backend.Change{Name: d.Key.Name, Old: d.sealed} }

func purpose(key backend.Key) string {
	return string(wire.AppendBytes([]byte("row"), key.Partition)) + key.Name
}

// Get reads a row.
func (d Documents[T]) Get(ctx context.Context, key backend.Key) (*Document[T], error) {
	sealed, err := Get(ctx, d.Table, key)
	if err != nil {
		return nil, err
	}
	return d.Decode(ctx, backend.Row{Key: key, Value: sealed})
}

// Decode opens a row that the caller has read.
func (d Documents[T]) Decode(ctx context.Context, row backend.Row) (doc *Document[T], err error) {
	doc = &Document[T]{Key: row.Key, sealed: row.Value}
	if row.Value == nil {
		return doc, nil
	}
	if doc.plain, err = d.Sealer.OpenInternal(ctx, purpose(row.Key), row.Value); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(doc.plain, &doc.Value); err != nil {
		return nil, fmt.Errorf("%w: %w", backend.ErrCorrupt, err)
	}
	return doc, nil
}

// Each visits the documents of span.
func (d Documents[T]) Each(ctx context.Context, span backend.Span, visit func(*Document[T]) error) error {
	return Each(ctx, d.Table, span, func(row backend.Row) error {
		doc, err := d.Decode(ctx, row)
		if err != nil {
			return err
		}
		return visit(doc)
	})
}

// Change is the change that stores doc.Value, if the row is still as it was read.
func (d Documents[T]) Change(ctx context.Context, doc *Document[T]) (backend.Change, error) {
	change := backend.Change{Name: doc.Key.Name, Old: doc.sealed, New: doc.sealed}
	plain, err := json.Marshal(&doc.Value)
	if err == nil && !bytes.Equal(plain, doc.plain) {
		change.New, err = d.Sealer.SealInternal(ctx, purpose(doc.Key), plain)
	}
	return change, err
}

// Save stores doc.Value, together with other changes to its partition. To
// change the document again, read it again.
func (d Documents[T]) Save(ctx context.Context, doc *Document[T], others ...backend.Change) error {
	change, err := d.Change(ctx, doc)
	if err != nil || len(others) == 0 && bytes.Equal(change.Old, change.New) {
		return err
	}
	return d.Table.Swap(ctx, doc.Key.Partition, append(others, change)...)
}

// Update changes a document, again if another writer came between, and returns
// the value that it stored.
func (d Documents[T]) Update(ctx context.Context, key backend.Key, change func(*T) error) (value T, err error) {
	err = Retry(ctx, func() error {
		doc, err := d.Get(ctx, key)
		if err != nil {
			return err
		}
		if err := change(&doc.Value); err != nil {
			return err
		}
		value = doc.Value
		return d.Save(ctx, doc)
	})
	return value, err
}
