package cache

import (
	"runtime"
	"sync/atomic"
)

const line = 64

// Span is memory that reaches into twelve cache lines, as an AES-GCM key does.
type Span [11*line + 1]byte

// hints has the Span of each slot of a set. The last one only fills the line.
type hints [ways + 1]atomic.Pointer[Span]

// Prefetch names, before the cache is used, unchanging memory that the user of a
// value is about to read. A hit then fetches all of it together with the entry,
// where it would otherwise wait for one line after another. span may return nil.
func (c *Cache[K, V]) Prefetch(span func(V) *Span) {
	c.span, c.hints = span, make([]hints, len(c.sets))
}

// fetch reads a byte of each line, since Go has no instruction to prefetch.
func (s *Span) fetch() {
	if s != nil {
		runtime.KeepAlive(s[0] | s[line] | s[2*line] | s[3*line] | s[4*line] | s[5*line] |
			s[6*line] | s[7*line] | s[8*line] | s[9*line] | s[10*line] | s[11*line])
	}
}
