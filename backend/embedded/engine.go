package embedded

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/lethe/lethe/backend"
)

// engine is a Pebble database that fails without taking the host down and shows
// readers only what is on disk.
type engine struct {
	db   *pebble.DB
	fuse *fuse

	calls      sync.RWMutex // held shared by each call, so that shutting down waits
	closed     atomic.Bool
	closing    chan struct{}
	background sync.WaitGroup

	applying  sync.Mutex
	applied   *view // the latest commit, perhaps not yet synced
	unchecked int   // bytes applied since pace last looked
	leader    *engine

	viewing sync.Mutex
	durable *view // the latest synced commit

	// durableKeyWrites is durable.keyWrites, for a follower to read.
	durableKeyWrites atomic.Uint64
}

func openEngine(fs vfs.FS, dir string, options *pebble.Options) (*engine, error) {
	e := &engine{fuse: newFuse(), closing: make(chan struct{})}
	if options.ErrorIfNotExists { // Pebble would make the directory before it looks
		if found, err := exists(fs, dir); err != nil {
			return nil, unavailable(err)
		} else if !found {
			return nil, pebble.ErrDBDoesNotExist
		}
	}
	options.FS = fusedFS{fs, e.fuse}
	options.Logger = e.fuse
	options.EventListener = &pebble.EventListener{
		BackgroundError: e.fuse.blow,
		DataCorruption:  func(pebble.DataCorruptionInfo) {}, // the read that met it returns it
	}
	err := e.contain(func() error { return e.open(dir, options) })
	if cause := e.fuse.cause(); cause != nil {
		err = readFailure(cause)
	}
	if err != nil {
		e.shutDown()
		return nil, err
	}
	e.background.Go(func() {
		select {
		case <-e.fuse.blown: // or Pebble would retry its compactions without rest
		case <-e.closing:
		}
		e.shutDown()
	})
	return e, nil
}

func (e *engine) open(dir string, options *pebble.Options) (err error) {
	if !options.ErrorIfNotExists {
		if err := markFormat(options.FS, dir); err != nil {
			return unavailable(err)
		}
	}
	if e.db, err = pebble.Open(dir, options); err != nil {
		return readFailure(err)
	}
	keyWrites, err := readKeyWrites(e.db)
	if err != nil {
		return err
	}
	first := newView()
	first.capture(e.db, 1, keyWrites)
	e.applied = first
	e.publish(first)
	close(first.settled)
	return nil
}

// call runs one call of a driver. Everything that touches e.db runs within it.
func (e *engine) call(ctx context.Context, work func() error) error {
	e.calls.RLock()
	defer e.calls.RUnlock()
	if e.closed.Load() {
		return backend.ErrClosed
	}
	if cause := e.fuse.cause(); cause != nil {
		return unavailable(cause)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return e.contain(work)
}

// contain turns a panic into a blown fuse.
func (e *engine) contain(work func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			cause, ok := value.(error)
			if !ok {
				cause = fmt.Errorf("%v", value)
			}
			e.fuse.blow(cause)
			err = outcomeUnknown(cause)
		}
	}()
	return work()
}

// Close reports a failure that it meets itself, and not an earlier one.
func (e *engine) Close() error {
	healthy := e.fuse.cause() == nil
	if healthy {
		// A failure of either blows the fuse.
		_ = e.call(context.Background(), e.catchUp)
		_ = e.call(context.Background(), e.flush)
	}
	e.closed.Store(true)
	close(e.closing)
	e.background.Wait()
	if healthy {
		return unavailable(e.fuse.cause())
	}
	return nil
}

// flush moves recent commits into a table. Damage there is always reported,
// whereas at the end of a write-ahead log it passes for a write cut short.
func (e *engine) flush() error {
	e.applying.Lock()
	written := e.applied.number > 1
	e.applying.Unlock()
	if !written {
		return nil
	}
	flushed, err := e.db.AsyncFlush()
	e.fuse.blow(err)
	select {
	case <-flushed:
	case <-e.fuse.blown:
	}
	return err
}

func (e *engine) shutDown() {
	// Later calls are refused, so it is enough to wait for the running ones.
	e.calls.Lock()
	db := e.db
	e.db = nil
	e.calls.Unlock()
	if db == nil {
		return
	}
	_ = e.contain(func() error { // a panic blows the fuse
		if e.durable != nil {
			e.durable.release()
		}
		e.fuse.blow(db.Close())
		return nil
	})
}

// get returns a copy of a value, or nil if there is none.
func get(from pebble.Reader, key []byte) ([]byte, error) {
	value, closer, err := from.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, readFailure(err)
	}
	value = bytes.Clone(value)
	return value, readFailure(closer.Close())
}

// scan visits the keys from lower up to, but without, upper until visit returns
// false. The slices that visit gets are valid until it returns.
func scan(from pebble.Reader, lower, upper []byte, reverse bool, visit func(key, value []byte) bool) (err error) {
	if bytes.Compare(lower, upper) >= 0 {
		return nil
	}
	iterator, err := from.NewIter(&pebble.IterOptions{LowerBound: lower, UpperBound: upper})
	if err != nil {
		return readFailure(err)
	}
	defer func() { err = readFailure(iterator.Close()) }() // Close reports any error met on the way
	start, step := (*pebble.Iterator).First, (*pebble.Iterator).Next
	if reverse {
		start, step = (*pebble.Iterator).Last, (*pebble.Iterator).Prev
	}
	for valid := start(iterator); valid; valid = step(iterator) {
		value, err := iterator.ValueAndErr()
		if err != nil || !visit(iterator.Key(), value) {
			break
		}
	}
	return nil
}
