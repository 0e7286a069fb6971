package testserver

import (
	"errors"
	"io/fs"
	"os"
	"slices"
)

// RedisSnapshot is a copy of a server's files. It lasts until that server is closed.
type RedisSnapshot struct{ dir string }

// Snapshot copies the server's files without stopping it. Under the default settings the copy
// holds every write acknowledged before the call.
func (r *Redis) Snapshot() (RedisSnapshot, error) {
	dir, err := os.MkdirTemp(r.process.dir, "snapshot-")
	if err != nil {
		return RedisSnapshot{}, err
	}
	data := os.DirFS(r.process.path(redisDataDir))
	return RedisSnapshot{dir}, r.process.await(func() error { return copyIfStable(dir, data) })
}

// Rollback restarts the server from a snapshot, losing every later write.
func (r *Redis) Rollback(snapshot RedisSnapshot) error {
	return r.restartFrom(func(dataDir string) error { return os.CopyFS(dataDir, os.DirFS(snapshot.dir)) })
}

// copyIfStable fails if an AOF rewrite swapped files during the copy. A file that merely grows is
// harmless, because Redis ignores a torn last command.
func copyIfStable(dir string, data fs.FS) error {
	const aofFiles = "appendonlydir/*"
	before, err := fs.Glob(data, aofFiles)
	if err != nil {
		return err
	}
	if err := errors.Join(os.RemoveAll(dir), os.CopyFS(dir, data)); err != nil {
		return err
	}
	after, err := fs.Glob(data, aofFiles)
	if err == nil && !slices.Equal(before, after) {
		return errors.New("the AOF was rewritten during the copy")
	}
	return err
}
