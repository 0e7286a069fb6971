package audit

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/lethe/lethe/backend"
)

// publishedKey holds the size of the last published checkpoint. It is a hint,
// believed only if the bucket has that checkpoint.
var publishedKey = backend.Key{Partition: "audit/publish", Name: "size"}

// publisher spares an idle node from asking the bucket.
type publisher struct {
	finished atomic.Int64 // a size that this node saw published and timestamped
}

// Publish signs a checkpoint if the log has grown. With a bucket, it then uploads
// the new leaves, the checkpoint and its timestamp, in that order. Any number of
// nodes may call it at once, and the next call completes one that failed.
func (k *Keeper) Publish(ctx context.Context) error {
	checkpoint, tree, err := k.checkpoint(ctx)
	if err != nil || k.config.Bucket == nil || tree.Size <= k.publisher.finished.Load() {
		return err
	}
	if err := k.publish(ctx, []byte(checkpoint.Note), tree); err != nil {
		return fmt.Errorf("publish the audit log: %w", err)
	}
	k.publisher.finished.Store(tree.Size)
	return nil
}

func (k *Keeper) publish(ctx context.Context, note []byte, tree Tree) error {
	from, err := k.publishedSize(ctx)
	if err != nil {
		return err
	}
	name := folderOf(k.publicKey).checkpoint(tree.Size)
	if from > tree.Size {
		return nil // a later checkpoint covers this one
	}
	if from < tree.Size {
		if err := k.publishLeaves(ctx, from, tree); err != nil {
			return err
		}
		if err := k.config.Bucket.Put(ctx, name, note, k.config.LockFor); err != nil {
			return err
		}
		if err := k.notePublished(ctx, tree.Size); err != nil {
			return err
		}
	}
	if k.config.Timestamps == nil {
		return nil
	}
	if stamped, err := k.inBucket(ctx, name+timestampSuffix); err != nil || stamped {
		return err
	}
	reply, err := k.config.Timestamps.stamp(ctx, note)
	if err != nil {
		return fmt.Errorf("timestamp authority: %w", err)
	}
	return k.config.Bucket.Put(ctx, name+timestampSuffix, reply, k.config.LockFor)
}

// publishLeaves checks each bundle against the signed tree first, since nothing
// can be taken back from the bucket.
func (k *Keeper) publishLeaves(ctx context.Context, from int64, signed Tree) error {
	tree, err := k.storage.frontierAt(ctx, from)
	if err != nil {
		return err
	}
	var scratch []tlog.Hash
	for from < signed.Size {
		to := min(pageEnd(from), signed.Size)
		var bundle []byte
		for b, err := range k.storage.blocks(ctx, from, to) {
			if err != nil {
				return err
			}
			for tree.size < min(b.end(), to) {
				line := b.line(tree.size)
				bundle, scratch = line.appendTo(bundle), tree.push(line.hash, scratch[:0])
			}
		}
		if _, err := k.storage.proveGrowth(ctx, tree.tree(), signed); err != nil {
			return err
		}
		if err := k.config.Bucket.Put(ctx, folderOf(k.publicKey).bundle(from, to), bundle, k.config.LockFor); err != nil {
			return err
		}
		from = to
	}
	return nil
}

// publishedSize returns how much of the log the bucket is known to have. It is 0
// for a new bucket, which therefore gets the whole log.
func (k *Keeper) publishedSize(ctx context.Context) (int64, error) {
	hint, _, err := k.publishedHint(ctx)
	if err != nil {
		return 0, err
	}
	for _, size := range []int64{hint, k.publisher.finished.Load()} {
		if found, err := k.inBucket(ctx, folderOf(k.publicKey).checkpoint(size)); err != nil || found {
			return size, err
		}
	}
	return 0, nil
}

func (k *Keeper) publishedHint(ctx context.Context) (size int64, row []byte, err error) {
	rows, err := k.keys.Get(ctx, publishedKey)
	if err != nil {
		return 0, nil, err
	}
	if size, ok := parseSize(string(rows[0])); ok {
		return size, rows[0], nil
	}
	return 0, rows[0], nil
}

func (k *Keeper) notePublished(ctx context.Context, size int64) error {
	for {
		hint, row, err := k.publishedHint(ctx)
		if err != nil || hint >= size {
			return err
		}
		change := backend.Change{Name: publishedKey.Name, Old: row, New: strconv.AppendInt(nil, size, 10)}
		if err := k.keys.Swap(ctx, publishedKey.Partition, change); !errors.Is(err, backend.ErrConflict) {
			return err
		}
	}
}

func (k *Keeper) inBucket(ctx context.Context, name string) (bool, error) {
	for version, err := range k.config.Bucket.Versions(ctx, name) {
		if err != nil || (version.Name == name && !version.DeleteMarker) {
			return err == nil, err
		}
	}
	return false, nil
}
