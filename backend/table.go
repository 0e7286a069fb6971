package backend

import "context"

// Limits that callers of a [Table] keep to.
const (
	MaxKeyBytes  = 1024    // a partition name or a row name
	MaxSwapRows  = 512     // changes in one Swap
	MaxSwapBytes = 4 << 20 // old and new values in one Swap
)

// Table is a durable map with compare-and-swap. Rows are ordered bytewise
// within a partition. Names are non-empty strings of any bytes, and values are
// non-empty. A read sees every write that returned before it began.
//
// Callers write a partition either with Swap or with Put, never with both.
type Table interface {
	// Get returns one value for each key, nil where there is no row.
	Get(ctx context.Context, keys ...Key) ([][]byte, error)

	// Scan returns rows in order. Fewer than span.Limit means that there are
	// no more.
	Scan(ctx context.Context, span Span) ([]Row, error)

	// Swap applies all of the changes or, with ErrConflict, none. A row appears
	// at most once among them.
	Swap(ctx context.Context, partition string, changes ...Change) error

	// Put writes rows unconditionally, deleting those with a nil value. After
	// an error, any of them may have been written.
	Put(ctx context.Context, rows ...Row) error
}

// Key names a row.
type Key struct {
	Partition string
	Name      string
}

// Row is a key with its value.
type Row struct {
	Key
	Value []byte
}

// Span selects rows of one partition.
type Span struct {
	Partition string
	From      string // inclusive lower bound; empty for none
	To        string // exclusive upper bound; empty for none
	Reverse   bool   // start at the upper bound
	Limit     int    // at least 1
}

// Change replaces a row's value. With New equal to Old it only checks it.
type Change struct {
	Name string
	Old  []byte // nil if the row must not exist
	New  []byte // nil to delete the row
}
