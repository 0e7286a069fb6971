// Package embedded is a backend that needs no server. It keeps messages in one
// directory and keys in another, so that the two can be backed up apart and a
// destroyed key does not come back with an old copy of the messages.
//
// After a disk error the affected database stops: the write that met the error
// gets [backend.ErrOutcomeUnknown] and later calls get [backend.ErrUnavailable].
// Closing the backend and opening it again recovers every acknowledged write.
//
// Damaged files give [backend.ErrCorrupt], with one exception. If a store was
// not closed, damage to its write-ahead log can pass for a write that the crash
// cut short, and the writes from there on are lost.
package embedded

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/lethe/lethe/backend"
)

// Option changes a default of [Open].
type Option func(*settings)

type settings struct {
	fs        vfs.FS
	cacheSize int64
}

// WithFS sends all I/O through fs instead of the operating system's files.
func WithFS(fs vfs.FS) Option { return func(s *settings) { s.fs = fs } }

// WithCacheSize sets the bytes shared by cached blocks and write buffers. Under
// load the buffers take about 40 MiB of it. The default is 72 MiB. Expect twice
// as much to be resident, since allocators hold on to freed blocks.
func WithCacheSize(bytes int64) Option { return func(s *settings) { s.cacheSize = bytes } }

// Open opens the store in the two directories, or creates one if neither holds
// a store. The backend has no Cold and no Board.
//
// It fails with [backend.ErrUnsafe] if one directory lies within the other,
// [backend.ErrInUse] if either is open already, and [backend.ErrWrongKeys] if
// they do not belong together or the keys are older than the data.
func Open(dataDir, keyDir string, options ...Option) (*backend.Backend, error) {
	config := settings{fs: vfs.Default, cacheSize: defaultCacheSize}
	for _, option := range options {
		option(&config)
	}
	if config.fs == nil || config.cacheSize <= 0 {
		return nil, fmt.Errorf("%w: a nil file system or a cache size below 1", errBadInput)
	}
	dirs, err := locate(config.fs, dataDir, keyDir)
	if err != nil {
		return nil, err
	}
	s := &store{}
	opened, err := s.open(dirs, config.cacheSize)
	if err != nil {
		_ = s.Close() // the first error says more
		return nil, err
	}
	return opened, nil
}

// store owns what Open acquires.
type store struct {
	closers []io.Closer // in order of acquisition
	closing sync.Once
}

func (s *store) open(dirs directories, cacheSize int64) (*backend.Backend, error) {
	// Locking creates files, so a mismatch is refused first.
	if _, err := dirs.inspect(); err != nil {
		return nil, err
	}
	for _, dir := range []string{dirs.keys, dirs.data} {
		lock, err := lockDirectory(dirs.fs, dir)
		if err != nil {
			return nil, err
		}
		s.closers = append(s.closers, lock)
	}
	pair, err := dirs.inspect()
	if err != nil {
		return nil, err
	}
	if err := pair.begin(); err != nil {
		return nil, err
	}
	keys, data, err := s.openEngines(pair, cacheSize)
	if err != nil {
		return nil, err
	}
	if err := pair.complete(); err != nil {
		return nil, err
	}
	hot, err := openHotLog(data)
	if err != nil {
		return nil, err
	}
	return &backend.Backend{
		Keys: &table{engine: keys}, Data: &table{engine: data}, Hot: hot,
		Secrets: &secretStore{fs: dirs.fs, root: dirs.fs.PathJoin(dirs.keys, secretsDir), keys: keys},
		Closers: []io.Closer{s},
	}, nil
}

func (s *store) openEngines(pair pairing, cacheSize int64) (keys, data *engine, err error) {
	cache := pebble.NewCache(cacheSize)
	defer cache.Unref()
	create := pair.stage < stageDataNamed

	keys, err = openEngine(pair.fs, pair.fs.PathJoin(pair.keys, databaseDir), keysTuning.options(cache, create))
	if errors.Is(err, pebble.ErrDBDoesNotExist) {
		return nil, nil, fmt.Errorf("%w: the key directory has lost its database", backend.ErrWrongKeys)
	} else if err != nil {
		return nil, nil, err
	}
	s.closers = append(s.closers, keys)

	data, err = openEngine(pair.fs, pair.fs.PathJoin(pair.data, databaseDir), dataTuning.options(cache, create))
	if errors.Is(err, pebble.ErrDBDoesNotExist) {
		return nil, nil, corrupt("the data directory has lost its database")
	} else if err != nil {
		return nil, nil, err
	}
	s.closers = append(s.closers, data)
	return keys, data, data.follow(keys)
}

// Close waits for running calls. Only the first Close reports an error.
func (s *store) Close() error {
	var err error
	s.closing.Do(func() {
		for _, closer := range slices.Backward(s.closers) {
			err = errors.Join(err, closer.Close())
		}
	})
	return err
}
