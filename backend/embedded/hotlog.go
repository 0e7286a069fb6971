package embedded

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/lethe/lethe/backend"
)

// maxPointDeletes is the longest range that is removed entry by entry. Range
// deletions slow down every read until they are flushed, so they are kept rare.
const maxPointDeletes = 256

// hotLog never doubts a log, since it loses no write, and promises no places,
// since it has one writer.
type hotLog struct {
	engine *engine

	writing sync.Mutex // orders writers, and guards dedup and agenda
	states  states
	dedup   dedupIndex
	agenda  agenda
}

func openHotLog(e *engine) (*hotLog, error) {
	h := &hotLog{engine: e}
	h.states.cache.half = stateCacheBytes / 2
	h.agenda.waiting.half = knownMarks / 2
	if err := e.call(context.Background(), func() error { return h.dedup.findWindows(e.db) }); err != nil {
		return nil, err
	}
	if len(h.dedup.windows) > 0 {
		e.background.Go(h.refillDedupFilters)
	}
	return h, nil
}

func (h *hotLog) Append(ctx context.Context, appends []backend.Append) []backend.AppendResult {
	results := make([]backend.AppendResult, len(appends))
	err := h.engine.write(ctx, &h.writing, func(c *commit) error {
		for i := range appends {
			results[i] = h.append(c, &appends[i])
		}
		h.dedup.dropSurplus(c)
		return nil
	})
	if err != nil {
		for i := range results {
			results[i] = backend.AppendResult{Err: err}
		}
	}
	return results
}

func (h *hotLog) append(c *commit, a *backend.Append) backend.AppendResult {
	if err := checkAppend(a); err != nil {
		return backend.AppendResult{Err: err}
	}
	state, err := h.states.latest(h.engine.db, a.Log)
	if err != nil {
		return backend.AppendResult{Err: err}
	}
	if state.Gate != backend.GateOpen {
		return backend.AppendResult{Outcome: backend.Closed}
	}
	seen, err := h.dedup.seen(h.engine.db, a, state.State)
	switch {
	case err != nil:
		return backend.AppendResult{Err: err}
	case seen != nil:
		return backend.AppendResult{Outcome: backend.Duplicate, Seen: seen}
	case a.After != state.Head || a.Time < state.Time:
		return backend.AppendResult{Outcome: backend.Moved, After: state.Head, Time: max(a.Time, state.Time)}
	}

	for _, record := range a.Records {
		state.Head++
		key := entryKeyOf(a.Log, state.Head)
		c.set(key[:], record.Data)
	}
	state.Time = a.Time
	h.dedup.add(c, a)
	h.agenda.add(c, a.Marks)
	h.states.save(c, a.Log, state, 0)
	return backend.AppendResult{Outcome: backend.Committed}
}

func checkAppend(a *backend.Append) error {
	if a.After > backend.MaxSeq-uint64(len(a.Records)) || a.Time < 0 {
		return fmt.Errorf("%w: a seq or time out of range", errBadInput)
	}
	if slices.ContainsFunc(a.Records, func(r backend.Record) bool { return len(r.Data) == 0 }) {
		return fmt.Errorf("%w: an empty record", errBadInput)
	}
	return checkMarks(a.Marks)
}

func (h *hotLog) Edit(ctx context.Context, edit backend.Edit) error {
	return h.engine.write(ctx, &h.writing, func(c *commit) error {
		state, err := h.states.latest(h.engine.db, edit.Log)
		switch {
		case err != nil:
			return err
		case edit.Version == 0:
			return fmt.Errorf("%w: an edit without a version", errBadInput)
		case edit.Version == state.Version:
			return nil
		case edit.Expect != state.Version:
			return backend.ErrConflict
		}
		if err := checkEdit(&edit, max(state.Head, edit.Head)); err != nil {
			return err
		}

		for _, seqs := range edit.Remove {
			removeEntries(c, edit.Log, &state, seqs)
		}
		for _, entry := range edit.Put {
			key := entryKeyOf(edit.Log, entry.Seq)
			c.set(key[:], entry.Data)
			state.cleared = min(state.cleared, entry.Seq-1)
		}
		growth := len(edit.Notes) - len(state.Notes)
		state.State = backend.State{
			Head: max(state.Head, edit.Head), Time: max(state.Time, edit.Time),
			Gate: edit.Gate, Version: edit.Version, Notes: cloneNotes(edit.Notes),
		}
		h.agenda.add(c, edit.Marks)
		h.states.save(c, edit.Log, state, growth)
		return nil
	})
}

func checkEdit(edit *backend.Edit, head uint64) error {
	if head > backend.MaxSeq {
		return fmt.Errorf("%w: a head out of range", errBadInput)
	}
	for _, entry := range edit.Put {
		if entry.Seq == 0 || entry.Seq > head || len(entry.Data) == 0 {
			return fmt.Errorf("%w: an entry that is empty or outside the log", errBadInput)
		}
	}
	return checkMarks(edit.Marks)
}

func removeEntries(c *commit, log backend.LogID, state *logState, seqs backend.SeqRange) {
	seqs, empty := state.clip(seqs)
	if empty {
		return
	}
	if seqs.First == state.cleared+1 {
		state.cleared = seqs.Last
	}
	if seqs.Last-seqs.First >= maxPointDeletes {
		lower, upper := entryKeyOf(log, seqs.First), entryKeyOf(log, seqs.Last+1)
		c.deleteRange(lower[:], upper[:])
		return
	}
	for seq := seqs.First; seq <= seqs.Last; seq++ {
		key := entryKeyOf(log, seq)
		c.delete(key[:])
	}
}

// cloneNotes makes empty notes nil, as they are after a restart.
func cloneNotes(notes []byte) []byte {
	if len(notes) == 0 {
		return nil
	}
	return bytes.Clone(notes)
}
