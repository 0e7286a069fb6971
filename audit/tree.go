package audit

import (
	"context"
	"math/bits"
	"slices"

	"golang.org/x/mod/sumdb/tlog"
)

// frontier is the right edge of a Merkle tree: all that it takes to extend the
// tree and to compute its root.
type frontier struct {
	size  int64
	peaks []tlog.Hash // roots of the complete subtrees, largest first
}

func (f frontier) clone() frontier { return frontier{f.size, slices.Clone(f.peaks)} }

// push adds a leaf. It appends to completed the leaf's hash and the root of each
// subtree that the leaf completes, which is the order of [tlog.StoredHashIndex].
func (f *frontier) push(hash tlog.Hash, completed []tlog.Hash) []tlog.Hash {
	completed = append(completed, hash)
	f.size++
	for range bits.TrailingZeros64(uint64(f.size)) {
		last := len(f.peaks) - 1
		hash, f.peaks = tlog.NodeHash(f.peaks[last], hash), f.peaks[:last]
		completed = append(completed, hash)
	}
	f.peaks = append(f.peaks, hash)
	return completed
}

// ReadHashes answers tlog.TreeHash, which asks for exactly the peaks.
func (f frontier) ReadHashes([]int64) ([]tlog.Hash, error) { return f.peaks, nil }

func (f frontier) root() tlog.Hash {
	root, _ := tlog.TreeHash(f.size, f) // reading from f cannot fail
	return root
}

// hashReader reads the stored tree.
func (s *storage) hashReader(ctx context.Context) tlog.HashReaderFunc {
	var b block
	return func(positions []int64) ([]tlog.Hash, error) {
		hashes := make([]tlog.Hash, len(positions))
		for i, position := range positions {
			level, n := tlog.SplitStoredHashIndex(position)
			if lastLeaf := (n+1)<<level - 1; !b.holds(lastLeaf) {
				var err error
				if b, err = s.blockAt(ctx, lastLeaf); err != nil {
					return nil, err
				}
			}
			hashes[i] = b.storedHash(position)
		}
		return hashes, nil
	}
}

// frontierAt reads the frontier that the tree had at a size.
func (s *storage) frontierAt(ctx context.Context, size int64) (frontier, error) {
	var positions []int64
	for level := bits.Len64(uint64(size)) - 1; level >= 0; level-- {
		if n := size >> level; n&1 == 1 {
			positions = append(positions, tlog.StoredHashIndex(level, n-1))
		}
	}
	peaks, err := s.hashReader(ctx)(positions)
	return frontier{size, peaks}, err
}

// proveGrowth proves from the stored tree that newer extends older, and checks
// the proof. An empty proof serves for an empty older tree.
func (s *storage) proveGrowth(ctx context.Context, older, newer Tree) ([]tlog.Hash, error) {
	if older.Size == 0 {
		return nil, nil
	}
	if older.Size > newer.Size {
		return nil, tampered("the log has %d entries, but once had %d", newer.Size, older.Size)
	}
	path, err := tlog.ProveTree(newer.Size, older.Size, s.hashReader(ctx))
	if err != nil {
		return nil, err
	}
	return path, checkGrowth(path, older, newer)
}

func checkGrowth(path []tlog.Hash, older, newer Tree) error {
	if older.Size > 0 && tlog.CheckTree(path, newer.Size, newer.Root, older.Size, older.Root) != nil {
		return tampered("the tree of %d entries does not extend that of %d", newer.Size, older.Size)
	}
	return nil
}

// Tree is the state of the log at one size.
type Tree struct {
	Size int64
	Root tlog.Hash
}

func (f frontier) tree() Tree { return Tree{Size: f.size, Root: f.root()} }
