package embedded

import (
	"errors"
	"io"
	"os"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// scratchSuffix marks a file that is being written or wiped.
const scratchSuffix = ".tmp"

// makeDirectory creates dir and its parents durably, for the owner alone. The
// deepest one that exists may be left from an attempt that failed before its
// sync, so that one is synced too.
func makeDirectory(fs vfs.FS, dir string) error {
	parent := fs.PathDir(dir)
	found, err := exists(fs, dir)
	if err != nil || parent == dir {
		return err
	}
	if !found {
		if err := makeDirectory(fs, parent); err != nil {
			return err
		}
		if err := fs.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	err = syncDirectory(fs, parent)
	if found && (errors.Is(err, os.ErrPermission) || errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EROFS)) {
		return nil // someone else's directory, or a read-only one above a mount
	}
	return err
}

func syncDirectory(fs vfs.FS, dir string) error {
	file, err := fs.OpenDir(dir)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

func exists(fs vfs.FS, name string) (bool, error) {
	_, err := fs.Stat(name)
	if errors.Is(err, os.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

func readFile(fs vfs.FS, name string) ([]byte, error) {
	file, err := fs.Open(name)
	if err != nil {
		return nil, err
	}
	content, err := io.ReadAll(file)
	return content, errors.Join(err, file.Close())
}

// writeScratch writes and syncs the private file that is to become name.
func writeScratch(fs vfs.FS, name string, content []byte) error {
	file, err := fs.Create(name+scratchSuffix, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	if isOS(fs) {
		// A vfs.FS has no notion of modes.
		if err := os.Chmod(name+scratchSuffix, 0o600); err != nil {
			return errors.Join(err, file.Close())
		}
	}
	return fillAndClose(file, content)
}

func fillAndClose(file vfs.File, content []byte) error {
	_, err := file.WriteAt(content, 0)
	if err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// rename durably renames a file within its directory.
func rename(fs vfs.FS, from, to string) error {
	if err := fs.Rename(from, to); err != nil {
		return err
	}
	return syncDirectory(fs, fs.PathDir(to))
}

// wipe overwrites a file in place, syncs it, and then removes it.
func wipe(fs vfs.FS, name string) error {
	info, err := fs.Stat(name)
	if err != nil {
		return err
	}
	file, err := fs.OpenReadWrite(name, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	if err := fillAndClose(file, make([]byte, info.Size())); err != nil {
		return err
	}
	return fs.Remove(name)
}
