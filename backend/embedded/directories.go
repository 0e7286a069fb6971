package embedded

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/lethe/lethe/backend"
)

// Names within the two directories.
const (
	databaseDir = "db"
	secretsDir  = "secrets"
	lockFile    = "LOCK"
)

// directories holds the canonical paths of a store. Pebble tells locks within a
// process apart by path, so no other spelling may reach it.
type directories struct {
	fs         vfs.FS
	data, keys string
}

func locate(fs vfs.FS, dataDir, keyDir string) (directories, error) {
	data, dataErr := canonical(fs, dataDir)
	keys, keysErr := canonical(fs, keyDir)
	if err := errors.Join(dataErr, keysErr); err != nil {
		return directories{}, err
	}
	if contains(fs, data, keys) || contains(fs, keys, data) {
		return directories{}, fmt.Errorf("%w: the data directory and the key directory must lie outside each other", backend.ErrUnsafe)
	}
	return directories{fs: fs, data: data, keys: keys}, nil
}

func isOS(fs vfs.FS) bool { return vfs.Root(fs) == vfs.Default }

func canonical(fs vfs.FS, dir string) (string, error) {
	if dir == "" {
		return "", fmt.Errorf("%w: an empty directory name", errBadInput)
	}
	if !isOS(fs) {
		return path.Join("/", dir), nil
	}
	absolute, err := filepath.Abs(dir)
	if err == nil {
		absolute, err = followLinks(absolute, 255)
	}
	return absolute, unavailable(err)
}

// followLinks resolves a path whose end, or whose links' targets, may not exist yet.
func followLinks(name string, linksLeft int) (string, error) {
	resolved, err := filepath.EvalSymlinks(name)
	if !errors.Is(err, os.ErrNotExist) || filepath.Dir(name) == name || linksLeft == 0 {
		return resolved, err
	}
	parent, err := followLinks(filepath.Dir(name), linksLeft)
	if err != nil {
		return "", err
	}
	name = filepath.Join(parent, filepath.Base(name))
	if target, err := os.Readlink(name); err == nil {
		if !filepath.IsAbs(target) {
			target = filepath.Join(parent, target)
		}
		return followLinks(target, linksLeft-1)
	}
	return name, nil
}

// contains reports whether inner is outer or lies below it. Comparing the files
// too catches bind mounts and names that differ only in case.
func contains(fs vfs.FS, outer, inner string) bool {
	for ; inner != outer; inner = fs.PathDir(inner) {
		if isOS(fs) && sameFile(outer, inner) {
			return true
		}
		if fs.PathDir(inner) == inner {
			return false
		}
	}
	return true
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func lockDirectory(fs vfs.FS, dir string) (io.Closer, error) {
	if err := makeDirectory(fs, dir); err != nil {
		return nil, unavailable(err)
	}
	lock, err := fs.Lock(fs.PathJoin(dir, lockFile))
	if err != nil && isLockHeld(err) {
		return nil, fmt.Errorf("%w: %s", backend.ErrInUse, dir)
	}
	return lock, unavailable(err)
}

func isLockHeld(err error) bool {
	if _, opening := errors.AsType[*os.PathError](err); opening {
		return false
	}
	return errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EACCES) ||
		runtime.GOOS == "windows" && errors.Is(err, errWindowsSharingViolation) ||
		strings.Contains(err.Error(), "lock held by current process") // Pebble gives this no type
}
