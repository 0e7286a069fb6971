package embedded

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/lethe/lethe/backend"
)

var validOwner = regexp.MustCompile(`^[a-z0-9-]{1,64}$`)

// secretStore keeps each secret, followed by its CRC-32, in the file
// OWNER/VERSION. While it is written or wiped the file has a scratch name, so a
// crash never leaves half a secret under a version.
type secretStore struct {
	fs     vfs.FS
	root   string
	keys   *engine // counts each change as a key write
	owners stripes
}

func (s *secretStore) Create(ctx context.Context, owner string, version uint32, secret []byte) error {
	return s.withOwner(ctx, owner, func(versions []uint32) error {
		if slices.Contains(versions, version) {
			return backend.ErrConflict
		}
		name := s.path(owner, version)
		if err := makeDirectory(s.fs, s.fs.PathDir(name)); err != nil {
			return unavailable(err)
		}
		content := binary.BigEndian.AppendUint32(slices.Clip(secret), crc32.ChecksumIEEE(secret))
		defer clear(content)
		if err := writeScratch(s.fs, name, content); err != nil {
			return unavailable(err)
		}
		return s.changed(rename(s.fs, name+scratchSuffix, name))
	})
}

func (s *secretStore) Read(ctx context.Context, owner string, version uint32) ([]byte, error) {
	var secret []byte
	err := s.withOwner(ctx, owner, func(versions []uint32) error {
		if !slices.Contains(versions, version) {
			return nil
		}
		content, err := readFile(s.fs, s.path(owner, version))
		if err != nil {
			return unavailable(err)
		}
		end := len(content) - crc32.Size
		if end < 0 || binary.BigEndian.Uint32(content[end:]) != crc32.ChecksumIEEE(content[:end]) {
			return corrupt("a secret")
		}
		secret = content[:end:end]
		return nil
	})
	return secret, err
}

func (s *secretStore) Versions(ctx context.Context, owner string) (versions []uint32, err error) {
	err = s.withOwner(ctx, owner, func(found []uint32) error {
		versions = found
		return nil
	})
	return versions, err
}

func (s *secretStore) Shred(ctx context.Context, owner string, version uint32) error {
	return s.withOwner(ctx, owner, func(versions []uint32) error {
		if !slices.Contains(versions, version) {
			return nil
		}
		name := s.path(owner, version)
		err := rename(s.fs, name, name+scratchSuffix)
		if err == nil {
			_, err = s.settle(owner)
		}
		return s.changed(err)
	})
}

func (s *secretStore) path(owner string, version uint32) string {
	return s.fs.PathJoin(s.root, owner, strconv.FormatUint(uint64(version), 10))
}

// changed ends a call that has touched a version.
func (s *secretStore) changed(err error) error {
	if err == nil && s.keys.commitCount() != nil {
		err = s.keys.fuse.cause()
	}
	return outcomeUnknown(err)
}

func (s *secretStore) withOwner(ctx context.Context, owner string, work func(versions []uint32) error) error {
	return s.keys.call(ctx, func() error {
		if !validOwner.MatchString(owner) {
			return fmt.Errorf("%w: an owner must be 1 to 64 lower-case letters, digits or hyphens", errBadInput)
		}
		lock := s.owners.of(owner)
		lock.Lock()
		defer lock.Unlock()
		versions, err := s.settle(owner)
		if err != nil {
			return unavailable(err)
		}
		return work(versions)
	})
}

// settle wipes an owner's scratch files, syncs the directory and lists the
// versions. Every call starts with it, so none calls a secret gone that an
// interrupted Shred has left behind, or shows one that is not on disk.
func (s *secretStore) settle(owner string) ([]uint32, error) {
	dir := s.fs.PathJoin(s.root, owner)
	names, err := s.fs.List(dir)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var versions []uint32
	for _, name := range names {
		if version, err := strconv.ParseUint(name, 10, 32); err == nil {
			versions = append(versions, uint32(version))
		} else if strings.HasSuffix(name, scratchSuffix) {
			// The scratch name must be on disk before the content changes.
			if err := syncDirectory(s.fs, dir); err != nil {
				return nil, err
			}
			if err := wipe(s.fs, s.fs.PathJoin(dir, name)); err != nil {
				return nil, err
			}
		}
	}
	slices.Sort(versions)
	return versions, syncDirectory(s.fs, dir)
}
