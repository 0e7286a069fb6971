package redis

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"

	goredis "github.com/redis/go-redis/v9"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/input"
)

const layoutVersion = 1

// Config configures a [Tier]. The zero value is the safe one.
type Config struct {
	// Prefix starts every key, so that several stores can share a server. The
	// default is "lethe". Braces and percent signs in it are percent-encoded.
	Prefix string

	// AcceptLosingAcknowledgedMessagesOnCrash allows servers that do not flush
	// each write to disk, or that hide whether they do. A crash can then lose
	// acknowledged messages that have not been archived.
	AcceptLosingAcknowledgedMessagesOnCrash bool

	// AcceptEvictionOfMessages allows servers that evict keys when they are
	// full, or that hide whether they do. A full server can then drop messages
	// that have not been archived, pending work, and the keys that stop a
	// retried message from being stored twice.
	AcceptEvictionOfMessages bool
}

// Tier is a [backend.HotTier] on Redis or Valkey.
type Tier struct {
	client  goredis.UniversalClient
	retries int
	shards  []shard
	closed  atomic.Bool
}

var _ backend.HotTier = (*Tier)(nil)

// Open checks the servers and returns a tier on them. The client comes from
// NewClient, NewFailoverClient, NewClusterClient or NewUniversalClient. Its
// timeouts and number of retries apply, and all calls go to masters.
//
// Open returns [backend.ErrUnsafe] for a server or client that could lose
// messages, and [backend.ErrNewerFormat] for keys from a later version.
func Open(ctx context.Context, client goredis.UniversalClient, config Config) (*Tier, error) {
	tier := &Tier{client: client}
	switch client := client.(type) {
	case *goredis.Client:
		if client != nil {
			tier.retries = client.Options().MaxRetries
			return tier.open(ctx, config)
		}
	case *goredis.ClusterClient:
		if client != nil {
			tier.retries = client.Options().MaxRedirects
			return tier.open(ctx, config)
		}
	case nil:
	default:
		// A Ring, for one, moves keys to another server while theirs is down.
		return nil, fmt.Errorf("%w: redis: need a *redis.Client or *redis.ClusterClient, not %T", backend.ErrUnsafe, client)
	}
	return nil, input.Invalid("redis client", "is nil")
}

func (t *Tier) open(ctx context.Context, config Config) (*Tier, error) {
	found, err := promptly(ctx, func() survey { return probe(ctx, t.client, config) })
	if err != nil {
		return nil, failure(err, false)
	}
	if found.err != nil {
		return nil, found.err
	}
	t.shards = newShards(cmp.Or(config.Prefix, "lethe"), found.cluster)
	if err := t.checkLayout(ctx); err != nil {
		return nil, err
	}
	return t, nil
}

func (t *Tier) checkLayout(ctx context.Context) error {
	own := fmt.Sprintf("%d/%d", layoutVersion, len(t.shards))
	answer := t.runOne(ctx, newQuery(layoutScript, []string{t.shards[0].layout()}, []byte(own)))
	if answer.err != nil {
		return answer.err
	}
	stored := answer.reply.text()
	var version int
	_, err := fmt.Sscanf(stored, "%d", &version)
	switch {
	case stored == own:
		return nil
	case err != nil || version < layoutVersion:
		return fmt.Errorf("%w: redis: the layout key is unreadable", backend.ErrCorrupt)
	case version > layoutVersion:
		return fmt.Errorf("%w: redis: layout %d, and this version knows %d", backend.ErrNewerFormat, version, layoutVersion)
	}
	return fmt.Errorf("%w: redis: the keys were copied between a Cluster and a single server, whose layouts differ",
		backend.ErrUnsafe)
}

// Close makes later calls fail with [backend.ErrClosed]. The client stays open.
func (t *Tier) Close() error {
	t.closed.Store(true)
	return nil
}
