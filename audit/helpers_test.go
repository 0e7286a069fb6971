package audit

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"fmt"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/backend/embedded"
	"github.com/lethe/lethe/backend/localdir"
	"github.com/lethe/lethe/subject"
)

const day = 24 * time.Hour

var (
	officer = By{Actor: "privacy-team", Reason: "case 17"}
	alice   = subject.User("acme", "alice")
	bob     = subject.User("acme", "bob")
)

type gcmSealer struct{ cipher.AEAD }

func (s gcmSealer) SealInternal(_ context.Context, purpose string, plaintext []byte) ([]byte, error) {
	return s.Seal(nil, nil, plaintext, []byte(purpose)), nil
}

func (s gcmSealer) OpenInternal(_ context.Context, purpose string, sealed []byte) ([]byte, error) {
	return s.Open(nil, nil, sealed, []byte(purpose))
}

func newSealer(tb testing.TB) Sealer {
	block, err := aes.NewCipher(make([]byte, 32))
	require.NoError(tb, err)
	aead, err := cipher.NewGCMWithRandomNonce(block)
	require.NoError(tb, err)
	return gcmSealer{aead}
}

func newBackend(tb testing.TB) *backend.Backend {
	dir := tb.TempDir()
	be, err := embedded.Open(filepath.Join(dir, "data"), filepath.Join(dir, "keys"))
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, be.Close()) })
	return be
}

func open(tb testing.TB, be *backend.Backend, config Config) *Keeper {
	tb.Helper()
	k, err := Open(tb.Context(), be, newSealer(tb), config)
	require.NoError(tb, err)
	return k
}

func newDirectory(tb testing.TB) (*localdir.Dir, string) {
	root := tb.TempDir()
	dir, err := localdir.Open(root)
	require.NoError(tb, err)
	return dir, root
}

// must unwraps a result: must(f())(t).
func must[T any](value T, err error) func(testing.TB) T {
	return func(tb testing.TB) T {
		tb.Helper()
		require.NoError(tb, err)
		return value
	}
}

type clock struct{ elapsed atomic.Int64 }

func (c *clock) Now() time.Time {
	return time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(c.elapsed.Load()))
}

func (c *clock) advance(d time.Duration) { c.elapsed.Add(int64(d)) }

// add records an entry in a block of its own.
func add(tb testing.TB, k *Keeper, action Action, about subject.Subject) {
	tb.Helper()
	event := Event{Action: action, Tenant: about.Tenant(), Subject: k.Hash(about), By: officer, Result: Done}
	require.NoError(tb, k.Record(tb.Context(), event))
}

func numberedUser(n int) subject.Subject { return subject.User("acme", fmt.Sprint("user-", n)) }

// fill records count operations, which take turns among so many users.
func fill(tb testing.TB, k *Keeper, count, users int) {
	tb.Helper()
	var batch []Operation
	for i := range count {
		batch = append(batch, Operation{Name: "ban", Subject: numberedUser(i % users), By: officer, Result: Done, Ref: fmt.Sprint(i)})
		if len(batch) == maxOperations || i == count-1 {
			require.NoError(tb, k.RecordOperations(tb.Context(), batch...))
			batch = batch[:0]
		}
	}
}

func readAll(tb testing.TB, k *Keeper, q Query) []Entry {
	tb.Helper()
	var entries []Entry
	for {
		page := must(k.Entries(tb.Context(), q))(tb)
		if entries, q.From = append(entries, page.Entries...), page.Next; !page.More {
			return entries
		}
	}
}

func indexesOf(entries []Entry) []int64 {
	var indexes []int64
	for _, entry := range entries {
		indexes = append(indexes, entry.Index)
	}
	return indexes
}

func nothingHeld(context.Context, string, ...Hash) (bool, error) { return false, nil }

// requireProblems checks that a verification found exactly these kinds of damage.
func requireProblems(tb testing.TB, report Report, err error, want ...Problem) {
	tb.Helper()
	require.ErrorIs(tb, err, ErrTampered)
	found := map[Problem]bool{}
	for _, finding := range report.Findings {
		found[finding.Problem] = true
	}
	wanted := map[Problem]bool{}
	for _, problem := range want {
		wanted[problem] = true
	}
	require.Equal(tb, wanted, found, "%v", report.Findings)
}

// tappedTable is a real table whose swaps pass through a function.
type tappedTable struct {
	backend.Table
	tap   func(ctx context.Context, partition string, swap func() error) error
	scans atomic.Int64
}

func (t *tappedTable) Swap(ctx context.Context, partition string, changes ...backend.Change) error {
	swap := func() error { return t.Table.Swap(context.WithoutCancel(ctx), partition, changes...) }
	if t.tap == nil {
		return swap()
	}
	return t.tap(ctx, partition, swap)
}

func (t *tappedTable) Scan(ctx context.Context, span backend.Span) ([]backend.Row, error) {
	t.scans.Add(1)
	return t.Table.Scan(ctx, span)
}

func tapData(be *backend.Backend) (*backend.Backend, *tappedTable) {
	table := &tappedTable{Table: be.Data}
	return &backend.Backend{Keys: be.Keys, Data: table}, table
}

func rowsOf(tb testing.TB, table backend.Table, partition string) []backend.Row {
	tb.Helper()
	return must(table.Scan(tb.Context(), backend.Span{Partition: partition, Limit: 10_000}))(tb)
}

func setRow(tb testing.TB, table backend.Table, key backend.Key, value []byte) {
	tb.Helper()
	old := must(table.Get(tb.Context(), key))(tb)[0]
	require.NoError(tb, table.Swap(tb.Context(), key.Partition, backend.Change{Name: key.Name, Old: old, New: value}))
}

// copyOf returns a second backend with the keys and first segment of be.
func copyOf(tb testing.TB, be *backend.Backend) *backend.Backend {
	twin := newBackend(tb)
	for _, row := range rowsOf(tb, be.Keys, keysPartition) {
		setRow(tb, twin.Keys, row.Key, row.Value)
	}
	for _, row := range rowsOf(tb, be.Data, segmentPartition(0)) {
		setRow(tb, twin.Data, row.Key, row.Value)
	}
	return twin
}
