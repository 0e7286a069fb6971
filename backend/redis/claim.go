package redis

import (
	"cmp"
	"context"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/lethe/lethe/backend"
)

// peekDepth bounds the due times that a shard reports. Its later marks are
// taken to be as old as the last of those.
const peekDepth = 64

// Claim implements [backend.Agenda]. On a Cluster it asks every shard what is
// due and, only if something is, takes the earliest in a second round trip.
// Shards that are down do not hold up the marks of the others.
func (t *Tier) Claim(ctx context.Context, claim backend.Claim) ([]backend.Mark, error) {
	if claim.Limit <= 0 {
		return nil, t.usable(ctx)
	}
	claim.Limit = min(claim.Limit, math.MaxInt32)
	if len(t.shards) == 1 {
		return t.take(ctx, claim, map[shard]int{t.shards[0]: claim.Limit})
	}
	for {
		quotas, err := t.apportion(ctx, claim)
		if len(quotas) == 0 {
			return nil, err
		}
		// Coming back empty-handed means that another worker was quicker.
		if marks, err := t.take(ctx, claim, quotas); len(marks) > 0 || err != nil {
			return marks, err
		}
	}
}

// apportion shares the claim's limit among the shards with the earliest marks.
// It returns the shares of those that answered, and the error of one that did not.
func (t *Tier) apportion(ctx context.Context, claim backend.Claim) (map[shard]int, error) {
	type offer struct {
		shard shard
		due   backend.Time
		marks int
	}
	var offers []offer
	var err error
	args := packed(nil).time(claim.Through).count(min(claim.Limit, peekDepth))
	for i, answer := range t.askShards(ctx, peekScript, claim.Queue, args) {
		if answer.err != nil {
			err = answer.err
			continue
		}
		r := answer.reply
		for left := int(r.number()); r.more(); left-- {
			o := offer{shard: t.shards[i], due: r.time(), marks: 1}
			if !r.more() {
				o.marks = left
			}
			offers = append(offers, o)
		}
	}
	// Ties fall at random, so that no shard is always last.
	rand.Shuffle(len(offers), func(i, j int) { offers[i], offers[j] = offers[j], offers[i] })
	slices.SortFunc(offers, func(a, b offer) int { return cmp.Compare(a.due, b.due) })

	quotas, left := map[shard]int{}, claim.Limit
	for _, o := range offers {
		if share := min(o.marks, left); share > 0 {
			quotas[o.shard] += share
			left -= share
		}
	}
	return quotas, err
}

func (t *Tier) take(ctx context.Context, claim backend.Claim, quotas map[shard]int) ([]backend.Mark, error) {
	calls := make([]*call, 0, len(quotas))
	for s, quota := range quotas {
		args := packed(nil).id(claim.Token).time(claim.Through).count(quota).time(backend.Time(0).Add(claim.Lease))
		calls = append(calls, newChange(claimScript, s.queue(claim.Queue), args))
	}
	answers := t.run(ctx, calls...)
	var marks []backend.Mark
	for _, answer := range answers {
		if answer.err == nil {
			marks = appendHeld(marks, claim.Queue, []byte(answer.reply.text()))
		}
	}
	if len(marks) == 0 {
		return nil, jointError(answers)
	}
	slices.SortStableFunc(marks, func(a, b backend.Mark) int { return cmp.Compare(a.Due, b.Due) })
	return marks, nil
}

func appendHeld(marks []backend.Mark, queue backend.Queue, held []byte) []backend.Mark {
	for ; len(held) >= heldBytes; held = held[heldBytes:] {
		id := held[numberBytes:]
		marks = append(marks, backend.Mark{
			Queue: queue,
			Log:   backend.LogID{Tenant: [16]byte(id), Conversation: [16]byte(id[16:])},
			Tag:   binary.BigEndian.Uint64(id[32:]),
			Due:   backend.Time(unpackNumber(held)),
		})
	}
	return marks
}
