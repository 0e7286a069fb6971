package audit

import (
	"context"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/lethe/lethe/internal/input"
)

// InclusionProof shows that an entry is in the log. It can be kept as JSON.
type InclusionProof struct {
	Index      int64       `json:"index"`
	Leaf       string      `json:"leaf"` // the entry as the tree holds it
	Path       []tlog.Hash `json:"path"`
	Checkpoint Checkpoint  `json:"checkpoint"`
}

// ProveInclusion proves an entry against a current checkpoint. A proof stays
// valid after its entry is pruned, but a new one then fails with [ErrPruned].
func (l *Log) ProveInclusion(ctx context.Context, index int64) (InclusionProof, error) {
	checkpoint, tree, err := l.checkpoint(ctx)
	if err != nil {
		return InclusionProof{}, err
	}
	if index < 0 || index >= tree.Size {
		return InclusionProof{}, input.Invalid("index", "is not in the log")
	}
	b, err := l.storage.blockAt(ctx, index)
	if err != nil {
		return InclusionProof{}, err
	}
	if b.record(index).pruned() {
		return InclusionProof{}, ErrPruned
	}
	path, err := tlog.ProveRecord(tree.Size, index, l.storage.hashReader(ctx))
	if err != nil {
		return InclusionProof{}, err
	}
	proof := InclusionProof{Index: index, Leaf: string(b.record(index).leaf), Path: path, Checkpoint: checkpoint}
	if err := proof.checkPath(tree); err != nil {
		return InclusionProof{}, err
	}
	return proof, nil
}

// Verify checks the proof offline, given the log's first key, and returns the
// entry that it proves.
func (p InclusionProof) Verify(first PublicKey) (Entry, error) {
	tree, err := p.Checkpoint.Verify(first)
	if err != nil {
		return Entry{}, err
	}
	if err := p.checkPath(tree); err != nil {
		return Entry{}, err
	}
	f, err := parseLeaf([]byte(p.Leaf))
	if err != nil {
		return Entry{}, err
	}
	return f.entry(p.Index), nil
}

func (p InclusionProof) checkPath(tree Tree) error {
	if tlog.CheckRecord(p.Path, tree.Size, tree.Root, p.Index, tlog.RecordHash([]byte(p.Leaf))) != nil {
		return tampered("entry %d is not in the signed tree", p.Index)
	}
	return nil
}

// ConsistencyProof shows that the log only grew between two checkpoints. It can
// be kept as JSON.
type ConsistencyProof struct {
	Older Checkpoint  `json:"older"`
	Newer Checkpoint  `json:"newer"`
	Path  []tlog.Hash `json:"path"`
}

// ProveConsistency proves that a current checkpoint extends an older one.
func (l *Log) ProveConsistency(ctx context.Context, older Checkpoint) (ConsistencyProof, error) {
	newer, newerTree, err := l.checkpoint(ctx)
	if err != nil {
		return ConsistencyProof{}, err
	}
	older.Endorsements = newer.Endorsements // a bare note from the bucket has none
	olderTree, err := older.Verify(l.publicKey)
	if err != nil {
		return ConsistencyProof{}, err
	}
	path, err := l.storage.proveGrowth(ctx, olderTree, newerTree)
	if err != nil {
		return ConsistencyProof{}, err
	}
	return ConsistencyProof{Older: older, Newer: newer, Path: path}, nil
}

// Verify checks the proof offline, given the log's first key, and returns the two
// trees. The caller makes sure that Older.Note is the note that they kept.
func (p ConsistencyProof) Verify(first PublicKey) (older, newer Tree, err error) {
	// Both are held to the newer chain, which knows when the older key retired.
	chain, err := newKeyChain(first, p.Newer.Endorsements...)
	if err != nil {
		return Tree{}, Tree{}, err
	}
	if older, err = chain.openCheckpoint(p.Older.Note); err != nil {
		return Tree{}, Tree{}, err
	}
	if newer, err = chain.openCheckpoint(p.Newer.Note); err != nil {
		return Tree{}, Tree{}, err
	}
	if err := checkGrowth(p.Path, older, newer); err != nil {
		return Tree{}, Tree{}, err
	}
	return older, newer, nil
}
