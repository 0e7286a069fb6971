package redis

import (
	"context"
	"slices"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/lethe/lethe/backend"
)

const (
	firstBackoff = 8 * time.Millisecond
	maxBackoff   = 512 * time.Millisecond
)

// answer is what became of a call.
type answer struct {
	reply *reply
	err   error
	// repeated is true if an earlier try may have run as well.
	repeated bool
}

func (t *Tier) runOne(ctx context.Context, c *call) answer { return t.run(ctx, c)[0] }

// run sends the calls in one round trip to each server. Its errors are the
// backend package's.
func (t *Tier) run(ctx context.Context, calls ...*call) []answer {
	if err := t.usable(ctx); err != nil {
		return slices.Repeat([]answer{{err: err}}, len(calls))
	}
	answers, err := promptly(ctx, func() []answer { return t.exchange(ctx, calls) })
	if err != nil {
		answers = slices.Repeat([]answer{{err: err}}, len(calls))
	}
	for i, c := range calls {
		if answers[i].err != nil {
			mayHaveRun := c.seed.abandon()
			answers[i].err = failure(answers[i].err, c.changes && mayHaveRun)
		}
	}
	return answers
}

func (t *Tier) usable(ctx context.Context) error {
	if t.closed.Load() {
		return backend.ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return failure(err, false)
	}
	return nil
}

// promptly returns when ctx ends, which go-redis does not while it waits for a
// reply. The work then goes on until the client's own timeouts end it.
func promptly[T any](ctx context.Context, work func() T) (result T, err error) {
	if ctx.Done() == nil {
		return work(), nil
	}
	done := make(chan T, 1)
	go func() { done <- work() }()
	select {
	case result = <-done:
		return result, nil
	case <-ctx.Done():
		return result, ctx.Err()
	}
}

// exchange tries each call until it has a reply or the client's retries are spent.
func (t *Tier) exchange(ctx context.Context, calls []*call) []answer {
	answers := make([]answer, len(calls))
	pending := make([]int, len(calls))
	for i := range pending {
		pending[i] = i
	}
	withSource, backoff := false, firstBackoff
	for retries := t.retries; ; {
		commands := make([]*command, len(pending))
		for n, i := range pending {
			commands[n] = calls[i].command(ctx, withSource)
		}
		t.send(ctx, commands)

		again, lacksScript := pending[:0], false
		for n, i := range pending {
			answers[i] = calls[i].settle(commands[n])
			if err := answers[i].err; err != nil && isTransient(err) {
				again = append(again, i)
				lacksScript = lacksScript || goredis.HasErrorPrefix(err, "NOSCRIPT")
			}
		}
		switch pending = again; {
		case len(pending) == 0:
			return answers
		case lacksScript && !withSource:
			withSource = true
		default:
			if cluster, ok := t.client.(*goredis.ClusterClient); ok {
				cluster.ReloadState(ctx)
			}
			if retries <= 0 || !sleep(ctx, backoff) {
				return answers
			}
			retries, backoff = retries-1, min(2*backoff, maxBackoff)
		}
	}
}

// send leaves each command's reply or error in the command.
func (t *Tier) send(ctx context.Context, commands []*command) {
	var err error
	if len(commands) == 1 {
		err = t.client.Process(ctx, commands[0])
	} else {
		pipeline := t.client.Pipeline()
		for _, cmd := range commands {
			_ = pipeline.Process(ctx, cmd) // only queues
		}
		_, err = pipeline.Exec(ctx)
	}
	for _, cmd := range commands {
		if err != nil && cmd.Val() == nil && cmd.Err() == nil {
			cmd.SetErr(unanswered(err))
		}
	}
}

func (c *call) settle(cmd *command) answer {
	// A pipeline that breaks midway puts its error on answered commands too.
	if value := cmd.Val(); value != nil {
		return answer{reply: newReply(value), repeated: cmd.sendsBefore > 0}
	}
	err := cmd.Err()
	if err == nil {
		err = errMalformed
	}
	if isRefusal(err) {
		c.seed.forgetSince(cmd.sendsBefore)
	}
	return answer{err: err}
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
