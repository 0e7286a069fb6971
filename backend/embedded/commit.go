package embedded

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// Writers wait while level 0 is deeper than maxSublevels, looking once in
// paceBytes.
const (
	maxSublevels = 16
	paceBytes    = 8 << 20
)

// commit collects the changes of one write.
type commit struct {
	batch *pebble.Batch
	// number is that of the first view to hold the changes, or 0 until they are applied.
	number *atomic.Uint64
	// force commits even an empty batch.
	force bool
	// sent is true once Pebble has taken the batch without a panic.
	sent bool
}

// A batch without an index takes every change, so these cannot fail.

func (c *commit) set(key, value []byte)           { _ = c.batch.Set(key, value, nil) }
func (c *commit) delete(key []byte)               { _ = c.batch.Delete(key, nil) }
func (c *commit) deleteRange(lower, upper []byte) { _ = c.batch.DeleteRange(lower, upper, nil) }

// write runs a call that consists of one commit.
func (e *engine) write(ctx context.Context, lock sync.Locker, decide func(*commit) error) error {
	return e.call(ctx, func() error { return e.commit(lock, decide) })
}

// commit calls decide under lock and applies its changes unless it fails. The
// lock is free again during the sync, which lets writers share one.
//
// So decide, which reads e.db, may see changes that are not synced. Whatever it
// concludes, commit returns only once these are on disk and shown to readers.
func (e *engine) commit(lock sync.Locker, decide func(*commit) error) error {
	c := &commit{batch: e.db.NewBatch(), number: new(atomic.Uint64)}
	own := newView()
	defer close(own.settled)

	latest, err := e.decideAndApply(lock, decide, c, own)
	if latest != own {
		_ = c.batch.Close() // never fails
		<-latest.settled
		if cause := e.fuse.cause(); cause != nil {
			return unavailable(cause)
		}
		return err
	}

	if c.sent {
		e.fuse.blow(c.batch.SyncWait())
	}
	if cause := e.fuse.cause(); cause != nil {
		own.release()
		return outcomeUnknown(cause)
	}
	_ = c.batch.Close() // never fails
	e.publish(own)
	return nil
}

// decideAndApply returns the latest view, which is own if it applied anything.
func (e *engine) decideAndApply(lock sync.Locker, decide func(*commit) error, c *commit, own *view) (*view, error) {
	if lock != nil {
		lock.Lock()
		defer lock.Unlock()
	}
	// Containing a panic here blows the fuse before the next writer gets a lock.
	err := e.contain(func() error { return decide(c) })

	e.applying.Lock()
	defer e.applying.Unlock()
	if err != nil || c.batch.Empty() && !c.force {
		return e.applied, err
	}
	e.pace(c.batch.Len())
	if e.fuse.cause() != nil {
		return e.applied, nil
	}
	keyWrites := e.countKeyWrite(c)
	if c.batch.Empty() {
		return e.applied, nil
	}
	c.sent = e.contain(func() error {
		e.fuse.blow(e.db.ApplyNoSyncWait(c.batch, pebble.Sync))
		return nil
	}) == nil
	own.capture(e.db, e.applied.number+1, keyWrites)
	c.number.Store(own.number)
	e.applied = own
	return own, nil
}

// pace holds writers back while compactions are behind, unless those have failed.
func (e *engine) pace(bytes int) {
	if e.unchecked += bytes; e.unchecked < paceBytes {
		return
	}
	e.unchecked = 0
	for e.fuse.cause() == nil && !e.closed.Load() && e.db.Metrics().Levels[0].Sublevels > maxSublevels {
		time.Sleep(5 * time.Millisecond)
	}
}
