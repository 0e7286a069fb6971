package redis

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/input"
)

// dedupLifetime only frees memory. The script judges a key's age by the store's
// clock, which the slack allows to be slower than the server's.
const dedupLifetime = backend.DedupWindow + 15*time.Minute

// Append implements [backend.HotLog].
func (t *Tier) Append(ctx context.Context, appends []backend.Append) []backend.AppendResult {
	results := make([]backend.AppendResult, len(appends))
	logs := make(map[backend.LogID]bool, len(appends))
	var byShard groups
	for i := range appends {
		a := &appends[i]
		if logs[a.Log] {
			results[i].Err = input.Invalid("log", "appears twice in one call")
		} else if results[i].Err = checkAppend(a); results[i].Err == nil {
			byShard = byShard.add(t.shardOf(a.Log), i)
		}
		logs[a.Log] = true
	}

	calls := make([]*call, len(byShard))
	for n, g := range byShard {
		calls[n] = appendCall(g, appends)
	}
	for n, answer := range t.run(ctx, calls...) {
		for _, i := range byShard[n].positions {
			results[i] = appendResult(answer, &appends[i])
		}
	}
	return results
}

func checkAppend(a *backend.Append) error {
	if a.After > backend.MaxSeq-uint64(len(a.Records)) {
		return input.Invalid("seq", "is above MaxSeq")
	}
	if slices.ContainsFunc(a.Records, func(r backend.Record) bool { return len(r.Data) == 0 }) {
		return input.Invalid("record", "is empty")
	}
	return checkMarks(a.Log, a.Marks)
}

func checkMarks(log backend.LogID, marks []backend.Mark) error {
	if slices.ContainsFunc(marks, func(m backend.Mark) bool { return m.Log != log }) {
		return input.Invalid("mark", "is for another log")
	}
	return nil
}

func appendCall(g group, appends []backend.Append) *call {
	logs, records := len(g.positions), 0
	for _, i := range g.positions {
		records += len(appends[i].Records)
	}
	sets := waitingSets{shard: g.shard, keys: make([]string, 2*logs+records, 2*logs+records+2)}
	args := make([][]byte, 1, 1+records)
	head := make(packed, 0, 128*logs).
		count(logs).count(int(backend.DedupWindow / time.Second)).count(int(dedupLifetime / time.Second))

	for n, i := range g.positions {
		a := &appends[i]
		sets.keys[n], sets.keys[logs+records+n] = g.shard.state(a.Log), g.shard.entries(a.Log)
		largest := 0
		for r, record := range a.Records {
			sets.keys[logs+len(args)-1] = g.shard.dedup(record.Dedup)
			args = append(args, packEntry(a.After+uint64(r)+1, record.Data))
			largest = max(largest, len(record.Data))
		}
		head = head.id(a.Writer).number(a.After).time(a.Time).count(len(a.Records)).count(largest).count(len(a.Marks))
		head = sets.pack(head, a.Marks)
	}
	args[0] = head
	return newChange(appendScript, sets.keys, args...)
}

// appendResult takes the next append's result from the answer.
func appendResult(answer answer, a *backend.Append) backend.AppendResult {
	if answer.err != nil {
		return backend.AppendResult{Err: answer.err}
	}
	r := answer.reply.item()
	result := backend.AppendResult{Outcome: backend.Outcome(r.number())}
	// Doubted and Closed are decided before the dedup keys are looked at, so
	// they do not show that an earlier try wrote nothing.
	conclusive := false
	switch result.Outcome {
	case backend.Committed:
		conclusive = true
	case backend.Duplicate:
		conclusive = true
		result.Seen = make([]uint64, len(a.Records))
		for r.more() {
			if record, seq := r.number(), r.number(); record < uint64(len(result.Seen)) {
				result.Seen[record] = seq
			}
		}
	case backend.Moved:
		result.After, result.Time = r.number(), r.time()
		// An earlier try that is still on its way commits only at its own head.
		conclusive = r.number() > a.After
	case backend.Failed:
		return backend.AppendResult{Err: failure(errors.New(r.text()), true)}
	}
	switch {
	case *r.err != nil:
		return backend.AppendResult{Err: failure(*r.err, true)}
	case answer.repeated && !conclusive:
		return backend.AppendResult{Err: failure(errRepeated, true)}
	}
	return result
}
