package faults

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/internal/storetest"
	"github.com/lethe/lethe/internal/testserver"
)

// BenchmarkSizing reports the bytes that the deployment guide quotes. Run it with
// -benchtime=1x.
func BenchmarkSizing(b *testing.B) {
	b.Run("message", func(b *testing.B) { measureSize(b, 10, 2000) })
	b.Run("conversation", func(b *testing.B) { measureSize(b, 1000, 1) })
}

// measureSize reports bytes for each message, its conversation's share included.
func measureSize(b *testing.B, conversations, messages int) {
	site, ctx := storetest.Tiered(b), b.Context()
	store, admin, cql := site.Open(), connect(b, site.Redis.Addr), testserver.SharedCQL(b)
	hot := func() float64 {
		require.NoError(b, admin.ClientKillByFilter(ctx, "TYPE", "normal").Err()) // frees their buffers
		used, err := strconv.ParseFloat(admin.InfoMap(ctx, "memory").Item("Memory", "used_memory"), 64)
		require.NoError(b, err)
		return used
	}
	cold := func(keyspace string) float64 {
		require.NoError(b, cql.Flush(keyspace))
		size, err := cql.DiskBytes(keyspace)
		require.NoError(b, err)
		return float64(size)
	}
	fill := func(drafts []archive.Draft) {
		for batch := range slices.Chunk(drafts, 500) {
			_, err := store.Messages.AppendBatch(ctx, batch)
			require.NoError(b, err)
		}
		insist(b, func() error { return store.Maintain(ctx) })
	}
	fill([]archive.Draft{draft(room, "loads the scripts")})
	before := hot()

	drafts := make([]archive.Draft, conversations*messages)
	for i := range drafts {
		drafts[i] = draft(fmt.Sprint("conversation ", i%conversations), string(make([]byte, 200)))
		drafts[i].ClientID = rand.Text()
	}
	fill(drafts)
	count := float64(len(drafts))
	b.ReportMetric((hot()-before)/count, "fresh-redis-B")
	dedup, err := admin.Keys(ctx, "lethe:{10}d*").Result()
	require.NoError(b, err)
	require.NoError(b, admin.Del(ctx, dedup...).Err())
	b.ReportMetric((hot()-before)/count, "redis-B")
	b.ReportMetric(cold(site.Keyspaces.Keyspace)/count, "cql-B")
	b.ReportMetric(cold(site.Keyspaces.KeysKeyspace)/count, "cql-keys-B")
	b.ReportMetric(0, "ns/op")
}
