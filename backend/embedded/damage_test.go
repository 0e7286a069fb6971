package embedded_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
)

// storeWithBodies returns a new store with enough messages to fill several blocks.
func storeWithBodies(t *testing.T) (store *backend.Backend, dataDir, keyDir string) {
	dataDir, keyDir = tempDirs(t)
	store = open(t, dataDir, keyDir)
	for seq := range uint64(200) {
		body := append(bytes.Repeat([]byte("body"), 100), byte(seq))
		require.NoError(t, appendOne(t.Context(), store, message(seq+1, body)).Err)
	}
	return store, dataDir, keyDir
}

// damage changes a byte of a message in the middle in files of one kind.
func damage(t *testing.T, dir, extension string) {
	damaged := 0
	for name, content := range tree(t, dir) {
		if filepath.Ext(name) == extension && strings.Contains(content, "body\x80") {
			require.NoError(t, os.WriteFile(name, []byte(strings.Replace(content, "body\x80", "Body\x80", 1)), 0o600))
			damaged++
		}
	}
	require.Equal(t, 1, damaged)
}

func TestDamagedTableIsCorrupt(t *testing.T) {
	store, dataDir, keyDir := storeWithBodies(t)
	require.NoError(t, store.Close())
	damage(t, dataDir, ".sst")

	store = open(t, dataDir, keyDir)
	for _, reverse := range []bool{false, true} {
		answers, err := store.Hot.Read(t.Context(), backend.Read{Log: logNumber(1), Range: everySeq, Reverse: reverse, Limit: 200})
		require.ErrorIs(t, err, backend.ErrCorrupt)
		require.Nil(t, answers)
	}
}

func TestDamagedWriteAheadLogIsCorrupt(t *testing.T) {
	_, dataDir, keyDir := storeWithBodies(t)
	dataDir, keyDir = copyOf(t, dataDir), copyOf(t, keyDir) // as a crash leaves them
	damage(t, dataDir, ".log")
	for range 2 {
		requireRefused(t, backend.ErrCorrupt, dataDir, keyDir)
	}
}
