package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/input"
)

// pruneBatch bounds the list of entries in one record of intent.
const pruneBatch = 1024

type heldFunc = func(ctx context.Context, tenant string, subjects ...Hash) (bool, error)

// Prune removes the entries that are past their retention, and returns how many.
// Their hashes stay, so every checkpoint and proof still verifies.
//
// It asks held about each entry's tenant, subject and actor; an entry for the
// whole store has an empty tenant. Held entries wait for a later call, as do
// entries that a configured bucket does not have yet.
func (k *Keeper) Prune(ctx context.Context, held func(ctx context.Context, tenant string, subjects ...Hash) (bool, error)) (int, error) {
	if held == nil {
		return 0, input.Invalid("held", "is nil")
	}
	p := &pruning{Keeper: k, held: held, now: k.config.Now()}
	if err := p.run(ctx); err != nil {
		return p.count, fmt.Errorf("prune the audit log: %w", err)
	}
	return p.count, nil
}

// pruning is one call of Prune.
type pruning struct {
	*Keeper
	held  heldFunc
	now   time.Time
	limit int64 // entries from here on must stay
	count int
}

func (p *pruning) run(ctx context.Context) (err error) {
	if p.limit, err = p.Size(ctx); err != nil {
		return err
	}
	if p.config.Bucket != nil {
		published, err := p.publishedSize(ctx)
		if err != nil {
			return err
		}
		p.limit = min(p.limit, published)
	}
	for _, c := range []class{ordinaryClass, caseClass} {
		if cutoff, finite := p.cutoff(c); finite {
			if err := p.storage.markDue(ctx, c, cutoff, p.limit); err != nil {
				return err
			}
		}
	}
	return p.storage.eachDue(ctx, func(indexes []int64) error {
		for batch := range slices.Chunk(indexes, pruneBatch) {
			if err := p.pruneBatch(ctx, batch); err != nil {
				return err
			}
		}
		return nil
	})
}

// cutoff returns the time of the latest entry of a class that may go.
func (p *pruning) cutoff(c class) (cutoff time.Time, finite bool) {
	var retention time.Duration
	switch c {
	case ordinaryClass:
		retention = *p.config.Retention
	case caseClass:
		retention = *p.config.CaseRetention
	}
	return p.now.Add(-retention), retention != 0
}

func (p *pruning) pruneBatch(ctx context.Context, indexes []int64) error {
	var free, gone []int64
	var b block
	answers := holdAnswers{}
	for _, index := range indexes {
		if !b.holds(index) {
			var err error
			if b, err = p.storage.blockAt(ctx, index); err != nil {
				return err
			}
		}
		if b.record(index).pruned() {
			gone = append(gone, index)
			continue
		}
		ok, err := p.mayGo(ctx, b, index, answers)
		if err != nil {
			return err
		}
		if ok {
			free = append(free, index)
		}
	}
	if len(free) > 0 {
		intent := Event{Action: EntriesPruned, Result: Intended, Counts: map[string]int64{"entries": int64(len(free))}}
		if _, err := p.append(ctx, intent, attachment{Pruned: runsOf(free)}); err != nil {
			return err
		}
	}
	for len(free) > 0 {
		removed, rest, err := p.pruneBlock(ctx, free)
		if errors.Is(err, backend.ErrConflict) {
			continue
		}
		if err != nil {
			return err
		}
		gone, free = append(gone, removed...), rest
	}
	return p.storage.clearDue(ctx, gone)
}

// pruneBlock prunes those of the indexes that share a block with the first. It
// asks about holds again, since one may have been placed after the intent.
func (p *pruning) pruneBlock(ctx context.Context, indexes []int64) (removed, rest []int64, err error) {
	row, b, err := p.storage.blockRowAt(ctx, indexes[0])
	if err != nil {
		return nil, nil, err
	}
	before := b.indexNames()
	answers := holdAnswers{}
	for rest = indexes; len(rest) > 0 && b.holds(rest[0]); rest = rest[1:] {
		ok, err := p.mayGo(ctx, b, rest[0], answers)
		if err != nil {
			return nil, nil, err
		}
		if ok {
			b.records[rest[0]-b.start] = record{}
			removed = append(removed, rest[0])
		}
	}
	if len(removed) == 0 {
		return nil, rest, nil
	}
	value, err := p.storage.encodeRow(row.Key, b)
	if err != nil {
		return nil, nil, err
	}
	changes := []backend.Change{{Name: row.Name, Old: row.Value, New: value}}
	after := b.indexNames()
	for name := range before {
		if !after[name] {
			changes = append(changes, backend.Change{Name: name, Old: indexValue})
		}
	}
	if err := p.swapBlock(ctx, row, changes); err != nil {
		return nil, nil, err
	}
	p.count += len(removed)
	return removed, rest, nil
}

// swapBlock returns ErrConflict only if another node has changed the block, so
// that trying again can help.
func (p *pruning) swapBlock(ctx context.Context, row backend.Row, changes []backend.Change) error {
	conflict := p.storage.table.Swap(ctx, row.Partition, changes...)
	if !errors.Is(conflict, backend.ErrConflict) {
		return conflict
	}
	current, err := p.storage.table.Get(ctx, row.Key)
	if err != nil {
		return err
	}
	if slices.Equal(current[0], row.Value) {
		return tampered("the index rows of %q in %s were changed", row.Name, row.Partition)
	}
	return conflict
}

// holdAnswers remembers what held said.
type holdAnswers map[holdQuestion]bool

type holdQuestion struct {
	tenant         string
	subject, actor Hash
}

// mayGo checks the age too, since the retention may have been raised while the
// entry was held.
func (p *pruning) mayGo(ctx context.Context, b block, index int64, answers holdAnswers) (bool, error) {
	if b.record(index).pruned() || index >= p.limit {
		return false, nil
	}
	f, err := parseLeaf(b.record(index).leaf)
	if err != nil {
		return false, err
	}
	if cutoff, finite := p.cutoff(f.Action.class()); !finite || f.Time.After(cutoff) {
		return false, nil
	}
	question := holdQuestion{f.Tenant, f.Subject, f.Actor}
	held, asked := answers[question]
	if !asked {
		if held, err = p.held(ctx, f.Tenant, f.subjects()...); err != nil {
			// The cause must not pass for a lost race, which is tried again.
			return false, holdError(err)
		}
		answers[question] = held
	}
	if held {
		return false, nil
	}
	kept, err := p.inKeptCase(ctx, f)
	if err != nil {
		return false, holdError(err)
	}
	return !kept, nil
}

func holdError(err error) error {
	if errors.Is(err, backend.ErrConflict) {
		return fmt.Errorf("check holds: %s", err.Error())
	}
	return fmt.Errorf("check holds: %w", err)
}

// runsOf joins rising indexes into runs.
func runsOf(indexes []int64) []run {
	var runs []run
	for _, index := range indexes {
		if last := len(runs) - 1; last >= 0 && runs[last][1] == index {
			runs[last][1]++
		} else {
			runs = append(runs, run{index, index + 1})
		}
	}
	return runs
}
