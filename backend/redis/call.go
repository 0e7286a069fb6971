package redis

import (
	"context"
	"crypto/rand"
	"errors"
	"math"
	"sync/atomic"

	goredis "github.com/redis/go-redis/v9"
)

// call is one run of a script. It owns its arguments, since it may outlive a
// caller whose context has ended.
type call struct {
	script *script
	keys   []string
	args   [][]byte
	// changes is false if the caller need not know whether a failed call ran.
	changes bool
	seed    seed
}

func newQuery(s *script, keys []string, args ...[]byte) *call {
	return &call{script: s, keys: keys, args: args}
}

func newChange(s *script, keys []string, args ...[]byte) *call {
	return &call{script: s, keys: keys, args: args, changes: true}
}

// seed is every script's first argument: fresh randomness. The client marshals
// it just as it writes the command, so it also tells whether that happened.
type seed struct {
	// sends counts the sends that the server may have acted on. It is negative
	// once the call is abandoned.
	sends atomic.Int32
}

var errAbandoned = errors.New("lethe: the call was abandoned")

func (s *seed) MarshalBinary() ([]byte, error) {
	if s.sends.Add(1) < 0 {
		return nil, errAbandoned
	}
	random := make([]byte, 16)
	_, err := rand.Read(random)
	return random, err
}

// abandon prevents further sends, and reports whether the script may have run.
func (s *seed) abandon() bool { return s.sends.Swap(math.MinInt32) > 0 }

// forgetSince discounts the sends after the given number, which were refused.
func (s *seed) forgetSince(before int32) {
	if sends := s.sends.Load(); sends > 0 {
		s.sends.CompareAndSwap(sends, before)
	}
}

// command is sent again by the client only after a redirect. The client's own
// retries would hide a lost reply behind whatever the last try met.
type command struct {
	*goredis.Cmd
	sendsBefore int32
}

func (*command) NoRetry() bool { return true }

func (c *call) command(ctx context.Context, withSource bool) *command {
	args := make([]any, 0, 4+len(c.keys)+len(c.args))
	if withSource {
		args = append(args, "eval", c.script.source)
	} else {
		args = append(args, "evalsha", c.script.hash)
	}
	args = append(args, len(c.keys))
	for _, key := range c.keys {
		args = append(args, key)
	}
	args = append(args, &c.seed)
	for _, arg := range c.args {
		args = append(args, arg)
	}
	cmd := goredis.NewCmd(ctx, args...)
	cmd.SetFirstKeyPos(3)
	return &command{Cmd: cmd, sendsBefore: c.seed.sends.Load()}
}
