package embedded

import (
	"context"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

// view is the database just after one commit. Pebble shows a batch before its
// sync ends, so readers use the view of the latest commit that is synced.
type view struct {
	snapshot  *pebble.Snapshot
	number    uint64        // rises with each commit
	keyWrites uint64        // see keywrites.go
	settled   chan struct{} // closed once the view is published or the fuse has blown
	users     atomic.Int32
}

func newView() *view { return &view{settled: make(chan struct{})} }

func (v *view) capture(db *pebble.DB, number, keyWrites uint64) {
	v.snapshot, v.number, v.keyWrites = db.NewSnapshot(), number, keyWrites
	v.users.Store(1)
}

func (v *view) release() {
	if v.users.Add(-1) == 0 {
		_ = v.snapshot.Close() // never fails
	}
}

// publish takes over a synced view. The log is synced in order, so a view that
// overtakes an earlier one vouches for it.
func (e *engine) publish(v *view) {
	e.viewing.Lock()
	if e.durable == nil || v.number > e.durable.number {
		e.durableKeyWrites.Store(v.keyWrites)
		e.durable, v = v, e.durable
	}
	e.viewing.Unlock()
	if v != nil {
		v.release()
	}
}

// read runs a call that looks at what is on disk. It never waits for a sync.
func (e *engine) read(ctx context.Context, look func(*view) error) error {
	return e.call(ctx, func() error {
		e.viewing.Lock()
		v := e.durable
		v.users.Add(1)
		e.viewing.Unlock()
		defer v.release()
		return look(v)
	})
}
