// Package archive stores conversations: it appends messages, pages through them,
// moves them from the hot tier to the cold one and removes them when they expire.
//
// Programs use the [MessageStore] and [Compliance] in lethe.Store. [Open] makes
// them without the rest of Lethe.
package archive

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/lethe/lethe/audit"
	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/cache"
	"github.com/lethe/lethe/internal/input"
	"github.com/lethe/lethe/internal/table"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/node"
	"github.com/lethe/lethe/retention"
	"github.com/lethe/lethe/subject"
)

// Limits on one call.
const (
	MaxPage  = 1000   // messages in a page, seqs in a Get, conversations in Heads
	MaxBatch = 10_000 // drafts in a batch
)

const (
	defaultMaxBody   = 1 << 20
	largestMaxBody   = 8 << 20
	defaultHotWindow = 7 * retention.Day
	defaultGrace     = retention.Day

	cachedConversations = 1 << 15
	cachedPairs         = 1 << 16
)

// Config configures a message store. The zero value is right for most programs.
type Config struct {
	// MaxBody is the longest body in bytes: 1 MiB by default, 8 MiB at most.
	MaxBody int
	// HotWindow is how long the hot tier keeps a message that is archived. The
	// default is 7 days.
	HotWindow time.Duration
	// Grace is how long the cold tier keeps a row past its expiry, unseen, so that
	// a hold has time to reach it. The default is 24 hours, the minimum 1 second.
	// A store with one tier has no TTLs to race, and so no grace.
	Grace time.Duration
	// EnableErasure allows retention runs that shorten lifetimes. lethe.Open sets
	// it from its own configuration.
	EnableErasure bool
}

// Keeper is the message store as Lethe's other packages see it: its background
// work, and the steps that an erasure needs.
type Keeper struct {
	Messages   *MessageStore
	Compliance *Compliance

	node   *node.Node
	keys   *keyring.Custodian
	rules  *retention.Rules
	audit  *audit.Keeper
	hot    backend.HotLog
	cold   backend.ColdLog // nil with one tier
	data   backend.Table
	config Config

	committer committer
	queued    *semaphore.Weighted
	positions *cache.Cache[keyring.Handle, *position]
	indexed   *cache.Cache[indexEntry, struct{}]
	pins      *cache.Cache[keyring.Handle, uint64]
	runs      table.Documents[Run]
}

// MessageStore appends and reads messages. It is safe for concurrent use.
type MessageStore struct{ k *Keeper }

// Open returns the message store of a keyring's store.
func Open(keys *keyring.Custodian, rules *retention.Rules, log *audit.Keeper, config Config) (*Keeper, error) {
	config.MaxBody = cmp.Or(config.MaxBody, defaultMaxBody)
	config.HotWindow = cmp.Or(config.HotWindow, defaultHotWindow)
	config.Grace = cmp.Or(config.Grace, defaultGrace)
	switch {
	case config.MaxBody < 0:
		return nil, input.Invalid("MaxBody", "is negative")
	case config.MaxBody > largestMaxBody:
		return nil, input.AtMost("MaxBody", config.MaxBody, largestMaxBody)
	case config.HotWindow < 0 || config.HotWindow > 3650*retention.Day:
		return nil, input.Invalid("HotWindow", "must be positive, and at most 10 years")
	case config.Grace < time.Second || config.Grace > 365*retention.Day:
		return nil, input.Invalid("Grace", "must be from one second to a year")
	}
	n := keys.Node()
	if n.Backend.Cold == nil {
		config.Grace = 0
	}
	k := &Keeper{
		node: n, keys: keys, rules: rules, audit: log, config: config,
		hot: n.Backend.Hot, cold: n.Backend.Cold, data: n.Backend.Data,
		queued:    semaphore.NewWeighted(maxQueuedBytes),
		positions: cache.New[keyring.Handle, *position](cachedConversations),
		indexed:   cache.New[indexEntry, struct{}](cachedPairs),
		pins:      cache.New[keyring.Handle, uint64](1024),
		runs:      table.Documents[Run]{Table: n.Backend.Data, Sealer: keys},
	}
	k.committer = committer{k: k, lanes: map[keyring.Handle]*lane{}}
	k.Messages, k.Compliance = &MessageStore{k}, &Compliance{k}
	return k, nil
}

// conversationLog is what reading a log takes. It needs no key.
type conversationLog struct {
	id backend.LogID
	// base is the last seq of earlier generations, which are in other logs. It is
	// 0 where only the id is known, and the log's notes have it.
	base uint64
}

func logOf(conversation *keyring.Identity) conversationLog {
	return conversationLog{backend.LogID{Tenant: conversation.Tenant, Conversation: conversation.Handle}, conversation.BaseSeq}
}

// lookup returns nil for a conversation that has never been written to.
func (k *Keeper) lookup(ctx context.Context, tenant, conversation string) (*keyring.Identity, error) {
	id, err := k.keys.Lookup(ctx, subject.Conversation(tenant, conversation))
	if errors.Is(err, keyring.ErrNotFound) {
		return nil, nil
	}
	return id, err
}
