package audit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/mod/sumdb/tlog"
)

const maxFindings = 100

// Report is the result of verifying a whole log.
type Report struct {
	// Checkpoint is the largest one that the entries match, and Tree is what it
	// signs. Keep it as a trusted checkpoint for the next verification.
	Checkpoint Checkpoint
	Tree       Tree
	// Unsigned counts the entries after that checkpoint.
	Unsigned int64
	// Pruned counts the entries of which only a hash is left.
	Pruned int64
	// Timestamped is the size of the largest checkpoint with a valid timestamp,
	// which shows that it existed by TimestampedAt.
	Timestamped   int64
	TimestampedAt time.Time
	// Findings lists up to 100 kinds and places of damage.
	Findings []Finding
}

// Finding is one piece of damage.
type Finding struct {
	Problem Problem
	Detail  string
}

// replay rebuilds the tree from its leaves and holds checkpoints against it.
type replay struct {
	report    Report
	chain     keyChain
	tree      frontier
	completed []tlog.Hash   // by the last leaf
	expected  []expectation // by rising size, none below the tree's
	mismatch  int64         // size of the first signed tree that the entries do not give, or 0
}

// expectation is a checkpoint that comes from outside what is being verified.
type expectation struct {
	size int64
	note string
}

func newReplay(first PublicKey, trusted []Checkpoint) (*replay, error) {
	chain, err := newKeyChain(first)
	if err != nil {
		return nil, err
	}
	r := &replay{chain: chain}
	for _, checkpoint := range trusted {
		tree, err := parseCheckpoint(first.origin(), checkpoint.Note)
		if err != nil {
			return nil, err
		}
		if tree.Size > 0 {
			r.expected = append(r.expected, expectation{tree.Size, checkpoint.Note})
		}
	}
	slices.SortFunc(r.expected, func(a, b expectation) int { return cmp.Compare(a.size, b.size) })
	return r, nil
}

func (r *replay) find(problem Problem, format string, args ...any) {
	finding := Finding{problem, fmt.Sprintf(format, args...)}
	if len(r.report.Findings) < maxFindings && !slices.Contains(r.report.Findings, finding) {
		r.report.Findings = append(r.report.Findings, finding)
	}
}

// absorb turns damage into a finding, and returns any other error.
func (r *replay) absorb(err error) error {
	if damage, ok := errors.AsType[*damageError](err); ok {
		r.find(damage.problem, "%s", damage.detail)
		return nil
	}
	return err
}

func (r *replay) push(l line) error {
	if l.leaf == nil {
		r.report.Pruned++
	} else if Action(leafField(l.leaf, "action")) == SigningKeyRotated {
		if err := r.absorb(r.learnKey(l.leaf)); err != nil {
			return err
		}
	}
	r.completed = r.tree.push(l.hash, r.completed[:0])
	for len(r.expected) > 0 && r.expected[0].size == r.tree.size {
		r.check(r.expected[0].note)
		r.expected = r.expected[1:]
	}
	return nil
}

func (r *replay) learnKey(data []byte) error {
	f, err := parseLeaf(data)
	if err != nil || f.Endorsement == "" {
		return err
	}
	return r.chain.extend(f.Endorsement)
}

// check holds a checkpoint against the tree at its present size.
func (r *replay) check(note string) bool {
	signed, err := r.chain.openCheckpoint(note)
	if err != nil {
		_ = r.absorb(err) // always damage
		return false
	}
	matches := signed == r.tree.tree()
	if matches {
		r.report.Checkpoint.Note, r.report.Tree = note, signed
	} else {
		r.mismatch = cmp.Or(r.mismatch, r.tree.size)
	}
	return matches
}

// finish returns the report. complete says whether the replay reached the end of
// the entries, so that a checkpoint beyond it shows a truncation.
func (r *replay) finish(complete bool) (Report, error) {
	switch {
	case r.mismatch == 0:
	case r.mismatch <= r.report.Tree.Size:
		r.find(Forked, "the signed tree of %d entries is not part of the signed tree of %d", r.mismatch, r.report.Tree.Size)
	default:
		r.find(Altered, "the entries from %d to %d are not those that were signed", r.report.Tree.Size, r.mismatch-1)
	}
	if complete && len(r.expected) > 0 {
		r.truncated(r.expected[len(r.expected)-1].size)
	}
	r.report.Unsigned = r.tree.size - r.report.Tree.Size
	for _, link := range r.chain[1:] {
		r.report.Checkpoint.Endorsements = append(r.report.Checkpoint.Endorsements, link.endorsement)
	}
	if findings := r.report.Findings; len(findings) > 0 {
		return r.report, &damageError{findings[0].Problem, findings[0].Detail}
	}
	return r.report, nil
}

func (r *replay) truncated(signedSize int64) {
	r.find(Truncated, "there are %d entries, but a checkpoint has %d", r.tree.size, signedSize)
}
