package embedded

import (
	"context"

	"github.com/lethe/lethe/backend"
)

const (
	// maxArena is the largest allocation that Go serves from its size classes.
	maxArena = 32 << 10
	// maxEntriesAhead bounds the room made for entries that may not exist.
	maxEntriesAhead = 1024
)

func (h *hotLog) Read(ctx context.Context, reads ...backend.Read) ([]backend.Slice, error) {
	answers := make([]backend.Slice, len(reads))
	err := h.engine.read(ctx, func(v *view) error {
		for i := range reads {
			if err := h.readSlice(v, &reads[i], &answers[i]); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return answers, nil
}

func (h *hotLog) readSlice(v *view, read *backend.Read, slice *backend.Slice) error {
	state, err := h.states.in(v, read.Log)
	if err != nil {
		return err
	}
	slice.State = state.State
	slice.State.Notes = cloneNotes(state.Notes)
	seqs, empty := state.clip(read.Range)
	if empty || read.Limit <= 0 {
		return nil
	}

	expected := int(min(uint64(read.Limit), seqs.Last-seqs.First+1, maxEntriesAhead))
	lower, upper := entryKeyOf(read.Log, seqs.First), entryKeyOf(read.Log, seqs.Last+1)
	var arena []byte
	budget := backend.ReadBudget
	return scan(v.snapshot, lower[:], upper[:], read.Reverse, func(key, value []byte) bool {
		if slice.Entries == nil {
			slice.Entries = make([]backend.Entry, 0, expected)
		}
		size := len(value)
		if size > cap(arena)-len(arena) {
			left := max(expected-len(slice.Entries), 1)
			arena = make([]byte, 0, max(size, min(size*left, maxArena)))
		}
		start := len(arena)
		arena = append(arena, value...)
		slice.Entries = append(slice.Entries, backend.Entry{Seq: entryKey(key).seq(), Data: arena[start:len(arena):len(arena)]})
		budget -= size
		slice.More = len(slice.Entries) == read.Limit || budget <= 0
		return !slice.More
	})
}
