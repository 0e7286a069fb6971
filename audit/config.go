package audit

import (
	"cmp"
	"math"
	"strings"
	"time"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/input"
)

const (
	defaultRetention     = 365 * 24 * time.Hour
	defaultCaseRetention = 1095 * 24 * time.Hour
)

// Config sets up a log. The zero value keeps a signed log and publishes nothing.
type Config struct {
	// Now is the clock for entries and their retention. The default is time.Now.
	Now func() time.Time

	// Origin names the log in its checkpoints, such as "chat.example.com/audit".
	// It is fixed when the log is created. The default is a random name.
	Origin string

	// Retention is how long entries are kept: 365 days if nil. 0 keeps them.
	Retention *time.Duration
	// CaseRetention replaces Retention for entries about erasures, holds and
	// retention runs. It is 1,095 days if nil.
	CaseRetention *time.Duration

	// Bucket, if set, receives every checkpoint and the leaves under it.
	Bucket backend.Objects
	// LockFor is how long a published object is locked. A lock cannot be
	// shortened afterwards. The default is 1,095 days.
	LockFor time.Duration
	// Timestamps, if set, dates each checkpoint in the Bucket.
	Timestamps *TimestampAuthority
}

func (c Config) withDefaults() Config {
	if c.Now == nil {
		c.Now = time.Now
	}
	c.Retention = new(*cmp.Or(c.Retention, new(defaultRetention)))
	c.CaseRetention = new(*cmp.Or(c.CaseRetention, new(defaultCaseRetention)))
	c.LockFor = cmp.Or(c.LockFor, defaultCaseRetention)
	return c
}

func (c Config) validate() error {
	unfitForNote := func(r rune) bool { return r <= ' ' || r > '~' || r == '+' }
	switch {
	case strings.ContainsFunc(c.Origin, unfitForNote):
		return input.Invalid("audit origin", "must be printable ASCII without spaces or '+'")
	case *c.Retention < 0 || *c.CaseRetention < 0:
		return input.Invalid("audit retention", "is negative")
	case c.LockFor < 0 || c.LockFor == math.MaxInt64:
		return input.Invalid("audit lock period", "must be positive and finite")
	case c.Timestamps != nil && c.Bucket == nil:
		return input.Invalid("timestamp authority", "needs a bucket to keep its timestamps")
	}
	return cmp.Or(input.AtMost("audit origin", len(c.Origin), input.MaxID), c.Timestamps.validate())
}

// CaseRetention is how long closed cases are kept, here and in Lethe's other records.
// 0 keeps them.
func (k *Keeper) CaseRetention() time.Duration { return *k.config.CaseRetention }
