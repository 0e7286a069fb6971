package faults

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/internal/storetest"
	"github.com/lethe/lethe/internal/testserver"
	"github.com/lethe/lethe/node"
)

const (
	nodeCount      = 4
	writersPerNode = 2
	// roomCount makes it all but certain that every master has a room.
	roomCount = 24
)

func roomName(i int) string { return fmt.Sprint("room ", i%roomCount) }

// claim is what a writer was told about one body.
type claim struct {
	room string
	// seq is 0 unless the message was acknowledged.
	seq     uint64
	unknown bool
}

// traffic keeps writers busy, and remembers what each was told.
type traffic struct {
	t               *testing.T
	acked           [nodeCount]atomic.Int64
	failures, fulls atomic.Int64
	mu              sync.Mutex
	claims          map[string]claim
}

// send repeats a draft that has a client id until stop, and tries any other once.
func (tr *traffic) send(stop context.Context, store *lethe.Store, d archive.Draft) bool {
	c := claim{room: d.Conversation}
	for {
		m, err := store.Messages.Append(tr.t.Context(), d)
		if err == nil {
			c.seq = m.Seq
			break
		}
		assert.True(tr.t, lethe.Retryable(err), "%v", err)
		c.unknown = c.unknown || errors.Is(err, lethe.ErrOutcomeUnknown)
		if tr.failures.Add(1); errors.Is(err, lethe.ErrFull) {
			tr.fulls.Add(1)
		}
		if node.Sleep(stop, 10*time.Millisecond) != nil || d.ClientID == "" {
			break
		}
	}
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.claims[string(d.Body)] = c
	return c.seq != 0
}

func (tr *traffic) start(stores []*lethe.Store) (finish func()) {
	stop, cancel := context.WithCancel(tr.t.Context())
	var writers sync.WaitGroup
	for w := range nodeCount * writersPerNode {
		writers.Go(func() {
			for i := 0; node.Sleep(stop, 2*time.Millisecond) == nil; i++ {
				d := draft(roomName(i), fmt.Sprintf("writer %d message %d", w, i))
				if w < nodeCount {
					d.ClientID = string(d.Body)
				}
				if tr.send(stop, stores[w%nodeCount], d) {
					tr.acked[w%nodeCount].Add(1)
				}
			}
		})
	}
	return func() { cancel(); writers.Wait() }
}

// flows waits until every node has had more messages acknowledged.
func (tr *traffic) flows(when string) {
	var goals [nodeCount]int64
	for i := range goals {
		goals[i] = tr.acked[i].Load() + writersPerNode*roomCount
	}
	for i, goal := range goals {
		await(tr.t, "appends "+when, func() bool { return tr.acked[i].Load() >= goal })
	}
}

func (tr *traffic) rises(what string, counter *atomic.Int64) {
	goal := counter.Load() + 2*nodeCount*writersPerNode
	await(tr.t, what, func() bool { return counter.Load() >= goal })
}

// verify compares the stored history with what the writers were told.
func (tr *traffic) verify(store *lethe.Store) {
	t, stored := tr.t, map[string]bool{}
	for r := range roomCount {
		for i, m := range storetest.Read(t, store, roomName(r), archive.Newer, archive.MaxPage) {
			body := string(m.Body)
			c := tr.claims[body]
			require.EqualValues(t, i+1, m.Seq, "a gap in %s", roomName(r))
			require.False(t, stored[body], "%q is there twice", body)
			require.Equal(t, roomName(r), c.room)
			require.True(t, c.seq == m.Seq || c.seq == 0 && c.unknown, "%q is at %d, and its writer was told %+v", body, m.Seq, c)
			stored[body] = true
		}
	}
	for body, c := range tr.claims {
		require.True(t, c.seq == 0 || stored[body], "%q was acknowledged and is gone", body)
	}
}

