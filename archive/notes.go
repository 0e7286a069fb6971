package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/random"
	"github.com/lethe/lethe/internal/wire"
)

// maxDirty bounds a log's notes. Joining ranges only makes the archiver look at more.
const maxDirty = 32

// notes is what the hot log remembers for the archiver. Its counts only rise.
type notes struct {
	// base is the last seq of the conversation's earlier generations.
	base uint64
	// archived is the seq through which the cold tier has every record.
	archived uint64
	// floor is the seq through which the hot tier has only rewritten records.
	floor uint64
	// rewrites counts changes to stored records, so that losing one shows.
	rewrites uint64
	// era is random, and new each time that the hot tier may have lost writes.
	era uint64
	// dirty covers the rewritten records that are not yet archived, in order.
	dirty []backend.SeqRange
}

func (n *notes) encode() []byte {
	if n.base|n.archived|n.floor|n.rewrites|n.era == 0 {
		return nil
	}
	data := wire.AppendUints([]byte{wire.Format}, n.base, n.archived, n.floor, n.rewrites, n.era)
	for _, r := range n.dirty {
		data = wire.AppendUints(data, r.First, r.Last)
	}
	return data
}

func parseNotes(data []byte) (n notes, err error) {
	if len(data) == 0 {
		return n, nil
	}
	r := wire.Open(data)
	n = notes{base: r.Uint(), archived: r.Uint(), floor: r.Uint(), rewrites: r.Uint(), era: r.Uint()}
	for len(r.Rest()) > 0 {
		n.dirty = append(n.dirty, backend.SeqRange{First: r.Uint(), Last: r.Uint()})
	}
	if n.floor > n.archived {
		r.Fail()
	}
	if r.Err() != nil {
		return n, fmt.Errorf("a conversation's notes: %w", r.Err())
	}
	return n, nil
}

func (n *notes) isDirty(seqs backend.SeqRange) bool {
	return slices.ContainsFunc(n.dirty, func(r backend.SeqRange) bool { return r.First <= seqs.Last && seqs.First <= r.Last })
}

// hasCopy reports whether the cold tier has the newest version of all of seqs.
func (n *notes) hasCopy(seqs backend.SeqRange) bool {
	return !empty(seqs) && seqs.Last <= n.archived && !n.isDirty(seqs)
}

func (n *notes) markDirty(seqs backend.SeqRange) {
	n.rewrites++
	if seqs.Last = min(seqs.Last, n.archived); seqs.First > seqs.Last {
		return
	}
	sorted := append(slices.Clone(n.dirty), seqs)
	slices.SortFunc(sorted, func(a, b backend.SeqRange) int { return cmp.Compare(a.First, b.First) })
	n.dirty = sorted[:1]
	for _, r := range sorted[1:] {
		if last := &n.dirty[len(n.dirty)-1]; r.First <= last.Last+1 || len(n.dirty) == maxDirty {
			last.Last = max(last.Last, r.Last)
		} else {
			n.dirty = append(n.dirty, r)
		}
	}
}

// snapshot is a log's state at one instant.
type snapshot struct {
	log backend.LogID
	backend.State
	notes
}

func (l conversationLog) snapshot(state backend.State) (s snapshot, err error) {
	s = snapshot{log: l.id, State: state}
	s.notes, err = parseNotes(state.Notes)
	s.base = max(s.base, l.base)
	s.Head = max(s.Head, s.base)
	return s, err
}

// read answers a read of a log that can be trusted, settling it first if need be.
func (k *Keeper) read(ctx context.Context, l conversationLog, read backend.Read) (snapshot, backend.Slice, error) {
	read.Log = l.id
	for {
		slices, err := k.hot.Read(ctx, read)
		if err != nil {
			return snapshot{}, backend.Slice{}, err
		}
		if !slices[0].State.Doubted {
			s, err := l.snapshot(slices[0].State)
			return s, slices[0], err
		}
		if err := k.settle(ctx, l); err != nil {
			return snapshot{}, backend.Slice{}, err
		}
	}
}

func (k *Keeper) state(ctx context.Context, l conversationLog) (snapshot, error) {
	s, _, err := k.read(ctx, l, backend.Read{})
	return s, err
}

// edit stores s's gate and notes, with the entries and marks in change. It fails
// with backend.ErrConflict if the log was edited after s was read.
func (k *Keeper) edit(ctx context.Context, s *snapshot, change backend.Edit) error {
	if s.Doubted {
		s.era = random.Token()
	}
	change.Log, change.Expect, change.Version = s.log, s.Version, random.Token()
	change.Head, change.Time, change.Gate, change.Notes = s.Head, s.Time, s.Gate, s.encode()
	err := k.hot.Edit(ctx, change)
	if errors.Is(err, backend.ErrOutcomeUnknown) && ctx.Err() == nil && !errors.Is(err, backend.ErrFull) {
		return backend.ErrConflict // the caller reads the log again, and sees what happened
	}
	if err == nil {
		s.Version, s.Doubted = change.Version, false
	}
	return err
}

var everything = backend.SeqRange{First: 1, Last: backend.MaxSeq}
