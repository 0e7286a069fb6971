// Package kmstest checks that a [kms.KMS] keeps the interface's contract.
package kmstest

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/hex"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/keyring/kms"
)

var secret, place = []byte("thirty-two bytes of a master key"), []byte("tenant 1, version 1")

// Run tests keys under fresh names, some of which it leaves behind. Retire and
// Destroy must destroy unless the custody is [kms.CustodySharedRoot].
func Run(t *testing.T, keys kms.KMS) {
	c := contract{keys}
	t.Run("round trip", c.roundTrip)
	t.Run("opens only where it was wrapped", c.binding)
	t.Run("bad names", c.badNames)
	t.Run("ended context", c.endedContext)
	if keys.Custody() == kms.CustodySharedRoot {
		t.Run("destroys nothing", c.destroysNothing)
		return
	}
	t.Run("retire", c.retire)
	t.Run("retire refuses a foreign version", c.retireForeign)
	t.Run("destroy", c.destroy)
	t.Run("destroy while wrapping", c.destroyWhileWrapping)
}

// NewKey creates a key under a fresh name and wraps secret with it.
func NewKey(t *testing.T, keys kms.KMS, secret, associatedData []byte) (kms.Name, []byte) {
	t.Helper()
	random := make([]byte, 16)
	_, _ = rand.Read(random)
	name := kms.Name(hex.EncodeToString(random))
	require.NoError(t, keys.Create(t.Context(), name))
	wrapped, err := keys.Wrap(t.Context(), name, secret, associatedData)
	require.NoError(t, err)
	return name, wrapped
}

type contract struct{ kms.KMS }

func (c contract) wrap(t *testing.T, name kms.Name) []byte {
	t.Helper()
	wrapped, err := c.Wrap(t.Context(), name, secret, place)
	require.NoError(t, err)
	return wrapped
}

func (c contract) requireOpens(t *testing.T, name kms.Name, wrapped ...[]byte) {
	t.Helper()
	for _, w := range wrapped {
		opened, err := c.Unwrap(t.Context(), name, w, place)
		require.NoError(t, err)
		require.Equal(t, secret, opened)
	}
}

func (c contract) requireShut(t *testing.T, name kms.Name, wrapped, associatedData []byte) {
	t.Helper()
	want, not := kms.ErrUnknownKey, kms.ErrUnavailable
	if c.Custody() == kms.CustodySharedRoot {
		want, not = not, want
	}
	opened, err := c.Unwrap(t.Context(), name, wrapped, associatedData)
	require.ErrorIs(t, err, want)
	require.NotErrorIs(t, err, not)
	require.Nil(t, opened)
}

func (c contract) roundTrip(t *testing.T) {
	name, first := NewKey(t, c, secret, place)
	require.NotContains(t, string(first), string(secret))
	require.NoError(t, c.Create(t.Context(), name), "a repeated Create changes nothing")
	c.requireOpens(t, name, c.wrap(t, name), first)
}

func (c contract) binding(t *testing.T) {
	name, wrapped := NewKey(t, c, secret, place)
	other, _ := NewKey(t, c, secret, place)
	c.requireShut(t, other, wrapped, place)
	c.requireShut(t, name, wrapped, []byte("tenant 2, version 1"))
	c.requireShut(t, name, wrapped, nil)
	for i := range wrapped {
		damaged := bytes.Clone(wrapped)
		damaged[i] ^= 0x10
		c.requireShut(t, name, damaged, place)
		c.requireShut(t, name, wrapped[:i], place)
	}
}

func (c contract) badNames(t *testing.T) {
	_, wrapped := NewKey(t, c, secret, place)
	for _, name := range []kms.Name{"", "abc", "0123456789abcde/../456789abcdef0", "0123456789ABCDEF0123456789ABCDEF"} {
		_, wrapErr := c.Wrap(t.Context(), name, secret, place)
		_, unwrapErr := c.Unwrap(t.Context(), name, wrapped, place)
		for _, err := range []error{
			wrapErr, unwrapErr, c.Create(t.Context(), name), c.Retire(t.Context(), name, wrapped), c.Destroy(t.Context(), name),
		} {
			require.ErrorContains(t, err, "hex digits")
		}
	}
}

func (c contract) endedContext(t *testing.T) {
	name, wrapped := NewKey(t, c, secret, place)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := c.Unwrap(ctx, name, wrapped, place)
	require.ErrorIs(t, err, context.Canceled)
	require.ErrorIs(t, err, kms.ErrUnavailable)
}

func (c contract) destroysNothing(t *testing.T) {
	name, old := NewKey(t, c, secret, place)
	require.NoError(t, c.Retire(t.Context(), name, c.wrap(t, name)))
	require.NoError(t, c.Destroy(t.Context(), name))
	c.requireOpens(t, name, old)
}

func (c contract) retire(t *testing.T) {
	other, untouched := NewKey(t, c, secret, place)
	name, old := NewKey(t, c, secret, place)
	kept, newer := c.wrap(t, name), c.wrap(t, name)
	for _, keep := range [][]byte{kept, kept, old} {
		require.NoError(t, c.Retire(t.Context(), name, keep))
		require.NoError(t, c.Create(t.Context(), name))
		c.requireShut(t, name, old, place)
		c.requireOpens(t, name, kept, newer)
	}
	c.requireOpens(t, name, c.wrap(t, name))
	c.requireOpens(t, other, untouched)
}

func (c contract) retireForeign(t *testing.T) {
	name, wrapped := NewKey(t, c, secret, place)
	other, _ := NewKey(t, c, secret, place)
	c.wrap(t, name)
	for _, keep := range [][]byte{nil, c.wrap(t, other), c.wrap(t, other)} {
		require.ErrorIs(t, c.Retire(t.Context(), name, keep), kms.ErrUnknownKey)
	}
	c.requireOpens(t, name, wrapped)
}

func (c contract) destroy(t *testing.T) {
	other, untouched := NewKey(t, c, secret, place)
	name, wrapped := NewKey(t, c, secret, place)
	for range 2 {
		require.NoError(t, c.Destroy(t.Context(), name))
		c.requireGone(t, name, wrapped)
		require.NoError(t, c.Retire(t.Context(), name, wrapped))
	}
	c.requireOpens(t, other, untouched)

	require.NoError(t, c.Create(t.Context(), name))
	c.wrap(t, name)
	c.requireShut(t, name, wrapped, place) // The same version of another key.
}

func (c contract) requireGone(t *testing.T, name kms.Name, wrapped ...[]byte) {
	t.Helper()
	_, err := c.Wrap(t.Context(), name, secret, place)
	require.ErrorIs(t, err, kms.ErrUnknownKey)
	for _, w := range wrapped {
		c.requireShut(t, name, w, place)
	}
}

func (c contract) destroyWhileWrapping(t *testing.T) {
	for range 20 {
		name, first := NewKey(t, c, secret, place)
		wrapped := [][]byte{first, first, first, first}
		var group sync.WaitGroup
		for i := range wrapped {
			group.Go(func() {
				for range 3 {
					if w, err := c.Wrap(t.Context(), name, secret, place); err == nil {
						wrapped[i] = w
					}
				}
			})
		}
		assert.NoError(t, c.Destroy(t.Context(), name))
		group.Wait()
		c.requireGone(t, name, wrapped...)
	}
}
