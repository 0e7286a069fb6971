package redis

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/testserver"
)

func appendToEach(logs []backend.LogID, after uint64) []backend.Append {
	appends := make([]backend.Append, len(logs))
	for i, log := range logs {
		appends[i] = newAppend(log, after, 1)
	}
	return appends
}

// logPerShard returns a log that takes appends on every shard, in their order.
func logPerShard(t *testing.T, tier *Tier) []backend.LogID {
	logs := make([]backend.LogID, len(tier.shards))
	for i := range logs {
		logs[i] = backend.LogID{Tenant: randomHandle(), Conversation: [16]byte{15: byte(i)}}
		require.NoError(t, tier.Edit(t.Context(), nextEdit(t, tier, logs[i])))
	}
	return logs
}

func TestCluster(t *testing.T) {
	cluster := testserver.NewRedisCluster(t, testserver.RedisConfig{})
	client := connectCluster(t, cluster)
	ctx := t.Context()

	t.Run("any prefix spreads shards evenly", func(t *testing.T) {
		for _, prefix := range []string{"lethe", "{one}", "{}", "a{", "}"} {
			for i, s := range newShards(prefix, true) {
				require.EqualValues(t, i, client.ClusterKeySlot(ctx, s.lock("{x}")).Val()/512, prefix)
			}
		}
		require.NotEqual(t, newShards("{", true), newShards("%7B", true))
	})

	t.Run("every master is probed", func(t *testing.T) {
		for _, node := range cluster.Nodes {
			admin := connect(t, node.Addr)
			require.NoError(t, admin.ConfigSet(ctx, "appendfsync", "everysec").Err())
			_, err := Open(ctx, client, Config{})
			require.ErrorIs(t, err, backend.ErrUnsafe)
			require.ErrorContains(t, err, node.Addr)
			require.NoError(t, admin.ConfigSet(ctx, "appendfsync", "always").Err())
			_, err = Open(ctx, admin, Config{})
			require.ErrorContains(t, err, "needs a ClusterClient")
		}
	})

	t.Run("flushed scripts are sent again", func(t *testing.T) {
		flush := func() {
			require.NoError(t, client.ForEachMaster(ctx, func(ctx context.Context, master *goredis.Client) error {
				return master.ScriptFlush(ctx).Err()
			}))
		}
		tier := open(t, client)
		useEveryCall(t, tier, flush)
		logs := logPerShard(t, tier)
		flush()
		commit(t, tier, appendToEach(logs, 0)...)
	})

	t.Run("lost replies store nothing twice", func(t *testing.T) {
		client, proxies := connectThroughProxies(t, cluster)
		tier := open(t, client)
		logs := logPerShard(t, tier)
		commit(t, tier, appendToEach(logs, 0)...)
		for _, proxy := range proxies {
			proxy.DropNextReplies(1)
		}
		for i, result := range tier.Append(ctx, appendToEach(logs, 1)) {
			require.NoError(t, result.Err)
			require.Contains(t, []backend.Outcome{backend.Committed, backend.Duplicate}, result.Outcome)
			require.Len(t, readAll(t, tier, logs[i]).Entries, 2)
		}
	})

	t.Run("a batch is one pipeline", func(t *testing.T) {
		client := connectCluster(t, cluster)
		tier := open(t, client)
		logs := logPerShard(t, tier)
		commit(t, tier, appendToEach(logs, 0)...)
		idle := newClaim(10)
		idle.Queue++
		_, err := tier.Claim(ctx, idle)
		require.NoError(t, err)

		counter := &sendCounter{}
		client.AddHook(counter)
		commit(t, tier, appendToEach(logs, 1)...)
		require.EqualValues(t, 1, counter.Swap(0))
		_, err = tier.Claim(ctx, idle)
		require.NoError(t, err)
		require.EqualValues(t, 1, counter.Swap(0))
	})

	t.Run("a moving slot loses nothing", func(t *testing.T) {
		tier := open(t, client)
		log := logPerShard(t, tier)[1]
		commit(t, tier, newAppend(log, 0, 1))
		slot := client.ClusterKeySlot(ctx, tier.shards[1].layout()).Val()
		from, to := connect(t, cluster.Nodes[0].Addr), connect(t, cluster.Nodes[1].Addr)
		fromID, toID := from.ClusterMyID(ctx).Val(), to.ClusterMyID(ctx).Val()
		require.NoError(t, to.Do(ctx, "cluster", "setslot", slot, "importing", fromID).Err())
		require.NoError(t, from.Do(ctx, "cluster", "setslot", slot, "migrating", toID).Err())
		require.Error(t, appendOne(t, tier, newAppend(log, 1, 1)).Err)

		host, port, _ := strings.Cut(cluster.Nodes[1].Addr, ":")
		for _, key := range from.ClusterGetKeysInSlot(ctx, int(slot), 1000).Val() {
			require.NoError(t, from.Migrate(ctx, host, port, key, 0, patience).Err())
		}
		for _, node := range []*goredis.Client{to, from} {
			require.NoError(t, node.Do(ctx, "cluster", "setslot", slot, "node", toID).Err())
		}
		found := readAll(t, tier, log)
		require.True(t, found.State.Doubted)
		require.Len(t, found.Entries, 1)
	})

	t.Run("a dead node holds up only its own shards", func(t *testing.T) {
		tier := open(t, client)
		logs := logPerShard(t, tier)
		require.NoError(t, cluster.Nodes[2].Kill())
		_, err := tier.Backlog(ctx, someQueue, someTime)
		requireRefused(t, err)

		const alive = 21
		for i, result := range tier.Append(ctx, appendToEach(logs, 0)) {
			if i < alive {
				require.Equal(t, backend.Committed, result.Outcome, result.Err)
			} else {
				requireRefused(t, result.Err)
			}
		}
		claim := newClaim(100)
		marks, err := tier.Claim(ctx, claim)
		require.NoError(t, err)
		require.Len(t, marks, alive)
		requireRefused(t, tier.Finish(ctx, claim.Token, marks, []backend.Mark{{Log: logs[alive]}}))

		require.NoError(t, cluster.Nodes[2].Restart())
		require.NoError(t, cluster.AwaitHealthy())
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			backlog, err := tier.Backlog(ctx, someQueue, someTime)
			require.NoError(t, err)
			require.Equal(t, alive, backlog.Marks, "no mark is dropped before the next ones are added")
		}, patience, 10*time.Millisecond)
		require.False(t, readAll(t, tier, logs[0]).State.Doubted)
		require.True(t, readAll(t, tier, logs[alive]).State.Doubted)
	})
}

// sendCounter counts the scripts and pipelines that a client is given.
type sendCounter struct{ atomic.Int32 }

func (*sendCounter) DialHook(next goredis.DialHook) goredis.DialHook { return next }

func (c *sendCounter) ProcessHook(next goredis.ProcessHook) goredis.ProcessHook {
	return func(ctx context.Context, cmd goredis.Cmder) error {
		c.Add(1)
		return next(ctx, cmd)
	}
}

func (c *sendCounter) ProcessPipelineHook(next goredis.ProcessPipelineHook) goredis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []goredis.Cmder) error {
		c.Add(1)
		return next(ctx, cmds)
	}
}
