package embedded_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/backend/embedded"
)

func requireRefused(t *testing.T, want error, dataDir, keyDir string, options ...embedded.Option) {
	t.Helper()
	store, err := embedded.Open(dataDir, keyDir, options...)
	require.ErrorIs(t, err, want, "data in %s, keys in %s", dataDir, keyDir)
	require.Nil(t, store)
}

func closedStore(t *testing.T) (dataDir, keyDir string) {
	dataDir, keyDir = tempDirs(t)
	store := open(t, dataDir, keyDir)
	require.NoError(t, putRow(t.Context(), store.Keys, "key"))
	require.NoError(t, putRow(t.Context(), store.Data, "data"))
	require.NoError(t, store.Close())
	return dataDir, keyDir
}

func TestNestedDirectoriesAreRefused(t *testing.T) {
	root := t.TempDir()
	t.Chdir(root)
	require.NoError(t, os.Mkdir("real", 0o700))
	require.NoError(t, os.Symlink("real", "link"))
	require.NoError(t, os.Symlink("new/keys", "dangling"))
	before := tree(t, root)
	for _, dirs := range [][2]string{
		{"new", "new"}, {"new", "new/a/b"}, {"new/", filepath.Join(root, "new")}, {"new", "real/../new/keys"},
		{"real", "link"}, {"real", "link/keys"}, {"link/new", "real/new/keys"}, {"new", "dangling"}, {".", "new"},
	} {
		requireRefused(t, backend.ErrUnsafe, dirs[0], dirs[1])
		requireRefused(t, backend.ErrUnsafe, dirs[1], dirs[0])
	}
	require.Equal(t, before, tree(t, root))
	requireRefused(t, backend.ErrUnsafe, "a", "/a/b", embedded.WithFS(vfs.NewMem()))

	open(t, "data", "data-keys")
}

func TestBadArgumentsAreRefused(t *testing.T) {
	dataDir, keyDir := tempDirs(t)
	for _, option := range []embedded.Option{embedded.WithFS(nil), embedded.WithCacheSize(0)} {
		_, err := embedded.Open(dataDir, keyDir, option)
		require.ErrorContains(t, err, "bad input")
	}
	_, err := embedded.Open("", keyDir)
	require.ErrorContains(t, err, "empty directory name")
	require.NoDirExists(t, keyDir)
}

func TestOpenDirectoriesAreInUse(t *testing.T) {
	if dataDir := os.Getenv("LETHE_TEST_DATA"); dataDir != "" {
		requireRefused(t, backend.ErrInUse, dataDir, os.Getenv("LETHE_TEST_KEYS"))
		return
	}
	dataDir, keyDir := closedStore(t)
	dataCopy, keysCopy := copyOf(t, dataDir), copyOf(t, keyDir)
	alias := filepath.Join(t.TempDir(), "alias")
	require.NoError(t, os.Symlink(dataDir, alias))
	store := open(t, dataDir, keyDir)

	requireRefused(t, backend.ErrInUse, dataDir, keyDir)
	requireRefused(t, backend.ErrInUse, dataCopy, keyDir)
	requireRefused(t, backend.ErrInUse, alias, keysCopy)

	// This also shows that the refusals above have not released the locks.
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v")
	child.Env = append(os.Environ(), "LETHE_TEST_DATA="+dataDir, "LETHE_TEST_KEYS="+keysCopy)
	output, err := child.CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.Contains(t, string(output), "--- PASS: "+t.Name())

	require.NoError(t, store.Close())
	open(t, alias, keyDir)
}

func TestMismatchedDirectoriesAreLeftAlone(t *testing.T) {
	dataDir, keyDir := closedStore(t)
	otherData, otherKeys := closedStore(t)
	empty, missing := t.TempDir(), filepath.Join(t.TempDir(), "missing")
	unnamed := copyOf(t, dataDir)
	require.NoError(t, os.Remove(filepath.Join(unnamed, "STORE")))

	root := filepath.Dir(empty)
	before := tree(t, root)
	for _, dirs := range [][2]string{
		{dataDir, missing}, {dataDir, empty}, {dataDir, otherKeys}, {dataDir, otherData},
		{missing, keyDir}, {empty, keyDir}, {keyDir, dataDir}, {unnamed, empty}, {unnamed, keyDir},
	} {
		requireRefused(t, backend.ErrWrongKeys, dirs[0], dirs[1])
	}
	require.Equal(t, before, tree(t, root))
}

