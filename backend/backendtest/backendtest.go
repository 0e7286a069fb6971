// Package backendtest checks a driver against the contracts of package backend.
//
// Each function takes a ready driver and runs subtests on it, one after another.
// All names are random, so the driver may hold other data. What needs a hand on
// the server is left to the driver's own tests: crashes, lost writes, full
// memory, Close, and the cost of a call.
package backendtest

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	mathrand "math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/lethe/lethe/backend"
)

const (
	// patience is how long a check waits for what must happen in the end.
	patience = time.Minute
	// brief is a lease or lock that a check waits out.
	brief = 50 * time.Millisecond
)

type check[Driver any] struct {
	name string
	run  func(*testing.T, Driver)
}

func runChecks[Driver any](t *testing.T, driver Driver, checks []check[Driver]) {
	t.Helper()
	for _, c := range checks {
		t.Run(c.name, func(t *testing.T) { c.run(t, driver) })
	}
}

func randomName() string { return strings.ToLower(rand.Text()) }

func randomBytes(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.Read(b) // never fails
	return b
}

func randomID() [16]byte { return [16]byte(randomBytes(16)) }

func randomLog() backend.LogID { return backend.LogID{Tenant: randomID(), Conversation: randomID()} }

// randomToken has its top bit set, which a signed or floating number would lose.
func randomToken() uint64 { return mathrand.Uint64() | 1<<63 | 1 }

// siblings returns logs that each share half of their id with the first.
func siblings() []backend.LogID {
	log := randomLog()
	return []backend.LogID{
		log,
		{Tenant: log.Tenant, Conversation: randomID()},
		{Tenant: randomID(), Conversation: log.Conversation},
	}
}

// scribble ruins a slice up to its capacity, as its owner may.
func scribble(b []byte) {
	copy(b[:cap(b)], bytes.Repeat([]byte{0xee}, cap(b)))
}

// together runs workers at once, and ends the test if one fails.
func together(t *testing.T, workers int, work func(ctx context.Context, worker int) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 5*patience)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	for worker := range workers {
		group.Go(func() error { return work(ctx, worker) })
	}
	require.NoError(t, group.Wait())
}

// eventually polls on the test's own goroutine, so that done may end the test.
func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(brief / 2) {
		require.True(t, time.Now().Before(deadline), "gave up waiting until %s", what)
	}
}

func cancelled(t *testing.T) context.Context {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	return ctx
}

// requireHonest checks that a write's error agrees with what became of it.
func requireHonest(t *testing.T, err error, written bool) {
	t.Helper()
	if errors.Is(err, backend.ErrOutcomeUnknown) {
		require.NotErrorIs(t, err, backend.ErrUnavailable)
		return
	}
	require.Equal(t, err == nil, written, "the write returned %v", err)
}

// transient reports a failure that a busy server may give and that is worth a retry.
func transient(ctx context.Context, err error) bool {
	return ctx.Err() == nil && (errors.Is(err, backend.ErrUnavailable) || errors.Is(err, backend.ErrOutcomeUnknown))
}
