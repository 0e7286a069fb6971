package audit

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/subject"
)

func holding(hash Hash) heldFunc {
	return func(_ context.Context, _ string, subjects ...Hash) (bool, error) {
		return slices.Contains(subjects, hash), nil
	}
}

func TestPruneFollowsRetention(t *testing.T) {
	ctx, be, now := t.Context(), newBackend(t), &clock{}
	k := open(t, be, Config{Now: now.Now})
	for _, action := range []Action{ErasureCompleted, ComplianceRead, HoldReleased, RetentionRun, PolicyChanged} {
		add(t, k, action, alice)
	}
	must(k.RotateKey(ctx, officer))(t)
	proof := must(k.ProveInclusion(ctx, 1))(t)

	for _, step := range []struct {
		wait   time.Duration
		pruned int
		left   []int64
	}{
		{365*day - time.Microsecond, 0, []int64{0, 1, 2, 3, 4}},
		{time.Microsecond, 2, []int64{0, 2, 3}},
		{730*day - time.Microsecond, 0, []int64{0, 2, 3}},
		{time.Microsecond, 3, nil},
		{10_000 * day, 0, nil},
	} {
		now.advance(step.wait)
		require.Equal(t, step.pruned, must(k.Prune(ctx, nothingHeld))(t))
		require.Equal(t, step.left, indexesOf(readAll(t, k, Query{Subject: alice})))
	}
	for _, row := range rowsOf(t, be.Data, segmentPartition(0)) {
		require.NotContains(t, row.Name+string(row.Value), k.Hash(alice).String())
	}
	require.Len(t, readAll(t, k, Query{Action: EntriesPruned}), 2)
	require.EqualValues(t, 5, must(k.Verify(ctx, proof.Checkpoint))(t).Pruned)
	must(k.ProveConsistency(ctx, proof.Checkpoint))(t)
	_, err := k.ProveInclusion(ctx, 1)
	require.ErrorIs(t, err, ErrPruned)

	bucket, _ := newDirectory(t)
	require.NoError(t, open(t, be, Config{Bucket: bucket}).Publish(ctx))
	require.EqualValues(t, 5, must(VerifyBucket(ctx, bucket, k.PublicKey(), VerifyOptions{}))(t).Pruned)
}

func TestPruneSparesWhatIsHeld(t *testing.T) {
	ctx, be, now := t.Context(), newBackend(t), &clock{}
	k := open(t, be, Config{Now: now.Now})
	require.NoError(t, k.RecordOperations(ctx,
		Operation{Name: "ban", Subject: alice, By: officer, Result: Done},
		Operation{Name: "ban", Subject: bob, By: officer, Result: Done},
		Operation{Name: "ban", Subject: bob, By: By{Actor: "alice"}, Result: Done},
	))
	now.advance(400 * day)
	failure := errors.New("no lease")
	_, err := k.Prune(ctx, func(context.Context, string, ...Hash) (bool, error) { return false, failure })
	require.ErrorIs(t, err, failure)
	wholeTenant := func(_ context.Context, tenant string, _ ...Hash) (bool, error) { return tenant == "acme", nil }
	require.Zero(t, must(k.Prune(ctx, wholeTenant))(t))
	require.EqualValues(t, 3, must(k.Size(ctx))(t), "nothing to prune leaves no record")

	require.Equal(t, 1, must(k.Prune(ctx, holding(k.Hash(alice))))(t))
	require.Equal(t, []int64{0, 2}, indexesOf(readAll(t, k, Query{Subject: alice})))
	require.Equal(t, []int64{2}, indexesOf(readAll(t, k, Query{Subject: bob})))

	for _, raised := range []time.Duration{0, 401 * day} {
		require.Zero(t, must(open(t, be, Config{Now: now.Now, Retention: &raised}).Prune(ctx, nothingHeld))(t))
	}
	require.Equal(t, 2, must(k.Prune(ctx, nothingHeld))(t))
	must(k.Verify(ctx))(t)
}

func TestHoldPlacedAfterTheIntentWins(t *testing.T) {
	ctx, now := t.Context(), &clock{}
	k := open(t, newBackend(t), Config{Now: now.Now})
	add(t, k, ComplianceRead, alice)
	now.advance(400 * day)
	require.Zero(t, must(k.Prune(ctx, func(context.Context, string, ...Hash) (bool, error) {
		size, err := k.Size(ctx)
		return size > 1, err
	}))(t))
	require.Equal(t, 1, must(k.Prune(ctx, nothingHeld))(t))
}

func TestPruneSurvivesAFailureAtEachWrite(t *testing.T) {
	for failAt, failed := 0, true; failed; failAt++ {
		ctx, now := t.Context(), &clock{}
		tapped, table := tapData(newBackend(t))
		k := open(t, tapped, Config{Now: now.Now})
		add(t, k, ComplianceRead, alice)
		add(t, k, ComplianceRead, bob)
		now.advance(400 * day)
		writes := 0
		table.tap = func(_ context.Context, _ string, swap func() error) error {
			if writes++; writes == failAt+1 {
				return backend.ErrUnavailable
			}
			return swap()
		}
		first, err := k.Prune(ctx, nothingHeld)
		failed, table.tap = err != nil, nil
		if must(k.Verify(ctx))(t).Pruned > 0 {
			require.NotEmpty(t, readAll(t, k, Query{Action: EntriesPruned}), "the intent comes first")
		}
		require.Equal(t, 2, first+must(k.Prune(ctx, nothingHeld))(t))
		require.False(t, slices.ContainsFunc(rowsOf(t, table, prunePartition), func(row backend.Row) bool {
			return strings.HasPrefix(row.Name, dueRows)
		}))
	}
}

func TestPruneWaitsForPublishing(t *testing.T) {
	ctx, now := t.Context(), &clock{}
	bucket, _ := newDirectory(t)
	k := open(t, newBackend(t), Config{Now: now.Now, Bucket: bucket})
	add(t, k, ComplianceRead, alice)
	now.advance(400 * day)
	require.Zero(t, must(k.Prune(ctx, nothingHeld))(t))
	require.NoError(t, k.Publish(ctx))
	require.Equal(t, 1, must(k.Prune(ctx, nothingHeld))(t))
}

func TestPruneReadsOnlyWhatIsDue(t *testing.T) {
	ctx, now := t.Context(), &clock{}
	tapped, table := tapData(newBackend(t))
	k := open(t, tapped, Config{Now: now.Now})
	scansToPruneOne := func() int64 {
		add(t, k, ComplianceRead, subject.Tenant("acme"))
		now.advance(400 * day)
		add(t, k, HoldPlaced, alice)
		table.scans.Store(0)
		require.Equal(t, 1, must(k.Prune(ctx, holding(k.Hash(alice))))(t))
		return table.scans.Load()
	}
	small := scansToPruneOne()
	for range 200 {
		add(t, k, HoldPlaced, bob)
	}
	now.advance(366 * day)
	require.Zero(t, must(k.Prune(ctx, nothingHeld))(t))
	require.LessOrEqual(t, scansToPruneOne(), small+2)
}
