package redis

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
)

// measureServer returns a function that reports the time spent in scripts since.
func measureServer(b *testing.B, client *goredis.Client, unit string) func(units int) {
	require.NoError(b, client.ConfigResetStat(b.Context()).Err())
	return func(units int) {
		var calls, micros float64
		stats := client.InfoMap(b.Context(), "commandstats").Item("Commandstats", "cmdstat_evalsha")
		_, err := fmt.Sscanf(stats, "calls=%f,usec=%f", &calls, &micros)
		require.NoError(b, err)
		b.ReportMetric(micros/float64(units), "server-µs/"+unit)
	}
}

func BenchmarkAppend(b *testing.B) {
	for _, size := range []int{1, 64} {
		b.Run(fmt.Sprintf("logs=%d", size), func(b *testing.B) {
			client := connect(b, newServer(b).Addr)
			tier := open(b, client)
			logs, head := commitToNewLogs(b, tier, size), uint64(1)
			report := measureServer(b, client, "message")
			for b.Loop() {
				commit(b, tier, appendToEach(logs, head)...)
				head++
			}
			report(b.N * size)
		})
	}
}

func BenchmarkReadPage(b *testing.B) {
	client := connect(b, newServer(b).Addr)
	tier := open(b, client)
	log := newLog(b, tier)
	commit(b, tier, newAppend(log, 0, 500))
	report := measureServer(b, client, "page")
	for b.Loop() {
		_, err := tier.Read(b.Context(), backend.Read{Log: log, Range: allSeqs, Reverse: true, Limit: 50})
		require.NoError(b, err)
	}
	report(b.N)
}

func BenchmarkFourWritersOnOneLog(b *testing.B) {
	tier := open(b, connect(b, newServer(b).Addr))
	log := newLog(b, tier)
	var total atomic.Int64
	var writers sync.WaitGroup
	shares, waits := make([]int, 4), make([][]time.Duration, 4)
	b.ResetTimer()
	for writer := range shares {
		writers.Go(func() {
			for head := uint64(0); total.Add(1) <= int64(b.N); shares[writer]++ {
				a, start := newAppend(log, head, 16), time.Now()
				a.Writer = uint64(writer)
				result := appendOne(b, tier, a)
				for ; result.Outcome == backend.Moved; result = appendOne(b, tier, a) {
					a.After = result.After
				}
				if result.Outcome != backend.Committed {
					b.Error(result)
					return
				}
				head, waits[writer] = a.After+16, append(waits[writer], time.Since(start))
			}
		})
	}
	writers.Wait()
	all := slices.Sorted(slices.Values(slices.Concat(waits...)))
	require.NotEmpty(b, all)
	b.ReportMetric(float64(slices.Min(shares))/float64(slices.Max(shares)), "least/most")
	b.ReportMetric(all[len(all)*99/100].Seconds()*1000, "p99-ms")
}
