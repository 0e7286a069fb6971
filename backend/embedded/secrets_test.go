//go:build unix

package embedded_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/backend/embedded"
)

func TestSecretsArePrivateAndOverwrittenInPlace(t *testing.T) {
	dataDir, keyDir := tempDirs(t)
	var steps []errorfs.OpKind
	store := open(t, dataDir, keyDir, embedded.WithFS(inject(vfs.Default, func(op errorfs.Op) error {
		if isWrite(op) && strings.HasSuffix(op.Path, "/owner/1.tmp") {
			steps = append(steps, op.Kind)
		}
		return nil
	})))
	require.NoError(t, store.Secrets.Create(t.Context(), "owner", 1, []byte("secret")))

	for name, want := range map[string]fs.FileMode{".": 0o700, "secrets": 0o700, "secrets/owner": 0o700, "secrets/owner/1": 0o600} {
		info, err := os.Stat(filepath.Join(keyDir, name))
		require.NoError(t, err)
		require.Equal(t, want, info.Mode().Perm(), name)
	}

	// A second link keeps the file's blocks in sight.
	witness := filepath.Join(t.TempDir(), "witness")
	require.NoError(t, os.Link(filepath.Join(keyDir, "secrets/owner/1"), witness))
	require.NoError(t, store.Secrets.Shred(t.Context(), "owner", 1))
	content, err := os.ReadFile(witness)
	require.NoError(t, err)
	require.Equal(t, make([]byte, len("secret")+4), content)
	require.Equal(t, []errorfs.OpKind{errorfs.OpFileWriteAt, errorfs.OpFileSync, errorfs.OpRemove}, steps[len(steps)-3:])
}

func TestDamagedSecretIsCorruptAndCanBeShredded(t *testing.T) {
	dataDir, keyDir := tempDirs(t)
	secrets := open(t, dataDir, keyDir).Secrets
	for _, damage := range []string{"", "not what was stored"} {
		require.NoError(t, secrets.Create(t.Context(), "owner", 1, []byte("secret")))
		require.NoError(t, os.WriteFile(filepath.Join(keyDir, "secrets/owner/1"), []byte(damage), 0o600))
		_, err := secrets.Read(t.Context(), "owner", 1)
		require.ErrorIs(t, err, backend.ErrCorrupt)
		require.NoError(t, secrets.Shred(t.Context(), "owner", 1))
	}
}

func TestBadOwnerIsRefused(t *testing.T) {
	secrets := openOn(t, vfs.NewMem()).Secrets
	for _, owner := range []string{"", "..", "a/b", "A", "a\n", strings.Repeat("a", 65)} {
		require.ErrorContains(t, secrets.Create(t.Context(), owner, 1, []byte("secret")), "bad input")
	}
}
