package main

import (
	"context"
	"strconv"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/lethe/lethe/archive"
)

// plainShards spreads a cluster's conversations over outboxes. A transaction can
// touch only keys that share a hash tag.
const plainShards = 32

// plainKeys are the Redis keys of one conversation.
type plainKeys struct{ tag, counter, records, head, outbox string }

// plainRedis appends in two round trips, with no script.
type plainRedis struct {
	client goredis.UniversalClient
	keys   *tinkKeys
	names  map[string]plainKeys
}

func (d deployment) plain(_ context.Context, t *trial, tr traffic) (chatLog, error) {
	return d.openPlain(t, tr.conversations)
}

func (d deployment) openPlain(t *trial, conversations []string) (*plainRedis, error) {
	addrs, err := t.startRedis(d.cluster)
	if err != nil {
		return nil, err
	}
	p := &plainRedis{client: t.connectRedis(addrs, usualWriters), names: map[string]plainKeys{}}
	for i, conversation := range conversations {
		tag := tenant + ":"
		if d.cluster {
			tag += "{" + strconv.Itoa(i%plainShards) + "}"
		}
		p.names[conversation] = plainKeys{tag, tag + "c:" + conversation, tag + "r:" + conversation, tag + "h:" + conversation, tag + "outbox"}
	}
	p.keys, err = newTinkKeys(newKeyset, conversations)
	return p, err
}

func (p *plainRedis) append(ctx context.Context, _ int, draft *archive.Draft) (uint64, error) {
	first := p.client.Pipeline()
	fresh, counter := p.queueClaim(ctx, first, draft)
	if _, err := first.Exec(ctx); err != nil || !fresh.Val() {
		return 0, err
	}
	seq, second := uint64(counter.Val()), p.client.TxPipeline()
	if err := p.queueRecord(ctx, second, draft, seq); err != nil {
		return 0, err
	}
	_, err := second.Exec(ctx)
	return seq, err
}

func (p *plainRedis) queueClaim(ctx context.Context, pipe goredis.Pipeliner, draft *archive.Draft) (fresh *goredis.BoolCmd, seq *goredis.IntCmd) {
	names := p.names[draft.Conversation]
	return pipe.SetNX(ctx, names.tag+dedupKey(draft), 1, dedupWindow), pipe.Incr(ctx, names.counter)
}

func (p *plainRedis) queueRecord(ctx context.Context, pipe goredis.Pipeliner, draft *archive.Draft, seq uint64) error {
	record, err := p.keys.seal(draft, seq)
	if err != nil {
		return err
	}
	names := p.names[draft.Conversation]
	pipe.ZAdd(ctx, names.records, goredis.Z{Score: float64(seq), Member: record})
	pipe.Set(ctx, names.head, seq, 0)
	pipe.ZAddNX(ctx, names.outbox, goredis.Z{Score: float64(time.Now().UnixMilli()), Member: draft.Conversation})
	return nil
}

// fill stores the drafts of a history from the given number on, in long pipelines.
func (p *plainRedis) fill(ctx context.Context, h history, first, count int) error {
	pipe := p.client.Pipeline()
	for n := first; n < first+count; n++ {
		draft := h.draft(n)
		p.queueClaim(ctx, pipe, &draft)
		if err := p.queueRecord(ctx, pipe, &draft, uint64(n/len(h.names)+1)); err != nil {
			return err
		}
		if pipe.Len() >= 5000 || n == first+count-1 {
			if _, err := pipe.Exec(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *plainRedis) body(ctx context.Context, conversation string, seq uint64) ([]byte, error) {
	records, err := p.client.ZRangeArgs(ctx, goredis.ZRangeArgs{Key: p.names[conversation].records, Start: seq, Stop: seq, ByScore: true}).Result()
	if err != nil || len(records) != 1 {
		return nil, err
	}
	return p.keys.body(conversation, seq, []byte(records[0]))
}

func (p *plainRedis) count(ctx context.Context) (total int, err error) {
	for _, names := range p.names {
		count, err := p.client.ZCard(ctx, names.records).Result()
		if err != nil {
			return 0, err
		}
		total += int(count)
	}
	return total, nil
}
