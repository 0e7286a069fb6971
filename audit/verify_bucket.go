package audit

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"strings"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/input"
)

// VerifyOptions adds to what [VerifyBucket] checks.
type VerifyOptions struct {
	// Trusted checkpoints were published earlier and kept elsewhere. They show
	// a truncation or a fork even if the bucket's lock did not hold.
	Trusted []Checkpoint
	// TimestampRoots, if set, must vouch for every timestamp. Otherwise
	// timestamps are not read.
	TimestampRoots *x509.CertPool
}

// VerifyBucket checks every version of a published log, given only the log's
// first key. It may run while the log is being published. If it finds damage, or
// no checkpoint, the error is [ErrTampered] and the report has the findings.
func VerifyBucket(ctx context.Context, bucket backend.Objects, first PublicKey, options VerifyOptions) (Report, error) {
	if bucket == nil {
		return Report{}, input.Invalid("bucket", "is nil")
	}
	r, err := newReplay(first, options.Trusted)
	if err != nil {
		return Report{}, err
	}
	v := &bucketReplay{replay: r, bucket: bucket, folder: folderOf(first), roots: options.TimestampRoots}
	for version, err := range bucket.Versions(ctx, v.folder.checkpoints()) {
		if err == nil {
			err = r.absorb(v.visit(ctx, version))
		}
		if err != nil {
			return Report{}, err
		}
	}
	if _, err := v.advance(ctx, maxTreeSize); err != nil {
		return Report{}, err
	}
	if err := v.explainEnd(ctx); err != nil {
		return Report{}, err
	}
	v.checkPruning()
	if r.report.Tree.Size == 0 && r.mismatch == 0 && len(r.report.Findings) == 0 {
		r.find(Missing, "the bucket has no checkpoint for this key")
	}
	return r.finish(true)
}

// bucketReplay walks through the checkpoints and reads entries as they need them.
type bucketReplay struct {
	*replay
	bucket backend.Objects
	folder folder
	roots  *x509.CertPool

	page page
	last struct { // the oldest version of the checkpoint being visited
		name    string
		note    []byte
		matches bool
	}
	unreached int64 // the largest signed size beyond the entries

	emptied    bitset // entries that have only a hash
	announced  bitset // entries that a signed record of intent names
	proposed   bitset // the same, in records that may not be signed
	lastIntent int64  // the index of the last of those records
}

func (v *bucketReplay) read(ctx context.Context, version backend.ObjectVersion) ([]byte, error) {
	if version.DeleteMarker {
		return nil, &damageError{Hidden, quoteName(version) + " has a delete marker"}
	}
	data, err := v.bucket.Get(ctx, version)
	if errors.Is(err, backend.ErrCorrupt) {
		return nil, forged("%s cannot be read", quoteName(version))
	}
	return data, err
}

func (v *bucketReplay) visit(ctx context.Context, version backend.ObjectVersion) error {
	name, isTimestamp := strings.CutSuffix(version.Name, timestampSuffix)
	size, ok := v.folder.parseCheckpointName(name)
	if !ok || size == 0 {
		return forged("%s is not the name of a checkpoint", quoteName(version))
	}
	if isTimestamp && v.roots == nil && !version.DeleteMarker {
		return nil
	}
	data, err := v.read(ctx, version)
	if err != nil {
		return err
	}
	if isTimestamp {
		return v.checkTimestamp(version, name, data)
	}
	if name != v.last.name {
		v.last.name, v.last.note = name, data
		v.last.matches, err = v.checkNote(ctx, size, string(data))
	} else if !bytes.Equal(data, v.last.note) {
		v.find(Shadowed, "%s has versions that differ", quoteName(version))
		_, err = v.checkNote(ctx, size, string(data))
	}
	return err
}

func (v *bucketReplay) checkNote(ctx context.Context, size int64, note string) (matches bool, err error) {
	reached, err := v.advance(ctx, size)
	if err != nil {
		return false, err
	}
	signed, err := v.chain.openCheckpoint(note)
	switch {
	case err != nil:
		return false, err
	case signed.Size != size:
		return false, forged("the checkpoint of size %d is stored as that of %d", signed.Size, size)
	case !reached:
		v.unreached = size
		return false, nil
	}
	return v.check(note), nil
}

func (v *bucketReplay) checkTimestamp(version backend.ObjectVersion, checkpoint string, reply []byte) error {
	if checkpoint != v.last.name {
		return &damageError{Missing, quoteName(version) + " has no checkpoint"}
	}
	stamp, err := checkTimestamp(reply, v.last.note, v.roots)
	if err != nil {
		return forged("%s is not a valid timestamp: %q", quoteName(version), err.Error())
	}
	if v.last.matches && v.report.Timestamped < v.report.Tree.Size {
		v.report.Timestamped, v.report.TimestampedAt = v.report.Tree.Size, stamp.Time
	}
	return nil
}

// explainEnd tells a gap from a truncation when a checkpoint is out of reach.
func (v *bucketReplay) explainEnd(ctx context.Context) error {
	if v.unreached == 0 {
		return nil
	}
	for version, err := range v.bucket.Versions(ctx, v.folder.entries()) {
		if err != nil {
			return err
		}
		if _, to, ok := v.folder.parseBundleName(version.Name); ok && to > v.tree.size {
			return v.absorb(missingEntry(v.tree.size))
		}
	}
	v.truncated(v.unreached)
	return nil
}

// notePruning tracks which entries are gone and which were meant to go.
func (v *bucketReplay) notePruning(l line) error {
	if l.leaf == nil {
		v.emptied.add(v.tree.size)
	}
	if Action(leafField(l.leaf, "action")) != EntriesPruned {
		return nil
	}
	v.acceptSignedIntents()
	v.lastIntent = v.tree.size
	intent, err := parseLeaf(l.leaf)
	budget := pruneBatch
	for _, pruned := range intent.Pruned {
		for index := max(pruned[0], 0); index < min(pruned[1], v.tree.size) && budget > 0; index++ {
			v.proposed.add(index)
			budget--
		}
	}
	return err
}

func (v *bucketReplay) acceptSignedIntents() {
	if v.lastIntent < v.report.Tree.Size {
		v.announced.addAll(v.proposed)
		v.proposed = nil
	}
}

func (v *bucketReplay) checkPruning() {
	v.acceptSignedIntents()
	for index := range v.emptied.all() {
		if index < v.report.Tree.Size && !v.announced.has(index) {
			v.find(Missing, "entry %d was emptied without a record of pruning", index)
			return
		}
	}
}
