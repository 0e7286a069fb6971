package localdir_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/backend/localdir"
	"github.com/lethe/lethe/internal/objectstest"
)

func TestConformance(t *testing.T) {
	dir, err := localdir.Open(filepath.Join(t.TempDir(), "new", "directory"))
	require.NoError(t, err)
	objectstest.Conform(t, dir)
}

func TestOtherFilesAreNotObjects(t *testing.T) {
	parent := t.TempDir()
	root := filepath.Join(parent, "objects")
	dir, err := localdir.Open(root)
	require.NoError(t, err)
	for _, name := range []string{".tmp-123", "notes.txt", "../outside@1"} {
		require.NoError(t, os.WriteFile(filepath.Join(root, name), []byte("x"), 0o600))
	}
	require.Empty(t, objectstest.List(t, dir, ""))
	_, err = dir.Get(t.Context(), backend.ObjectVersion{Name: "../outside", ID: "1"})
	require.Error(t, err)

	_, err = localdir.Open(filepath.Join(root, "notes.txt"))
	require.Error(t, err)
}

func TestOversizedObjectIsCorrupt(t *testing.T) {
	root := t.TempDir()
	dir, err := localdir.Open(root)
	require.NoError(t, err)
	file := filepath.Join(root, "big@1")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	require.NoError(t, os.Truncate(file, backend.MaxObjectBytes+1))
	_, err = dir.Get(t.Context(), objectstest.List(t, dir, "")[0])
	require.ErrorIs(t, err, backend.ErrCorrupt)
}
