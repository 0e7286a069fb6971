package holds

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/erasure"
	"github.com/lethe/lethe/retention"
	"github.com/lethe/lethe/subject"
)

type action string

const (
	placing   action = "place"
	releasing action = "release"
	erasing   action = "erase"
)

type standing struct {
	holds  int
	erased bool
}

// An operation's output says whether it won: a hold stands, or an erasure ran.
var oneWinner = porcupine.Model{
	Init: func() any { return standing{} },
	Step: func(state, input, output any) (bool, any) {
		s, won := state.(standing), output.(bool)
		switch input.(action) {
		case placing:
			if won {
				s.holds++
			}
			return won != s.erased, s
		case releasing:
			s.holds--
			return true, s
		default:
			s.erased = s.erased || won
			return won == (s.holds == 0), s
		}
	},
}

// racer starts rival when w reaches its nth backend call, so that the rounds of a
// race begin at different steps. It returns a function that waits for the rival.
func (w *world) racer(n int64, rival func()) (wait func()) {
	var calls atomic.Int64
	var once sync.Once
	var running sync.WaitGroup
	start := func() { once.Do(func() { running.Go(rival) }) }
	w.intercept(func(call) error {
		if calls.Add(1) >= n {
			start()
		}
		return nil
	})
	return func() {
		w.heal()
		start()
		running.Wait()
	}
}

// eachRound runs a race for conversations and for tenants, on two nodes.
func eachRound(t *testing.T, race func(a, b *world, s subject.Subject, call int64)) {
	each(t, func(t *testing.T, a *world) {
		b, step := a.peer(), int64(1)
		if a.tiered() {
			step = 7
		}
		for call := int64(1); call < 45; call += step {
			for _, s := range []subject.Subject{conversation(fmt.Sprint("c", call)), subject.Tenant(fmt.Sprint("t", call))} {
				require.NoError(t, a.try(s, retention.Default))
				race(a, b, s, call)
			}
		}
	})
}

func TestHoldAndErasureRace(t *testing.T) {
	eachRound(t, func(a, b *world, s subject.Subject, call int64) {
		t := a.t
		var (
			mu      sync.Mutex
			clock   atomic.Int64
			history []porcupine.Operation
		)
		record := func(what action, do func() bool) bool {
			began := clock.Add(1)
			won := do()
			mu.Lock()
			defer mu.Unlock()
			history = append(history, porcupine.Operation{Input: what, Call: began, Output: won, Return: clock.Add(1)})
			return won
		}
		erase := func(w *world) {
			record(erasing, func() bool { return w.erase(s).State != erasure.Deferred })
		}
		var hold retention.Hold
		var held bool
		wait := a.racer(call, func() {
			held = record(placing, func() bool {
				var err error
				hold, err = b.Holds.Place(b.ctx, s, by)
				assert.True(t, err == nil || errors.Is(err, lethe.ErrErased), "%v", err)
				return err == nil
			})
		})
		erase(a)
		wait()
		if held {
			page, err := b.read(s)
			require.NoError(t, err)
			require.Len(t, page.Messages, 1)
			require.NoError(t, b.try(s, retention.Default))
			wait = a.racer(call/4, func() {
				record(releasing, func() bool { return assert.NoError(t, b.Holds.Release(b.ctx, hold.ID, by)) })
			})
			erase(a)
			wait()
		}
		erase(b)
		b.requireErased(s)
		require.True(t, porcupine.CheckOperations(oneWinner, history), "%v: %+v", s, history)
	})
}

func TestComplianceHoldAndErasureRace(t *testing.T) {
	eachRound(t, func(a, b *world, s subject.Subject, call int64) {
		var appended error
		wait := a.racer(call, func() { appended = b.try(s, retention.ComplianceHold) })
		receipt := a.erase(s)
		wait()
		if destroyed(receipt) {
			require.Error(a.t, appended, "an acknowledged compliance_hold message was erased")
			b.requireErased(s)
			return
		}
		require.True(a.t, receipt.DeferredBy.ComplianceHold)
		page, err := a.read(s)
		require.NoError(a.t, err)
		require.Len(a.t, page.Messages, 2)
		require.NoError(a.t, a.try(s, retention.Default))
	})
}
