package retention_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/audit"
	"github.com/lethe/lethe/backend/embedded"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/lethetest"
	"github.com/lethe/lethe/node"
	"github.com/lethe/lethe/retention"
	"github.com/lethe/lethe/subject"
)

// steppedStorage takes three steps for each pass, and saves after each.
type steppedStorage func(held subject.Subject, ended bool, step int)

func (steppedStorage) RescueTime() time.Duration { return retention.Day }

func (s steppedStorage) Reconsider(_ context.Context, held *keyring.Identity, ended bool, progress *retention.Progress, save func() error) error {
	for len(progress.Cursor) < 3 {
		s(held.Subject, ended, len(progress.Cursor))
		progress.Cursor = append(progress.Cursor, 0)
		if err := save(); err != nil {
			return err
		}
	}
	return nil
}

func TestALongPassMakesWayForANewHold(t *testing.T) {
	ctx, clock, by := t.Context(), lethetest.NewClock(), audit.By{Actor: "legal"}
	be, err := embedded.Open(t.TempDir(), t.TempDir())
	require.NoError(t, err)
	n, err := node.Start(ctx, be, node.Config{Now: clock.Now})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, n.Close()) })
	keys, err := keyring.Open(ctx, n, keyring.Config{})
	require.NoError(t, err)
	log, err := audit.Open(ctx, be, keys, audit.Config{Now: clock.Now})
	require.NoError(t, err)
	rules, err := retention.Open(ctx, keys, log, retention.Config{})
	require.NoError(t, err)

	place := func(user string) retention.HoldID {
		hold, err := rules.Holds.Place(ctx, subject.User("acme", user), by)
		require.NoError(t, err)
		return hold.ID
	}
	// Each step for the user "large" takes an hour, and a hold is placed during the first.
	tend := func(newcomer string) (steps []string) {
		require.NoError(t, rules.Tend(ctx, steppedStorage(func(held subject.Subject, _ bool, step int) {
			if steps = append(steps, fmt.Sprint(held.ID(), step)); held.ID() == "large" {
				clock.Advance(time.Hour)
			}
			if len(steps) == 1 {
				place(newcomer)
			}
		})))
		return steps
	}
	large := place("large")
	require.Equal(t, []string{"large0", "large1", "a0", "a1", "a2", "large2"}, tend("a"))
	require.NoError(t, rules.Holds.Release(ctx, large, by))
	require.Equal(t, []string{"large0", "b0", "b1", "b2", "large1", "large2"}, tend("b"))
}