func TestLostDatabaseIsNotMadeAgain(t *testing.T) {
	dataDir, keyDir := closedStore(t)
	bareData, bareKeys := copyOf(t, dataDir), copyOf(t, keyDir)
	require.NoError(t, os.RemoveAll(filepath.Join(bareData, "db")))
	require.NoError(t, os.RemoveAll(filepath.Join(bareKeys, "db")))
	for range 2 {
		requireRefused(t, backend.ErrWrongKeys, dataDir, bareKeys)
		requireRefused(t, backend.ErrCorrupt, bareData, keyDir)
	}
	require.NoDirExists(t, filepath.Join(bareData, "db"))
	require.NoDirExists(t, filepath.Join(bareKeys, "db"))
}

func TestKeysMayBeNewerThanDataButNotOlder(t *testing.T) {
	for name, change := range map[string]func(context.Context, *backend.Backend) error{
		"row":    func(ctx context.Context, s *backend.Backend) error { return putRow(ctx, s.Keys, "newer") },
		"secret": func(ctx context.Context, s *backend.Backend) error { return s.Secrets.Create(ctx, "a", 1, []byte("s")) },
	} {
		t.Run(name, func(t *testing.T) {
			dataDir, keyDir := closedStore(t)
			oldData, oldKeys := copyOf(t, dataDir), copyOf(t, keyDir)
			store := open(t, dataDir, keyDir)
			require.NoError(t, change(t.Context(), store))
			require.NoError(t, store.Close())

			requireRefused(t, backend.ErrWrongKeys, dataDir, oldKeys)
			require.Equal(t, "data", getRow(t, open(t, oldData, keyDir).Data))
		})
	}
}

func TestOlderKeysAreRefusedAfterACrash(t *testing.T) {
	mem := vfs.NewCrashableMem()
	store := openOn(t, mem)
	early := mem.CrashClone(vfs.CrashCloneCfg{})
	require.NoError(t, putRow(t.Context(), store.Keys, "key"))
	require.NoError(t, appendOne(t.Context(), store, message(1, []byte("m"))).Err)

	late := mem.CrashClone(vfs.CrashCloneCfg{})
	_, err := vfs.Clone(early, late, memKeys, "/old")
	require.NoError(t, err)
	requireRefused(t, backend.ErrWrongKeys, memData, "/old", embedded.WithFS(late))
}

func TestIdentityFileIsChecked(t *testing.T) {
	for content, want := range map[string]error{
		"lethe 2 anything at all": backend.ErrNewerFormat,
		"lethe 1 data SHORT\n":    backend.ErrCorrupt,
		"":                        backend.ErrCorrupt,
	} {
		dataDir, keyDir := closedStore(t)
		for _, dir := range []string{keyDir, dataDir} {
			require.NoError(t, os.WriteFile(filepath.Join(dir, "STORE"), []byte(content), 0o600))
			requireRefused(t, want, dataDir, keyDir)
		}
	}
}

// everyCall lists one call of each method.
func everyCall(ctx context.Context, s *backend.Backend) []func() error {
	second := func(_ any, err error) error { return err }
	return []func() error{
		func() error { return second(s.Keys.Get(ctx, rowKey)) },
		func() error { return second(s.Data.Scan(ctx, backend.Span{Partition: "p", Limit: 1})) },
		func() error { return s.Keys.Swap(ctx, "q", backend.Change{Name: "n"}) },
		func() error { return putRow(ctx, s.Data, "v") },
		func() error { return appendOne(ctx, s, message(1, []byte("m"))).Err },
		func() error {
			return second(s.Hot.Read(ctx, backend.Read{Log: logNumber(1), Range: everySeq, Limit: 1}))
		},
		func() error { return s.Hot.Edit(ctx, backend.Edit{Version: 1}) },
		func() error { return second(s.Hot.Claim(ctx, backend.Claim{Limit: 1, Token: 1})) },
		func() error { return s.Hot.Finish(ctx, 1, nil, nil) },
		func() error { return second(s.Hot.Backlog(ctx, 0, 1)) },
		func() error { return second(s.Secrets.Read(ctx, "a", 1)) },
		func() error { return second(s.Secrets.Versions(ctx, "a")) },
		func() error { return s.Secrets.Shred(ctx, "a", 1) },
	}
}

func TestCloseRacesWithEveryCall(t *testing.T) {
	for range 5 {
		store := openOn(t, vfs.NewMem())
		var started, running sync.WaitGroup
		for _, call := range everyCall(t.Context(), store) {
			started.Add(1)
			running.Go(func() {
				err := call()
				for started.Done(); err == nil; runtime.Gosched() {
					err = call()
				}
				assert.ErrorIs(t, err, backend.ErrClosed)
			})
		}
		started.Wait()
		for range 3 {
			running.Go(func() { assert.NoError(t, store.Close()) })
		}
		running.Wait()
		require.ErrorIs(t, store.Secrets.Create(t.Context(), "a", 1, []byte("s")), backend.ErrClosed)
	}
}
