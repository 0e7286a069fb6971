package redis

import (
	"context"
	"math"

	"github.com/lethe/lethe/backend"
)

// Read implements [backend.HotLog].
func (t *Tier) Read(ctx context.Context, reads ...backend.Read) ([]backend.Slice, error) {
	if err := t.usable(ctx); err != nil {
		return nil, err
	}
	var byShard groups
	for i, read := range reads {
		byShard = byShard.add(t.shardOf(read.Log), i)
	}
	calls := make([]*call, len(byShard))
	for n, g := range byShard {
		calls[n] = readCall(g, reads)
	}

	slices := make([]backend.Slice, len(reads))
	for n, answer := range t.run(ctx, calls...) {
		if answer.err != nil {
			return nil, answer.err
		}
		for _, i := range byShard[n].positions {
			slices[i] = readSlice(answer.reply.list(), reads[i].Limit)
		}
		if err := *answer.reply.err; err != nil {
			return nil, err
		}
	}
	return slices, nil
}

func readCall(g group, reads []backend.Read) *call {
	keys := make([]string, 0, 3*len(g.positions))
	args := make(packed, 0, 4*numberBytes*len(g.positions))
	for _, i := range g.positions {
		read := reads[i]
		keys = append(keys, g.shard.state(read.Log), g.shard.entries(read.Log), g.shard.notes(read.Log))
		args = args.seqs(read.Range).count(min(read.Limit, math.MaxInt32)).flag(read.Reverse)
	}
	return newQuery(readScript, keys, args)
}

func readSlice(r *reply, limit int) backend.Slice {
	slice := backend.Slice{State: backend.State{
		Head: r.number(), Time: r.time(), Gate: backend.Gate(r.number()), Doubted: r.number() == 1, Version: r.id(),
	}}
	if notes := r.text(); notes != "" {
		slice.State.Notes = []byte(notes)
	}
	members := r.list()
	if !members.more() {
		return slice
	}

	size := 0
	for sizing := *members; sizing.more(); {
		size += len(sizing.text())
	}
	buffer := make([]byte, 0, size)
	slice.Entries = make([]backend.Entry, len(members.values))
	for i := range slice.Entries {
		start := len(buffer)
		buffer = append(buffer, members.text()...)
		member := buffer[start:len(buffer):len(buffer)]
		if len(member) <= numberBytes {
			*r.err = errMalformed
			break
		}
		slice.Entries[i] = backend.Entry{Seq: unpackNumber(member), Data: member[numberBytes:]}
	}
	slice.More = len(slice.Entries) == limit || size-numberBytes*len(slice.Entries) >= backend.ReadBudget
	return slice
}