func TestWritersSurviveFaults(t *testing.T) {
	cluster, ctx := testserver.NewRedisCluster(t, testserver.RedisConfig{}), t.Context()
	hot := proxies{}
	var admins []*goredis.Client
	for _, addr := range cluster.Addrs() {
		hot[addr], admins = testserver.NewProxy(t, addr), append(admins, connect(t, addr))
	}
	site, cold := siteOn(t, func() goredis.UniversalClient {
		return goredis.NewClusterClient(&goredis.ClusterOptions{
			Addrs: cluster.Addrs(), Dialer: hot.dial, ReadTimeout: patience, DialerRetries: 1, MaxRedirects: 1,
		})
	})
	live(site)
	site.Config.Lease, site.Config.Messages.HotWindow = time.Second, time.Second
	stores := make([]*lethe.Store, nodeCount)
	tr := &traffic{t: t, claims: map[string]claim{}}
	for n := range stores {
		stores[n] = site.Open()
		for r := range roomCount {
			require.True(t, tr.send(ctx, stores[n], draft(roomName(r), fmt.Sprintf("node %d opens %d", n, r))))
		}
	}
	finish := tr.start(stores)
	defer finish()
	tr.flows("at first")

	cold.Down()
	tr.flows("while Cassandra is down")
	require.NoError(t, cold.Up())

	for _, proxy := range hot {
		proxy.DropReplies(0.15, 1)
	}
	tr.flows("while replies are lost")
	for _, proxy := range hot {
		await(t, "lost replies", func() bool { return proxy.Dropped() >= 20 })
	}
	for _, proxy := range hot {
		proxy.DropReplies(0, 0)
	}

	for _, admin := range admins {
		require.NoError(t, admin.ScriptFlush(ctx).Err())
	}
	tr.flows("after SCRIPT FLUSH")

	limitMemory := func(bytes string) {
		for _, admin := range admins {
			require.NoError(t, admin.ConfigSet(ctx, "maxmemory", bytes).Err())
		}
	}
	limitMemory("1")
	tr.rises("refusals from a full Redis", &tr.fulls)
	limitMemory("0")
	tr.flows("after Redis was full")

	// The first master has the leases. The second comes back while Cassandra is away.
	for i, server := range cluster.Nodes[:2] {
		require.NoError(t, server.Kill())
		tr.rises("failures from a dead Redis", &tr.failures)
		if i == 1 {
			cold.Down()
		}
		require.NoError(t, server.Restart())
		require.NoError(t, cluster.AwaitHealthy())
		require.NoError(t, cold.Up())
		tr.flows("after a restart")
	}

	finish()
	insist(t, func() error { return stores[0].Maintain(ctx) })
	tr.verify(stores[1])
	t.Logf("%d messages, %d failed tries", len(tr.claims), tr.failures.Load())

	// All is archived, so the cold tier alone must give the same answer.
	for _, store := range stores {
		require.NoError(t, store.Close())
	}
	for _, admin := range admins {
		require.NoError(t, admin.FlushAll(ctx).Err())
	}
	tr.verify(site.Open())
}

func TestFourNodesShareOneConversation(t *testing.T) {
	const each = 100
	site := storetest.Tiered(t)
	live(site)
	// Every node keeps writing until the slowest has its share, so none gets it
	// merely because the others have finished.
	var sent [nodeCount][]uint64
	var unfinished atomic.Int64
	unfinished.Store(nodeCount)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	stores := make([]*lethe.Store, nodeCount)
	for n := range stores {
		stores[n] = site.Open()
	}
	var writers sync.WaitGroup
	for n, store := range stores {
		writers.Go(func() {
			for unfinished.Load() > 0 {
				m, err := store.Messages.Append(ctx, draft(room, fmt.Sprint(n, " ", len(sent[n]))))
				if !assert.NoError(t, err) {
					cancel()
					return
				}
				if sent[n] = append(sent[n], m.Seq); len(sent[n]) == each {
					unfinished.Add(-1)
				}
			}
		})
	}
	writers.Wait()

	bodies, total := storetest.Bodies(t, stores[0], room), 0
	for n, seqs := range sent {
		t.Logf("node %d sent %d", n, len(seqs))
		require.IsIncreasing(t, seqs)
		for i, seq := range seqs {
			require.Equal(t, fmt.Sprint(n, " ", i), bodies[seq-1])
		}
		total += len(seqs)
	}
	require.Len(t, bodies, total)
}
