// Package localdir keeps versioned objects in a directory, as package s3 does in
// a bucket. Each version is a read-only file named NAME@VERSION.
//
// A directory enforces no lock: whoever can write to it can remove a file. Its
// file system must support hard links.
package localdir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/input"
)

const (
	versionMark = "@"
	// Object names never start with a dot.
	temporaryPattern = ".tmp-*"
)

// Dir implements [backend.Objects]. Any number of processes may share one.
type Dir struct {
	root string
}

// Open creates the directory if it does not exist.
func Open(directory string) (*Dir, error) {
	if directory == "" {
		return nil, input.Invalid("directory", "is empty")
	}
	root, err := filepath.Abs(directory)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(root); errors.Is(err, fs.ErrNotExist) {
		if err := errors.Join(os.MkdirAll(root, 0o750), syncDirectory(filepath.Dir(root))); err != nil {
			return nil, err
		}
	}
	if _, err := os.ReadDir(root); err != nil {
		return nil, err
	}
	return &Dir{root: root}, nil
}

func (d *Dir) path(name string) string { return filepath.Join(d.root, filepath.FromSlash(name)) }

// Put implements [backend.Objects].
func (d *Dir) Put(ctx context.Context, name string, data []byte, lockFor time.Duration) error {
	if err := cmp.Or(backend.ValidatePut(name, data, lockFor), ctx.Err()); err != nil {
		return err
	}
	if err := addVersion(d.path(name), data); err != nil {
		return fmt.Errorf("%w: %w", backend.ErrUnavailable, err)
	}
	for name != "." {
		name = path.Dir(name)
		if err := syncDirectory(d.path(name)); err != nil {
			return fmt.Errorf("%w: %w", backend.ErrOutcomeUnknown, err)
		}
	}
	return nil
}

// addVersion links a finished file into place, since a link, unlike a rename,
// never replaces another.
func addVersion(file string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(file), 0o750); err != nil {
		return err
	}
	temporary, err := os.CreateTemp(filepath.Dir(file), temporaryPattern)
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(temporary.Name()) }()
	_, err = temporary.Write(data)
	if err := errors.Join(err, temporary.Chmod(0o440), temporary.Sync(), temporary.Close()); err != nil {
		return err
	}
	for version := 1; ; version++ {
		if err := os.Link(temporary.Name(), file+versionMark+strconv.Itoa(version)); !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
}

func syncDirectory(directory string) error {
	if runtime.GOOS == "windows" {
		return nil // a directory cannot be flushed there
	}
	file, err := os.Open(directory)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// Versions implements [backend.Objects].
func (d *Dir) Versions(ctx context.Context, prefix string) iter.Seq2[backend.ObjectVersion, error] {
	return func(yield func(backend.ObjectVersion, error) bool) { d.walk(ctx, "", prefix, yield) }
}

// walk returns false once the listing must end.
func (d *Dir) walk(ctx context.Context, folder, prefix string, yield func(backend.ObjectVersion, error) bool) bool {
	children, err := d.children(folder)
	if err = cmp.Or(ctx.Err(), err); err != nil {
		yield(backend.ObjectVersion{}, err)
		return false
	}
	for _, child := range children {
		inside := strings.HasPrefix(child.Name, prefix)
		if strings.HasSuffix(child.Name, "/") {
			if (inside || strings.HasPrefix(prefix, child.Name)) && !d.walk(ctx, child.Name, prefix, yield) {
				return false
			}
		} else if inside && !yield(child, nil) {
			return false
		}
	}
	return true
}

// children lists a folder in the order of Versions. The name of a folder ends in '/'.
func (d *Dir) children(folder string) ([]backend.ObjectVersion, error) {
	entries, err := os.ReadDir(d.path(folder))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", backend.ErrUnavailable, err)
	}
	var children []backend.ObjectVersion
	for _, entry := range entries {
		name, id, _ := strings.Cut(entry.Name(), versionMark)
		if entry.IsDir() {
			children = append(children, backend.ObjectVersion{Name: folder + entry.Name() + "/"})
		} else if entry.Type().IsRegular() && name != "" && isVersion(id) {
			children = append(children, backend.ObjectVersion{Name: folder + name, ID: id})
		}
	}
	slices.SortFunc(children, func(a, b backend.ObjectVersion) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(len(a.ID), len(b.ID)), cmp.Compare(a.ID, b.ID))
	})
	return children, nil
}

func isVersion(id string) bool {
	_, err := strconv.ParseUint(id, 10, 64)
	return err == nil
}

// Get implements [backend.Objects].
func (d *Dir) Get(ctx context.Context, version backend.ObjectVersion) ([]byte, error) {
	if !isVersion(version.ID) {
		return nil, input.Invalid("object version", "has no content")
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	file, err := os.OpenInRoot(d.root, filepath.FromSlash(version.Name)+versionMark+version.ID)
	if err != nil {
		return nil, fmt.Errorf("read an object: %w", err)
	}
	defer func() { _ = file.Close() }()
	return backend.ReadObject(file)
}
