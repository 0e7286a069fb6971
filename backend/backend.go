// Package backend defines what Lethe needs from storage.
//
// Programs get a [Backend] from embedded.Open, or from [Join] with a Redis and
// a Scylla tier, and hand it to lethe.Open. The interfaces here matter only to
// authors of drivers, who check their work with package backendtest.
//
// A driver moves opaque bytes. It holds no policy and no cryptography, is safe
// for concurrent use, keeps no slice that it is given, and returns slices that
// the caller owns. A write that returns nil is on disk, and a read never shows
// a write that is not.
package backend

import (
	"errors"
	"io"
	"time"
)

// Backend is one driver for each role.
type Backend struct {
	// Keys holds wrapped keys, identities, policies, holds and erasures: all
	// that restoring an earlier copy of the messages must not rewind.
	Keys Table
	// Data holds indexes, archive heads and the audit log.
	Data Table
	// Hot takes every write to a conversation.
	Hot HotLog
	// Cold takes over older messages. It is nil when Hot keeps them all.
	Cold ColdLog
	// Board connects the nodes of a store. It is nil when there is only one.
	Board Board
	// Secrets holds local master keys. It is nil when a KMS is required.
	Secrets SecretStore
	// Closers are closed, in order, by Close.
	Closers []io.Closer
}

// Close releases the drivers. It may be called more than once.
func (b *Backend) Close() error {
	var err error
	for _, closer := range b.Closers {
		err = errors.Join(err, closer.Close())
	}
	return err
}

// HotTier is the fast half of a production backend.
type HotTier interface {
	HotLog
	Board
	io.Closer
}

// ColdTier is the durable half of a production backend.
type ColdTier interface {
	ColdLog
	Keys() Table
	Data() Table
	io.Closer
}

// Join makes a backend that many nodes can share.
func Join(hot HotTier, cold ColdTier) *Backend {
	return &Backend{
		Keys: cold.Keys(), Data: cold.Data(),
		Hot: hot, Cold: cold, Board: hot,
		Closers: []io.Closer{hot, cold},
	}
}

// Time is a moment on the store's clock, in microseconds since the Unix epoch.
// That clock may be a fake one, so drivers compare Times only with each other.
// A Time that reaches a driver is in [0, 2^53), which a float64 holds exactly.
type Time int64

// TimeOf rounds t down to a microsecond.
func TimeOf(t time.Time) Time { return Time(t.UnixMicro()) }

// Add returns t+d.
func (t Time) Add(d time.Duration) Time { return t + Time(d.Microseconds()) }

// Sub returns t-u.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t-u) * time.Microsecond }

// UTC converts t. The zero Time gives the zero time.Time.
func (t Time) UTC() time.Time {
	if t == 0 {
		return time.Time{}
	}
	return time.UnixMicro(int64(t)).UTC()
}
