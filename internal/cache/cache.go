// Package cache is a bounded cache of things that must be forgotten on time.
//
// General-purpose caches do not fit for two reasons. A value whose load began
// before an invalidation must never be stored or handed to a later caller, or an
// erased key would live on. And a hit lies on the path of every decryption, so
// it may not write to shared memory.
package cache

import (
	"context"
	"hash/maphash"
	"math/rand/v2"
	"sync"
	"sync/atomic"
)

// ways makes a set fill one cache line.
const ways = 7

// Entry is where a cache keeps a key and its value.
type Entry[K comparable, V any] struct {
	key   K
	value V
}

// set holds the entries whose hashes select it. Byte i of tags is a part of
// slot i's hash, so that a lookup follows one pointer.
type set[K comparable, V any] struct {
	tags  atomic.Uint64
	slots [ways]atomic.Pointer[Entry[K, V]]
}

type load[V any] struct {
	done      chan struct{}
	value     V
	loaded    bool
	abandoned bool // the loader's context ended, which says nothing to others
}

// Cache maps keys to values. It has slots for more than twice its capacity, so
// that a set is rarely full and a working set that fits stays whole. Past its
// capacity it evicts in the order of the slots, which is random.
type Cache[K comparable, V any] struct {
	// Dropped, if set before use, is told of each value that leaves the cache or
	// was loaded too late to enter it.
	Dropped func(V)
	// Hash, if set before use, replaces a slower hash that suits any key.
	Hash func(maphash.Seed, K) uint64
	// Home, if set before use, returns an Entry within a value, which saves a hit
	// one trip to memory. Such a value may be stored only once.
	Home func(V) *Entry[K, V]

	seed  maphash.Seed
	sets  []set[K, V]
	span  func(V) *Span
	hints []hints // one for each set, or none

	mu    sync.Mutex
	loads map[K]*load[V]
	room  int // the capacity less the entries
	hand  int // the slot that was last evicted from
}

// New returns a cache of up to capacity entries, and of a few if that is less.
func New[K comparable, V any](capacity int) *Cache[K, V] {
	return &Cache[K, V]{
		seed:  maphash.MakeSeed(),
		sets:  make([]set[K, V], max(1, capacity/3)),
		room:  max(capacity, ways),
		loads: map[K]*load[V]{},
	}
}

func (c *Cache[K, V]) locate(key K) (index int, tag uint8) {
	var hash uint64
	if c.Hash != nil {
		hash = c.Hash(c.seed, key)
	} else {
		hash = maphash.Comparable(c.seed, key)
	}
	return int((hash >> 32) * uint64(len(c.sets)) >> 32), uint8(hash)
}

// Peek returns a cached value.
func (c *Cache[K, V]) Peek(key K) (value V, ok bool) {
	index, tag := c.locate(key)
	set := &c.sets[index]
	tags := set.tags.Load()
	if c.hints != nil {
		c.hints[index][ways].Load() // arrives together with the tags
	}
	for i := range ways {
		if uint8(tags>>(8*i)) == tag {
			if c.hints != nil {
				c.hints[index][i].Load().fetch()
			}
			if e := set.slots[i].Load(); e != nil && e.key == key {
				return e.value, true
			}
		}
	}
	return value, false
}

// Get returns a cached value or loads it. Concurrent callers share one load.
// Errors are not cached, and only the caller that ran into one gets it.
func (c *Cache[K, V]) Get(ctx context.Context, key K, loader func() (V, error)) (value V, err error) {
	for {
		if value, ok := c.Peek(key); ok {
			return value, nil
		}
		c.mu.Lock()
		if value, ok := c.Peek(key); ok { // a load has just ended
			c.mu.Unlock()
			return value, nil
		}
		l, running := c.loads[key]
		if !running {
			l = &load[V]{done: make(chan struct{})}
			c.loads[key] = l
		}
		c.mu.Unlock()
		if !running {
			return c.run(ctx, key, l, loader)
		}
		select {
		case <-ctx.Done():
			return value, ctx.Err()
		case <-l.done:
		}
		if l.loaded {
			return l.value, nil
		}
		if !l.abandoned {
			// The failure may predate this call, so look again, without queueing.
			return c.run(ctx, key, &load[V]{done: make(chan struct{})}, loader)
		}
	}
}

func (c *Cache[K, V]) run(ctx context.Context, key K, l *load[V], loader func() (V, error)) (V, error) {
	// Deferred, so that a panic in a host's KMS or driver leaves no load behind.
	defer c.finish(key, l)
	value, err := loader()
	l.value, l.loaded, l.abandoned = value, err == nil, ctx.Err() != nil
	return value, err
}

func (c *Cache[K, V]) finish(key K, l *load[V]) {
	defer close(l.done)
	c.mu.Lock()
	defer c.mu.Unlock()
	current := c.loads[key] == l
	if current {
		delete(c.loads, key)
	}
	switch {
	case !l.loaded:
	case current:
		c.store(key, l.value)
	case c.Dropped != nil:
		c.Dropped(l.value)
	}
}

// Put stores a value that cannot go stale.
func (c *Cache[K, V]) Put(key K, value V) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.store(key, value)
}

func (c *Cache[K, V]) store(key K, value V) {
	index, tag := c.locate(key)
	set := &c.sets[index]
	way := rand.IntN(ways)
	for i := range ways {
		e := set.slots[i].Load()
		if e == nil || e.key == key {
			way = i
		}
		if e != nil && e.key == key {
			break
		}
	}
	var e *Entry[K, V]
	if c.Home != nil {
		e = c.Home(value)
	} else {
		e = new(Entry[K, V])
	}
	*e = Entry[K, V]{key, value}
	c.replace(index, way, e)
	set.tags.Store(set.tags.Load()&^(0xff<<(8*way)) | uint64(tag)<<(8*way))
	for c.room < 0 {
		if c.hand = (c.hand + 1) % (len(c.sets) * ways); c.hand != index*ways+way {
			c.replace(c.hand/ways, c.hand%ways, nil)
		}
	}
}

func (c *Cache[K, V]) replace(index, way int, e *Entry[K, V]) {
	if c.hints != nil {
		var span *Span
		if e != nil {
			span = c.span(e.value)
		}
		c.hints[index][way].Store(span)
	}
	if e != nil {
		c.room--
	}
	if old := c.sets[index].slots[way].Swap(e); old != nil {
		if c.room++; c.Dropped != nil {
			c.Dropped(old.value)
		}
	}
}

// Forget drops a key, and the result of a load of it that is under way.
func (c *Cache[K, V]) Forget(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.loads, key)
	index, _ := c.locate(key)
	for i := range ways {
		if e := c.sets[index].slots[i].Load(); e != nil && e.key == key {
			c.replace(index, i, nil)
		}
	}
}

// ForgetIf drops the matching entries, and the results of all loads under way.
func (c *Cache[K, V]) ForgetIf(match func(K, V) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.loads)
	c.visit(func(index, way int, e *Entry[K, V]) {
		if match(e.key, e.value) {
			c.replace(index, way, nil)
		}
	})
}

// Values returns what is cached now.
func (c *Cache[K, V]) Values() []V {
	var values []V
	c.visit(func(_, _ int, e *Entry[K, V]) { values = append(values, e.value) })
	return values
}

func (c *Cache[K, V]) visit(visit func(index, way int, e *Entry[K, V])) {
	for s := range c.sets {
		for i := range ways {
			if e := c.sets[s].slots[i].Load(); e != nil {
				visit(s, i, e)
			}
		}
	}
}
