package scylla_test

import (
	"crypto/rand"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lethe/lethe/backend"
)

// spread shares b.N rows among workers, so that ns/op is the time for one row.
func spread(b *testing.B, workers, rowsPerCall int, write func(first int64) error) {
	var next atomic.Int64
	var group sync.WaitGroup
	b.ResetTimer()
	for range workers {
		group.Go(func() {
			for {
				first := next.Add(int64(rowsPerCall)) - int64(rowsPerCall)
				if first >= int64(b.N) || !assert.NoError(b, write(first)) {
					return
				}
			}
		})
	}
	group.Wait()
	b.StopTimer()
}

func BenchmarkArchive(b *testing.B) {
	s := newStore(b)
	record := make([]byte, 350)
	_, _ = rand.Read(record)
	for name, size := range map[string]int{"Write32": 32, "Write1024": backend.BucketSeqs} {
		rows := make([]backend.ColdRow, size)
		for i := range rows {
			rows[i] = backend.ColdRow{Seq: uint64(i), Data: record, TTL: time.Hour}
		}
		b.Run(name, func(b *testing.B) {
			spread(b, 16, size, func(int64) error { return s.Write(b.Context(), newLog(), rows) })
		})
	}
	b.Run("InsertEach", func(b *testing.B) {
		log := newLog()
		insert := "INSERT INTO " + s.config.Keyspace + ".records (tenant, conversation, bucket, seq, id, record) VALUES (?, ?, ?, ?, ?, ?) USING TTL 3600"
		spread(b, 64, 1, func(seq int64) error {
			return s.session.Query(insert, log.Tenant[:], log.Conversation[:], seq%1000, seq, log.Tenant[:], record).Exec()
		})
	})
}
