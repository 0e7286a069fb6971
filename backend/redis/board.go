package redis

import (
	"context"
	"strconv"
	"time"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/input"
)

// Post implements [backend.Board].
func (t *Tier) Post(ctx context.Context, notice []byte) (backend.Position, error) {
	answer := t.runOne(ctx, newChange(postScript, t.shards[0].board(), append([]byte{}, notice...)))
	if answer.err != nil {
		return backend.Position{}, answer.err
	}
	position := readPosition(answer.reply)
	if err := *answer.reply.err; err != nil {
		return backend.Position{}, failure(err, true)
	}
	return position, nil
}

// Since implements [backend.Board].
func (t *Tier) Since(ctx context.Context, position backend.Position) (backend.Bulletin, error) {
	args := packed(nil).id(position.Era).number(position.Index)
	answer := t.runOne(ctx, newQuery(sinceScript, t.shards[0].board(), args))
	if answer.err != nil {
		return backend.Bulletin{}, answer.err
	}
	r := answer.reply
	bulletin := backend.Bulletin{Position: readPosition(r), Intact: r.number() == 1, Clock: r.time().UTC()}
	for notices := r.list(); notices.more(); {
		bulletin.Notices = append(bulletin.Notices, []byte(notices.text()))
	}
	if *r.err != nil {
		return backend.Bulletin{}, *r.err
	}
	return bulletin, nil
}

func readPosition(r *reply) backend.Position { return backend.Position{Era: r.id(), Index: r.number()} }

// Lock implements [backend.Board].
func (t *Tier) Lock(ctx context.Context, name string, owner uint64, ttl time.Duration) (bool, error) {
	if ttl < 0 {
		return false, input.Invalid("lock ttl", "is negative")
	}
	millis := ttl.Milliseconds()
	if ttl%time.Millisecond != 0 {
		millis++
	}
	keys := []string{t.shards[0].lock(name)}
	answer := t.runOne(ctx, newChange(lockScript, keys, packed(nil).id(owner), strconv.AppendInt(nil, millis, 10)))
	if answer.err != nil {
		return false, answer.err
	}
	return answer.reply.number() == 1, nil
}
