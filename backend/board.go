package backend

import (
	"context"
	"time"
)

// Board is where the nodes of a store tell each other what to forget, and share
// out jobs. It may lose what it is told, as long as it says so. It works when
// the server's memory is full.
type Board interface {
	// Post adds a notice, and returns a position at or after it.
	Post(ctx context.Context, notice []byte) (Position, error)

	// Since returns the notices after a position, in order. A notice may repeat.
	Since(ctx context.Context, position Position) (Bulletin, error)

	// Lock takes or extends a named lock for ttl, and reports whether owner has
	// it. A ttl of 0 releases the lock if owner has it.
	Lock(ctx context.Context, name string, owner uint64, ttl time.Duration) (bool, error)
}

// Position is a place on a [Board].
type Position struct {
	// Era is random and not 0. It changes whenever notices may have been lost.
	Era   uint64
	Index uint64
}

// Bulletin is the news since a [Position].
type Bulletin struct {
	// Intact is false if notices may be missing: the era has changed, or the
	// board has dropped old ones. Notices is then empty.
	Intact   bool
	Notices  [][]byte
	Position Position  // the end of the board
	Clock    time.Time // the server's own
}
