package lethe

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/audit"
	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/erasure"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/node"
	"github.com/lethe/lethe/retention"
)

// Config configures a store. The zero value is right for an embedded one.
type Config struct {
	// EnableErasure allows destruction on request: erasing, shortening the lives
	// of stored messages, retiring keys in an outside KMS and pruning records.
	// Messages expire, and previews work, without it.
	EnableErasure bool

	// DefaultRetention is the lifetime of a message that no policy covers. It is
	// kept in the store: zero leaves it as it is, 30 days at first, and any other
	// value changes it for new messages on every node.
	DefaultRetention time.Duration

	// Now replaces the clock that retention follows, and is trusted.
	Now func() time.Time

	// ManualMaintenance leaves all background work to [Store.Maintain].
	ManualMaintenance bool

	// Logger receives the failures of background work. The default is slog.Default.
	Logger *slog.Logger

	// Lease is how long a node trusts its caches without hearing from the hot
	// tier, and so how long erasures, holds and policy changes wait for other
	// nodes. It is fixed when a store is first opened, at 2 seconds by default.
	// An embedded store never waits.
	Lease time.Duration

	// Settings of single packages. Where they repeat a field above, that one counts.
	Keys     keyring.Config
	Messages archive.Config
	Erasure  erasure.Config
	Audit    audit.Config
}

// Store is one node of a message store. It and its fields are safe for
// concurrent use.
type Store struct {
	// Messages appends and reads messages.
	Messages *archive.MessageStore
	// Policies says how long new messages live.
	Policies *retention.Policies
	// Holds places and releases legal holds.
	Holds *retention.Holds
	// Compliance reads what is held and applies policies to stored messages.
	Compliance *archive.Compliance
	// Deleter erases, with a receipt.
	Deleter *erasure.Deleter
	// Keys seals the host's own data under Lethe's keys.
	Keys *keyring.Keyring
	// MasterKeys rotates master keys, which makes destruction final.
	MasterKeys *erasure.MasterKeys
	// Audit is the tamper-evident log of all the above.
	Audit *audit.Log

	node *node.Node
	jobs []job
}

// Open opens the store in be and starts its background work. The store owns be
// from then on, and closes it even if Open fails.
func Open(ctx context.Context, be *backend.Backend, config Config) (*Store, error) {
	n, err := node.Start(ctx, be, node.Config{Now: config.Now, Logger: config.Logger, Lease: config.Lease})
	if err != nil {
		return nil, err
	}
	p, err := wire(ctx, n, be, config)
	if err != nil {
		return nil, errors.Join(err, n.Close())
	}
	store := &Store{
		Messages: p.messages.Messages, Compliance: p.messages.Compliance,
		Policies: p.rules.Policies, Holds: p.rules.Holds,
		Deleter: p.erasure.Deleter, MasterKeys: p.erasure.MasterKeys,
		Keys: p.keys.Keyring, Audit: p.audit.Log,
		node: n, jobs: p.jobs(config),
	}
	if !config.ManualMaintenance {
		store.startWorkers()
	}
	return store, nil
}

// Close stops the background work and closes the backend. Calls under way end
// with their result or with [ErrClosed]. Close may be called more than once.
func (s *Store) Close() error { return s.node.Close() }

type parts struct {
	node     *node.Node
	keys     *keyring.Custodian
	audit    *audit.Keeper
	rules    *retention.Rules
	messages *archive.Keeper
	erasure  *erasure.Keeper
}

func wire(ctx context.Context, n *node.Node, be *backend.Backend, config Config) (p parts, err error) {
	config.Audit.Now = config.Now
	config.Messages.EnableErasure, config.Erasure.EnableErasure = config.EnableErasure, config.EnableErasure
	p.node = n
	if p.keys, err = keyring.Open(ctx, n, config.Keys); err != nil {
		return p, err
	}
	if p.audit, err = audit.Open(ctx, be, p.keys, config.Audit); err != nil {
		return p, err
	}
	if p.rules, err = retention.Open(ctx, p.keys, p.audit, retention.Config{DefaultRetention: config.DefaultRetention}); err != nil {
		return p, err
	}
	if p.messages, err = archive.Open(p.keys, p.rules, p.audit, config.Messages); err != nil {
		return p, err
	}
	p.erasure, err = erasure.Open(p.keys, p.rules, p.messages, p.audit, config.Erasure)
	return p, err
}
