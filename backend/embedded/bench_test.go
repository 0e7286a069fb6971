package embedded_test

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
)

// fill appends messages in turn to a run of logs, perCall at a time.
func fill(tb testing.TB, hot backend.HotLog, firstLog, logs, messages, perCall int) {
	body := make([]byte, 350)
	appends := make([]backend.Append, perCall)
	records := make([]backend.Record, perCall)
	marks := make([]backend.Mark, perCall)
	for sent := 0; sent < messages; {
		now := backend.TimeOf(time.Now())
		n := min(perCall, messages-sent)
		for i := range n {
			log := logNumber(firstLog + sent%logs)
			records[i].Data = body
			binary.BigEndian.PutUint64(records[i].Dedup[:], rand.Uint64())
			marks[i] = backend.Mark{Log: log, Due: 1 << 52}
			appends[i] = backend.Append{Log: log, After: uint64(sent / logs), Time: now, Records: records[i : i+1], Marks: marks[i : i+1]}
			sent++
		}
		for _, result := range hot.Append(tb.Context(), appends[:n]) {
			if result.Outcome != backend.Committed {
				tb.Errorf("outcome %d: %v", result.Outcome, result.Err)
				return
			}
		}
	}
}

func BenchmarkOpenEmpty(b *testing.B) {
	for b.Loop() {
		require.NoError(b, openOnDisk(b).Close())
	}
}

func BenchmarkAppendOne(b *testing.B) {
	store := openOnDisk(b)
	b.ResetTimer()
	fill(b, store.Hot, 0, 1000, b.N, 1)
}

func BenchmarkAppend64(b *testing.B) {
	store := openOnDisk(b)
	b.ResetTimer()
	var callers sync.WaitGroup
	for caller := range 2 {
		callers.Go(func() { fill(b, store.Hot, caller*500, 500, b.N/2, 64) })
	}
	callers.Wait()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "messages/s")
}

func BenchmarkReadPage(b *testing.B) {
	store := openOnDisk(b)
	fill(b, store.Hot, 0, 1000, 500_000, 500)
	for b.Loop() {
		page, err := store.Hot.Read(b.Context(), backend.Read{
			Log: logNumber(rand.IntN(1000)), Range: backend.SeqRange{First: 1, Last: backend.MaxSeq}, Reverse: true, Limit: 50,
		})
		if err != nil || len(page[0].Entries) != 50 {
			b.Fatal("no full page:", err)
		}
	}
}

func BenchmarkSwap64(b *testing.B) {
	store := openOnDisk(b)
	b.ResetTimer()
	var callers sync.WaitGroup
	for caller := range 64 {
		callers.Go(func() {
			for i := caller; i < b.N; i += 64 {
				change := backend.Change{Name: fmt.Sprint(rand.Uint64()), New: make([]byte, 150)}
				if err := store.Keys.Swap(b.Context(), fmt.Sprint(rand.IntN(64)), change); err != nil {
					b.Error(err)
				}
			}
		})
	}
	callers.Wait()
}

func BenchmarkGetAbsent(b *testing.B) {
	store := openOnDisk(b)
	rows := make([]backend.Row, 500)
	for range 1000 {
		for i := range rows {
			rows[i] = backend.Row{Key: backend.Key{Partition: "p", Name: fmt.Sprint(rand.Uint64())}, Value: make([]byte, 150)}
		}
		require.NoError(b, store.Keys.Put(b.Context(), rows...))
	}
	for b.Loop() {
		if _, err := store.Keys.Get(b.Context(), backend.Key{Partition: "p", Name: fmt.Sprint(rand.Uint64())}); err != nil {
			b.Fatal(err)
		}
	}
}
