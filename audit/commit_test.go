package audit

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/testcluster"
	"github.com/lethe/lethe/internal/testserver"
)

func withRef(ref string) Event { return Event{Action: ErasureRun, Result: Done, Ref: ref} }

func refsOf(tb testing.TB, k *Keeper) []string {
	var refs []string
	for _, entry := range readAll(tb, k, Query{}) {
		refs = append(refs, entry.Ref)
	}
	return refs
}

func TestNodesShareOneLog(t *testing.T) {
	t.Run("embedded", func(t *testing.T) { shareOneLog(t, newBackend(t)) })
	t.Run("CQL", func(t *testing.T) {
		session := testcluster.Session(t, testserver.SharedCQL(t).Addr)
		tier := testcluster.Tier(t, session, testcluster.Keyspaces(t, session, 1))
		shareOneLog(t, &backend.Backend{Keys: tier.Keys(), Data: tier.Data()})
	})
}

// shareOneLog has nodes create the log, record, rotate, publish and prune at once.
func shareOneLog(t *testing.T, be *backend.Backend) {
	const writers, each = 4, 5
	ctx, now, sealer := t.Context(), &clock{}, newSealer(t)
	bucket, _ := newDirectory(t)
	nodes := make([]*Keeper, 3)
	var group errgroup.Group
	for i := range nodes {
		group.Go(func() (err error) {
			nodes[i], err = Open(ctx, be, sealer, Config{Bucket: bucket, Now: now.Now})
			return err
		})
	}
	require.NoError(t, group.Wait())

	var want []string
	for n, node := range nodes {
		for w := range writers {
			for i := range each {
				want = append(want, fmt.Sprint(n, w, i))
			}
			group.Go(func() error {
				for i := range each {
					if err := node.Record(ctx, withRef(fmt.Sprint(n, w, i))); err != nil {
						return err
					}
				}
				return node.Publish(ctx)
			})
		}
		group.Go(func() error {
			_, err := node.RotateKey(ctx, officer)
			return err
		})
	}
	require.NoError(t, group.Wait())
	k := nodes[0]
	var got []string
	for _, entry := range readAll(t, k, Query{Action: ErasureRun}) {
		got = append(got, entry.Ref)
	}
	require.ElementsMatch(t, want, got)
	require.Len(t, must(k.PublicKeys(ctx))(t), 1+len(nodes))

	fill(t, k, maxBlockRecords, maxBlockRecords)
	require.NoError(t, k.Publish(ctx))
	now.advance(1096 * day)
	var pruned atomic.Int64
	for _, node := range nodes {
		group.Go(func() error {
			count, err := node.Prune(ctx, nothingHeld)
			pruned.Add(int64(count))
			return err
		})
		group.Go(func() error {
			_, err := node.Verify(ctx)
			return err
		})
	}
	require.NoError(t, group.Wait())
	require.EqualValues(t, len(want)+maxBlockRecords, pruned.Load())

	require.NoError(t, k.Publish(ctx))
	published := must(VerifyBucket(ctx, bucket, k.PublicKey(), VerifyOptions{}))(t)
	require.Equal(t, must(k.Size(ctx))(t), published.Tree.Size)
	require.Equal(t, published.Tree, must(k.Verify(ctx, published.Checkpoint))(t).Tree)
}

func TestUnknownOutcomeIsSettled(t *testing.T) {
	for _, applied := range []bool{false, true} {
		for _, overtaken := range []bool{false, true} {
			t.Run(fmt.Sprintf("applied=%t overtaken=%t", applied, overtaken), func(t *testing.T) {
				be := newBackend(t)
				tapped, table := tapData(be)
				k, rival := open(t, tapped, Config{}), open(t, be, Config{})
				var late func() error
				table.tap = func(ctx context.Context, _ string, swap func() error) error {
					table.tap, late = nil, swap
					if applied {
						if err := swap(); err != nil {
							return err
						}
					}
					if overtaken {
						if err := rival.Record(ctx, withRef("rival")); err != nil {
							return err
						}
					}
					return backend.ErrOutcomeUnknown
				}
				require.NoError(t, k.Record(t.Context(), withRef("mine")))
				require.ErrorIs(t, late(), backend.ErrConflict)

				want := []string{"mine"}
				if overtaken {
					want = append(want, "rival")
				}
				require.ElementsMatch(t, want, refsOf(t, k))
			})
		}
	}
}

func TestOutageKeepsErrorsApart(t *testing.T) {
	tapped, table := tapData(newBackend(t))
	k := open(t, tapped, Config{})
	unavailable := func(context.Context, string, func() error) error { return backend.ErrUnavailable }
	thenUnavailable := func(first error) {
		table.tap = func(_ context.Context, _ string, swap func() error) error {
			table.tap = unavailable
			if err := swap(); err != nil {
				return err
			}
			return first
		}
	}
	requireUnknown := func(err error) {
		require.ErrorIs(t, err, backend.ErrOutcomeUnknown)
		require.NotErrorIs(t, err, backend.ErrUnavailable)
	}

	table.tap = unavailable
	require.ErrorIs(t, k.Record(t.Context(), withRef("refused")), backend.ErrUnavailable)
	thenUnavailable(backend.ErrOutcomeUnknown)
	requireUnknown(k.Record(t.Context(), withRef("unknown")))
	table.tap = nil
	require.NoError(t, k.Record(t.Context(), withRef("after")))
	require.Equal(t, []string{"unknown", "after"}, refsOf(t, k))

	operations := make([]Operation, maxBlockRecords+1)
	for i := range operations {
		operations[i] = Operation{Name: "ban", By: officer, Result: Done}
	}
	thenUnavailable(nil)
	requireUnknown(k.RecordOperations(t.Context(), operations...))
}

func TestWaitingCallsShareOneWrite(t *testing.T) {
	const waiting = 50
	tapped, table := tapData(newBackend(t))
	k := open(t, tapped, Config{})
	var swaps atomic.Int64
	entered, release := make(chan struct{}), make(chan struct{})
	table.tap = func(_ context.Context, _ string, swap func() error) error {
		if swaps.Add(1) == 1 {
			close(entered)
			<-release
		}
		return swap()
	}
	cancellable, cancel := context.WithCancel(t.Context())
	inFlight, queued := make(chan error), make(chan error)
	go func() { inFlight <- k.Record(cancellable, withRef("in flight")) }()
	<-entered
	go func() { queued <- k.Record(cancellable, withRef("withdrawn")) }()
	var group errgroup.Group
	for range waiting {
		group.Go(func() error { return k.Record(t.Context(), withRef("waiting")) })
	}
	require.Eventually(t, func() bool {
		k.appender.mu.Lock()
		defer k.appender.mu.Unlock()
		return len(k.appender.queue) == waiting+1
	}, time.Minute, time.Millisecond)

	cancel()
	require.ErrorIs(t, <-inFlight, backend.ErrOutcomeUnknown)
	require.Equal(t, context.Canceled, <-queued)
	close(release)
	require.NoError(t, group.Wait())
	require.EqualValues(t, 2, swaps.Load())
	require.Len(t, refsOf(t, k), waiting+1)
	require.NotContains(t, refsOf(t, k), "withdrawn")
}
