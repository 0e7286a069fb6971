package redis

import (
	"context"
	"errors"
	"slices"

	"github.com/lethe/lethe/backend"
)

// Finish implements [backend.Agenda].
func (t *Tier) Finish(ctx context.Context, token uint64, done, next []backend.Mark) error {
	if err := t.usable(ctx); err != nil {
		return err
	}
	doneOn, nextOn := t.marksByShard(done), t.marksByShard(next)
	// One script drops and adds atomically. With more, all adding comes first.
	calls := finishCalls(token, doneOn, nextOn)
	if len(calls) == 1 || len(done) == 0 || len(next) == 0 {
		return jointError(t.run(ctx, calls...))
	}
	if err := jointError(t.run(ctx, finishCalls(token, nil, nextOn)...)); err != nil {
		return err
	}
	if err := jointError(t.run(ctx, finishCalls(token, doneOn, nil)...)); err != nil {
		return partial(err)
	}
	return nil
}

func (t *Tier) marksByShard(marks []backend.Mark) map[shard][]backend.Mark {
	byShard := map[shard][]backend.Mark{}
	for _, mark := range marks {
		s := t.shardOf(mark.Log)
		byShard[s] = append(byShard[s], mark)
	}
	return byShard
}

func finishCalls(token uint64, done, next map[shard][]backend.Mark) []*call {
	var calls []*call
	for s, marks := range done {
		calls = append(calls, finishCall(s, token, marks, next[s]))
	}
	for s, marks := range next {
		if done[s] == nil {
			calls = append(calls, finishCall(s, token, nil, marks))
		}
	}
	return calls
}

func finishCall(s shard, token uint64, done, next []backend.Mark) *call {
	var queues []backend.Queue
	var doneArgs packed
	sets := waitingSets{shard: s}
	for _, mark := range done {
		if !slices.Contains(queues, mark.Queue) {
			queues = append(queues, mark.Queue)
			sets.keys = append(sets.keys, s.leases(mark.Queue), s.claims(mark.Queue))
		}
		doneArgs = doneArgs.mark(2*slices.Index(queues, mark.Queue), mark)
	}
	args := sets.pack(packed(nil).id(token).count(len(next)).count(len(done)), next)
	return newChange(finishScript, sets.keys, append(args, doneArgs...))
}

// jointError is the error of calls that make up one write.
func jointError(answers []answer) error {
	var err error
	mayHaveWritten := false
	for _, answer := range answers {
		if answer.err != nil {
			err = answer.err
		}
		mayHaveWritten = mayHaveWritten || answer.err == nil || errors.Is(answer.err, backend.ErrOutcomeUnknown)
	}
	if err != nil && mayHaveWritten {
		return partial(err)
	}
	return err
}

// Backlog implements [backend.Agenda].
func (t *Tier) Backlog(ctx context.Context, queue backend.Queue, through backend.Time) (backend.Backlog, error) {
	var backlog backend.Backlog
	for _, answer := range t.askShards(ctx, backlogScript, queue, packed(nil).time(through)) {
		if answer.err != nil {
			return backend.Backlog{}, answer.err
		}
		marks, oldest := int(answer.reply.number()), answer.reply.time()
		if err := *answer.reply.err; err != nil {
			return backend.Backlog{}, err
		}
		if marks > 0 && (backlog.Marks == 0 || oldest < backlog.Oldest) {
			backlog.Oldest = oldest
		}
		backlog.Marks += marks
	}
	return backlog, nil
}

// askShards runs a script on a queue's keys in every shard.
func (t *Tier) askShards(ctx context.Context, script *script, queue backend.Queue, args packed) []answer {
	calls := make([]*call, len(t.shards))
	for i, s := range t.shards {
		calls[i] = newQuery(script, s.queue(queue), args)
	}
	return t.run(ctx, calls...)
}
