package cache

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func get(t *testing.T, c *Cache[int, int], loader func() int) int {
	value, err := c.Get(t.Context(), 0, func() (int, error) { return loader(), nil })
	assert.NoError(t, err)
	return value
}

func TestSizeIsBounded(t *testing.T) {
	c, dropped := New[int, int](700), 0
	c.Dropped = func(int) { dropped++ }
	for i := range 20_000 {
		c.Put(i, -i)
		value, _ := c.Peek(i)
		require.Equal(t, -i, value)
	}
	require.Len(t, c.Values(), 700)
	require.Equal(t, 20_000-700, dropped)
}

func TestLoadThatPredatesAnInvalidationIsNotKept(t *testing.T) {
	for _, forget := range []func(*Cache[int, int]){
		func(c *Cache[int, int]) { c.Forget(0) },
		func(c *Cache[int, int]) { c.ForgetIf(func(int, int) bool { return true }) },
	} {
		c := New[int, int](7)
		var dropped []int
		c.Dropped = func(value int) { dropped = append(dropped, value) }
		get(t, c, func() int {
			forget(c)
			require.Equal(t, 2, get(t, c, func() int { return 2 }), "a later caller joined the old load")
			return 1
		})
		require.Equal(t, []int{2}, c.Values())
		require.Equal(t, []int{1}, dropped)
	}
}

func TestNoCallerSeesAForgottenValue(t *testing.T) {
	c := New[int, int](7)
	var stored, announced atomic.Int64
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for range 5000 {
				floor := int(announced.Load())
				assert.GreaterOrEqual(t, get(t, c, func() int { return int(stored.Load()) }), floor)
			}
		})
	}
	for range 20_000 {
		version := stored.Add(1)
		c.Forget(0)
		announced.Store(version)
	}
	group.Wait()
}

func TestCallersShareALoadButNotItsFailure(t *testing.T) {
	for _, failure := range []error{nil, errors.New("down")} {
		synctest.Test(t, func(t *testing.T) {
			c, waiter := New[int, int](7), make(chan int)
			_, err := c.Get(t.Context(), 0, func() (int, error) {
				go func() { waiter <- get(t, c, func() int { return 2 }) }()
				synctest.Wait()
				ended, cancel := context.WithCancel(t.Context())
				cancel()
				_, err := c.Get(ended, 0, nil)
				require.ErrorIs(t, err, context.Canceled)
				return 1, failure
			})
			require.Equal(t, failure, err)
			require.Equal(t, failure == nil, <-waiter == 1)
		})
	}
}

func TestPanickingLoaderLeavesNothingBehind(t *testing.T) {
	c := New[int, int](7)
	require.Panics(t, func() { get(t, c, func() int { panic("in a driver") }) })
	require.Equal(t, 1, get(t, c, func() int { return 1 }))
	require.Equal(t, []int{1}, c.Values())
}

func TestForgottenValueIsNotKeptAliveByItsHint(t *testing.T) {
	c := New[int, *Span](7)
	c.Prefetch(func(s *Span) *Span { return s })
	c.Put(0, new(Span))
	value, _ := c.Peek(0)
	index, _ := c.locate(0)
	require.True(t, value == c.hints[index][ways-1].Load())
	c.Forget(0)
	require.Nil(t, c.hints[index][ways-1].Load())
}

func TestWorkingSetThatFitsStaysAndNoMoreThanTheCapacity(t *testing.T) {
	c := New[int, int](1000)
	for i := range 400 {
		c.Put(i, i)
	}
	require.GreaterOrEqual(t, len(c.Values()), 395, "a full set is rare")
	for i := range 10_000 {
		c.Put(i, i)
		_, ok := c.Peek(i)
		require.True(t, ok)
	}
	require.Len(t, c.Values(), 1000)
}
