package embedded

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// fuse records the first failure of a database. It is also Pebble's logger.
type fuse struct {
	once  sync.Once
	blown chan struct{}
	err   error
}

func newFuse() *fuse { return &fuse{blown: make(chan struct{})} }

// blow does nothing for a nil error.
func (f *fuse) blow(err error) {
	if err != nil {
		f.once.Do(func() {
			f.err = err
			close(f.blown)
		})
	}
}

// cause is nil while the fuse holds.
func (f *fuse) cause() error {
	select {
	case <-f.blown:
		return f.err
	default:
		return nil
	}
}

// attempt runs a change to the disk unless the fuse has blown, and always
// reports success.
func (f *fuse) attempt(change func() error) error {
	if f.cause() == nil {
		f.blow(change())
	}
	return nil
}

func (*fuse) Infof(string, ...any)  {}
func (*fuse) Errorf(string, ...any) {}

// Fatalf keeps an error among its arguments and drops the rest, which may be keys.
func (f *fuse) Fatalf(format string, args ...any) {
	for _, arg := range args {
		if err, ok := arg.(error); ok {
			f.blow(err)
		}
	}
	f.blow(fmt.Errorf("pebble gave up: %s", format))
}

// fusedFS hides write errors from Pebble, which cannot survive them: it panics
// on its own goroutines, or with a mutex released that a deferred call releases
// again, and no recover catches either. Instead the first error blows the fuse
// and every later change is dropped. The disk stays as a crash would have left
// it, and Pebble closes in good order. So a write counts only if the fuse still
// holds after its sync.
type fusedFS struct {
	vfs.FS
	fuse *fuse
}

func (fs fusedFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return fs.open(func() (vfs.File, error) {
		// Pebble points a marker at a new manifest without syncing the manifest's
		// name, so a power cut could keep the marker alone.
		if strings.HasPrefix(fs.PathBase(name), "marker.manifest.") {
			if err := syncDirectory(fs.FS, fs.PathDir(name)); err != nil {
				return nil, err
			}
		}
		return fs.FS.Create(name, category)
	})
}

func (fs fusedFS) OpenReadWrite(name string, category vfs.DiskWriteCategory, options ...vfs.OpenOption) (vfs.File, error) {
	return fs.open(func() (vfs.File, error) { return fs.FS.OpenReadWrite(name, category, options...) })
}

func (fs fusedFS) ReuseForWrite(from, to string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return fs.open(func() (vfs.File, error) { return fs.FS.ReuseForWrite(from, to, category) })
}

func (fs fusedFS) OpenDir(name string) (vfs.File, error) {
	return fs.open(func() (vfs.File, error) { return fs.FS.OpenDir(name) })
}

func (fs fusedFS) open(open func() (vfs.File, error)) (vfs.File, error) {
	if fs.fuse.cause() == nil {
		file, err := open()
		if err == nil {
			return fusedFile{file, fs.fuse}, nil
		}
		fs.fuse.blow(err)
	}
	file, err := standIn()
	return fusedFile{file, fs.fuse}, err
}

// standIn is an empty file that takes the place of one that failed.
func standIn() (vfs.File, error) {
	return vfs.NewMem().Create("void", vfs.WriteCategoryUnspecified)
}

func (fs fusedFS) Link(from, to string) error {
	return fs.fuse.attempt(func() error { return fs.FS.Link(from, to) })
}

func (fs fusedFS) Rename(from, to string) error {
	return fs.fuse.attempt(func() error { return fs.FS.Rename(from, to) })
}

func (fs fusedFS) Remove(name string) error {
	return fs.fuse.attempt(func() error {
		if err := fs.FS.Remove(name); !errors.Is(err, os.ErrNotExist) {
			return err
		}
		return nil
	})
}

func (fs fusedFS) RemoveAll(name string) error {
	return fs.fuse.attempt(func() error { return fs.FS.RemoveAll(name) })
}

func (fs fusedFS) MkdirAll(dir string, _ os.FileMode) error {
	return fs.fuse.attempt(func() error { return fs.FS.MkdirAll(dir, 0o700) })
}

// List hides its error too, since pebble.Open would return it and leave a
// goroutine behind.
func (fs fusedFS) List(dir string) ([]string, error) {
	names, err := fs.FS.List(dir)
	fs.fuse.blow(err)
	return names, nil
}

func (fs fusedFS) Unwrap() vfs.FS { return fs.FS }

type fusedFile struct {
	vfs.File
	fuse *fuse
}

func (f fusedFile) Write(p []byte) (int, error) {
	return len(p), f.fuse.attempt(func() error {
		_, err := f.File.Write(p)
		return err
	})
}

func (f fusedFile) WriteAt(p []byte, offset int64) (int, error) {
	return len(p), f.fuse.attempt(func() error {
		_, err := f.File.WriteAt(p, offset)
		return err
	})
}

func (f fusedFile) Sync() error     { return f.fuse.attempt(f.File.Sync) }
func (f fusedFile) SyncData() error { return f.fuse.attempt(f.File.SyncData) }

func (f fusedFile) SyncTo(length int64) (full bool, err error) {
	err = f.fuse.attempt(func() (err error) {
		full, err = f.File.SyncTo(length)
		return err
	})
	return full, err
}

// Preallocate is only a hint, which some file systems refuse.
func (f fusedFile) Preallocate(offset, length int64) error {
	return f.fuse.attempt(func() error {
		_ = f.File.Preallocate(offset, length)
		return nil
	})
}

func (f fusedFile) Stat() (vfs.FileInfo, error) {
	info, err := f.File.Stat()
	if err == nil {
		return info, nil
	}
	f.fuse.blow(err)
	file, err := standIn()
	if err != nil {
		return nil, err
	}
	return file.Stat()
}

func (f fusedFile) Close() error {
	f.fuse.blow(f.File.Close())
	return nil
}
