package embedded_test

import (
	"context"
	"encoding/binary"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/backend/embedded"
)

var (
	everySeq = backend.SeqRange{First: 1, Last: backend.MaxSeq}
	rowKey   = backend.Key{Partition: "p", Name: "n"}
)

func open(tb testing.TB, dataDir, keyDir string, options ...embedded.Option) *backend.Backend {
	tb.Helper()
	store, err := embedded.Open(dataDir, keyDir, options...)
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, store.Close()) })
	return store
}

func tempDirs(tb testing.TB) (dataDir, keyDir string) {
	dir := tb.TempDir()
	return filepath.Join(dir, "data"), filepath.Join(dir, "keys")
}

func openOnDisk(tb testing.TB) *backend.Backend {
	tb.Helper()
	dataDir, keyDir := tempDirs(tb)
	return open(tb, dataDir, keyDir)
}

const memData, memKeys = "/store/data", "/vault/keys"

func openOn(tb testing.TB, fs vfs.FS) *backend.Backend {
	tb.Helper()
	return open(tb, memData, memKeys, embedded.WithFS(fs))
}

func inject(fs vfs.FS, before func(errorfs.Op) error) vfs.FS {
	return errorfs.Wrap(fs, errorfs.InjectorFunc(before))
}

func isWrite(op errorfs.Op) bool { return op.Kind.ReadOrWrite() == errorfs.OpIsWrite }

func logNumber(n int) (log backend.LogID) {
	binary.BigEndian.PutUint64(log.Conversation[:], uint64(n)*0x9e3779b97f4a7c15)
	return log
}

// message is the append of one seq to log 1, with a mark.
func message(seq uint64, data []byte) backend.Append {
	a := backend.Append{Log: logNumber(1), After: seq - 1, Time: 1, Records: []backend.Record{{Data: data}}}
	binary.BigEndian.PutUint64(a.Records[0].Dedup[:], seq)
	a.Marks = []backend.Mark{{Log: a.Log, Tag: seq}}
	return a
}

func appendOne(ctx context.Context, store *backend.Backend, a backend.Append) backend.AppendResult {
	return store.Hot.Append(ctx, []backend.Append{a})[0]
}

func readAll(tb testing.TB, store *backend.Backend, log backend.LogID) backend.Slice {
	tb.Helper()
	answers, err := store.Hot.Read(tb.Context(), backend.Read{Log: log, Range: everySeq, Limit: 1 << 20})
	require.NoError(tb, err)
	return answers[0]
}

func putRow(ctx context.Context, table backend.Table, value string) error {
	return table.Put(ctx, backend.Row{Key: rowKey, Value: []byte(value)})
}

func getRow(tb testing.TB, table backend.Table) string {
	tb.Helper()
	values, err := table.Get(tb.Context(), rowKey)
	require.NoError(tb, err)
	return string(values[0])
}

// tree maps everything below a directory to its content.
func tree(t *testing.T, dir string) map[string]string {
	t.Helper()
	found := map[string]string{}
	require.NoError(t, filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		var content []byte
		if err == nil && entry.Type().IsRegular() {
			content, err = os.ReadFile(name)
		}
		found[name] = string(content)
		return err
	}))
	return found
}

func copyOf(t *testing.T, dir string) string {
	t.Helper()
	to := filepath.Join(t.TempDir(), "copy")
	require.NoError(t, os.CopyFS(to, os.DirFS(dir)))
	return to
}
