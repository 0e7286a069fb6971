package redis

import (
	"context"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/input"
)

// The edit script's replies.
const (
	editApplied = iota
	editConflict
	editAboveHead
)

// maxMarker is the longest entry that may stand in for removed ones when the
// server is full. Otherwise expiry could not make room there.
const maxMarker = 32

// Edit implements [backend.HotLog].
func (t *Tier) Edit(ctx context.Context, edit backend.Edit) error {
	if err := checkEdit(&edit); err != nil {
		return err
	}
	answer := t.runOne(ctx, editCall(t.shardOf(edit.Log), &edit))
	if answer.err != nil {
		return answer.err
	}
	switch verdict := answer.reply.number(); {
	case *answer.reply.err != nil:
		return failure(*answer.reply.err, true)
	case verdict == editApplied:
		return nil
	case verdict == editAboveHead:
		return input.Invalid("entry", "is above the head")
	case answer.repeated:
		// The first try may lie beneath the edit that is in the way.
		return failure(errRepeated, true)
	}
	return backend.ErrConflict
}

func checkEdit(edit *backend.Edit) error {
	if edit.Version == 0 {
		return input.Invalid("version", "is 0")
	}
	if edit.Head > backend.MaxSeq {
		return input.Invalid("head", "is above MaxSeq")
	}
	for _, entry := range edit.Put {
		if entry.Seq == 0 || len(entry.Data) == 0 {
			return input.Invalid("entry", "is empty or has seq 0")
		}
	}
	return checkMarks(edit.Log, edit.Marks)
}

func editCall(s shard, edit *backend.Edit) *call {
	script, args := editScript, make([][]byte, 2, 2+len(edit.Put))
	highest, largest := uint64(0), 0
	for _, entry := range edit.Put {
		args = append(args, packEntry(entry.Seq, entry.Data))
		highest, largest = max(highest, entry.Seq), max(largest, len(entry.Data))
	}
	if largest > maxMarker || largest > 0 && len(edit.Remove) == 0 {
		script = putScript
	}

	head := packed(nil).id(edit.Expect).id(edit.Version).number(edit.Head).time(edit.Time).number(uint64(edit.Gate)).
		number(highest).count(largest).count(len(edit.Remove)).count(len(edit.Marks))
	for _, seqs := range edit.Remove {
		head = head.seqs(seqs)
	}
	sets := waitingSets{shard: s, keys: []string{s.state(edit.Log), s.entries(edit.Log), s.notes(edit.Log)}}
	args[0], args[1] = sets.pack(head, edit.Marks), append([]byte{}, edit.Notes...)
	return newChange(script, sets.keys, args...)
}
