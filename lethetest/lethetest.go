// Package lethetest gives tests a real store in a temporary directory, and a
// clock to move by hand.
package lethetest

import (
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/backend/embedded"
)

// Clock is a clock that moves only when told. It is safe for concurrent use.
type Clock struct {
	mu  sync.Mutex
	now time.Time
}

// NewClock returns a clock that stands at the start of 2030, UTC.
func NewClock() *Clock { return &Clock{now: time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)} }

// Now returns the clock's time. It fits lethe.Config.Now.
func (c *Clock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.now
}

// Advance moves the clock by d, which may be negative.
func (c *Clock) Advance(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.now = c.now.Add(d)
}

// Store is an embedded store with its clock.
type Store struct {
	*lethe.Store
	Clock *Clock

	tb testing.TB
}

// New opens a store that is closed and removed when the test ends. It has erasure
// enabled, follows its Clock, and does background work only in Advance and
// Maintain. The options may change any of that.
func New(tb testing.TB, options ...func(*lethe.Config)) *Store {
	tb.Helper()
	clock := NewClock()
	config := lethe.Config{
		EnableErasure: true, Now: clock.Now, ManualMaintenance: true,
		Logger: slog.New(slog.NewTextHandler(tb.Output(), nil)),
	}
	for _, option := range options {
		option(&config)
	}
	be, err := embedded.Open(tb.TempDir(), tb.TempDir())
	if err != nil {
		tb.Fatalf("opening the backend: %v", err)
	}
	store, err := lethe.Open(tb.Context(), be, config)
	if err != nil {
		tb.Fatalf("opening the store: %v", err)
	}
	tb.Cleanup(func() {
		if err := store.Close(); err != nil {
			tb.Errorf("closing the store: %v", err)
		}
	})
	return &Store{Store: store, Clock: clock, tb: tb}
}

// Advance moves the clock and does the work that has come due.
func (s *Store) Advance(d time.Duration) {
	s.tb.Helper()
	s.Clock.Advance(d)
	if err := s.Maintain(s.tb.Context()); err != nil {
		s.tb.Fatalf("maintenance: %v", err)
	}
}
