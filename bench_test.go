package lethe_test

import (
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/internal/storetest"
)

// These are for profiling. internal/bench has the comparisons with peers.

const benchConversations = 1000

func benchStore(b *testing.B, messagesEach int) (*lethe.Store, []string) {
	site := storetest.Embedded(b)
	site.Config = lethe.Config{}
	store, names := site.Open(), make([]string, benchConversations)
	drafts := make([]archive.Draft, len(names))
	for i := range names {
		names[i] = "conversation-" + strconv.Itoa(i)
		drafts[i] = archive.Draft{Tenant: "acme", Conversation: names[i], Sender: "alice", Body: make([]byte, 256)}
	}
	for range messagesEach {
		_, err := store.Messages.AppendBatch(b.Context(), drafts)
		require.NoError(b, err)
	}
	b.ReportAllocs()
	b.ResetTimer()
	return store, names
}

func BenchmarkAppend(b *testing.B) {
	store, names := benchStore(b, 1)
	var sent atomic.Int64
	b.SetParallelism(32)
	b.RunParallel(func(pb *testing.PB) {
		draft := archive.Draft{Tenant: "acme", Sender: "alice", Body: make([]byte, 256)}
		for pb.Next() {
			draft.Conversation, draft.ClientID = names[rand.IntN(len(names))], strconv.FormatInt(sent.Add(1), 10)
			if _, err := store.Messages.Append(b.Context(), draft); err != nil {
				b.Error(err)
			}
		}
	})
}

func BenchmarkHistory(b *testing.B) {
	store, names := benchStore(b, 500)
	for b.Loop() {
		query := archive.Query{Tenant: "acme", Conversation: names[rand.IntN(len(names))], From: 51 + rand.Uint64N(450)}
		if page, err := store.Messages.History(b.Context(), query); err != nil || len(page.Messages) != 50 {
			b.Fatal(len(page.Messages), err)
		}
	}
}
