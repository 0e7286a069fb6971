package embedded

import (
	"errors"
	"math"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/atomicfs"
)

// pebbleFormat is pinned so that upgrading Pebble does not change the files. It
// can often tell a damaged write-ahead log from one that a crash cut short.
const pebbleFormat = pebble.FormatTableFormatV6

const defaultCacheSize = 72 << 20

// markFormat starts a new database in pebbleFormat. Left to itself, Pebble opens
// its first write-ahead log in its oldest format, and then upgrades step by step
// with two syncs each.
func markFormat(fs vfs.FS, dir string) error {
	if err := makeDirectory(fs, dir); err != nil {
		return err
	}
	marker, format, err := atomicfs.LocateMarker(fs, dir, "format-version")
	if err != nil {
		return err
	}
	if format == "" {
		err = marker.Move(pebbleFormat.String())
	}
	return errors.Join(err, marker.Close())
}

type tuning struct {
	memTableSize uint64
	blockSize    int
}

var (
	keysTuning = tuning{memTableSize: 4 << 20, blockSize: 4 << 10}
	dataTuning = tuning{memTableSize: 16 << 20, blockSize: 16 << 10}
)

func (t tuning) options(cache *pebble.Cache, create bool) *pebble.Options {
	options := &pebble.Options{
		Cache:                 cache,
		ErrorIfNotExists:      !create,
		FormatMajorVersion:    pebbleFormat,
		MemTableSize:          t.memTableSize,
		FlushDelayDeleteRange: time.Minute,
		L0CompactionThreshold: 4,
		// Pebble's stall never ends if compactions fail. See engine.pace.
		L0StopWritesThreshold: math.MaxInt32,
	}
	options.Experimental.FileCacheShards = 2
	options.TargetFileSizes[0] = 4 << 20
	for i := range options.Levels {
		options.Levels[i] = pebble.LevelOptions{
			BlockSize:    t.blockSize,
			FilterPolicy: bloom.FilterPolicy(10),
			// Values are ciphertext.
			Compression: func() *sstable.CompressionProfile { return sstable.NoCompression },
		}
	}
	return options
}
