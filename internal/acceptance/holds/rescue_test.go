package holds

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/audit"
	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/storetest"
	"github.com/lethe/lethe/retention"
	"github.com/lethe/lethe/subject"
)

var firstBucket = backend.SeqRange{First: 1, Last: backend.BucketSeqs - 1}

func (w *world) eachLog(visit func(backend.LogID)) {
	for log := range w.logs.Range {
		visit(log.(backend.LogID))
	}
}

func (w *world) coldRows() (count int) {
	w.eachLog(func(log backend.LogID) {
		rows, err := w.be.Cold.Fetch(w.ctx, log, firstBucket)
		assert.NoError(w.t, err)
		count += len(rows)
	})
	return count
}

// hotRecords counts the hot entries that are too long to be gaps.
func (w *world) hotRecords() (count int) {
	w.eachLog(func(log backend.LogID) {
		slices, err := w.be.Hot.Read(w.ctx, backend.Read{Log: log, Range: firstBucket, Limit: backend.BucketSeqs})
		require.NoError(w.t, err)
		for _, entry := range slices[0].Entries {
			if len(entry.Data) > 64 {
				count++
			}
		}
	})
	return count
}

func (w *world) awaitColdRows(count int) {
	w.t.Helper()
	require.Eventually(w.t, func() bool { return w.coldRows() == count }, 2*time.Minute, 100*time.Millisecond)
}

// keysDestroyed sums the time buckets, or the held shares of them, that the log says are gone.
func (w *world) keysDestroyed(ref string) (count int64) {
	for _, e := range w.entries(audit.Query{Action: audit.KeyDestroyed, Ref: ref}) {
		if e.Result == audit.Done {
			count += e.Counts["buckets"]
		}
	}
	return count
}

func TestHoldRescuesExistingMessages(t *testing.T) {
	t.Parallel()
	for _, held := range []subject.Subject{user("alice"), conversation("general"), acme} {
		t.Run(held.Kind().String(), func(t *testing.T) {
			each(t, func(t *testing.T, w *world) {
				w.send("general", "alice", "default", retention.Default)
				w.advance(29 * day)
				w.send("general", "alice", "ephemeral", retention.Ephemeral24h)
				w.advance(day - time.Second)
				hold := w.place(held)
				w.advance(0)
				require.True(t, w.hold(hold).Rescue.Done)
				w.send("general", "alice", "later", retention.Ephemeral24h)

				for _, d := range []time.Duration{time.Hour, 2 * day, 100 * day} {
					w.advance(d)
					require.Equal(t, []string{"default", "ephemeral", "later"}, w.held("general"))
				}
				require.Empty(t, w.live("general"))
				require.Equal(t, archive.Report{Conversations: 1, Held: 3}, w.patrol())

				w.release(hold)
				w.advance(0)
				require.Empty(t, w.held("general"))
				require.Zero(t, w.hotRecords())
				require.EqualValues(t, 2, w.keysDestroyed("held time buckets"))
				if w.tiered() {
					w.awaitColdRows(0)
				}
				w.place(held)
				require.Empty(t, w.held("general"), "a later hold finds nothing")
			})
		})
	}
	t.Run("real TTLs and an archiver retry", testRescueFromRealTTLs)
}

// The clock stands one second before the expiry, so the archiver gives rows a TTL
// of seconds, which the server counts down in real time.
func testRescueFromRealTTLs(t *testing.T) {
	t.Parallel()
	site := storetest.Tiered(t)
	site.Config.Messages.Grace, site.Config.DefaultRetention = 8*time.Second, day
	w := open(t, site)
	for _, name := range []string{"held", "free"} {
		w.send(name, "alice", "default", retention.Default)
		w.send(name, "alice", "ephemeral", retention.Ephemeral24h)
	}
	site.Clock.Advance(day - time.Second)

	// One archiver stalls with its rows in hand, and writes them after the rescue.
	var stalled sync.WaitGroup
	stalled.Add(2)
	resume, finished := make(chan struct{}), make(chan error, 1)
	var first sync.Map
	w.intercept(func(c call) error {
		if c.op != "write" {
			return nil
		}
		if _, again := first.LoadOrStore(c.rows[0].ID, true); !again {
			assert.Equal(t, 9*time.Second, c.rows[0].TTL)
			stalled.Done()
			<-resume
		}
		return nil
	})
	go func() { finished <- w.Maintain(w.ctx) }()
	stalled.Wait()

	// The other takes over when the claim has run out.
	other := w.peer()
	other.advance(0)
	hold := other.place(conversation("held"))
	other.advance(0)
	require.True(t, other.hold(hold).Rescue.Done)
	close(resume)
	require.NoError(t, <-finished)

	w.advance(8 * day)
	require.Zero(t, w.hotRecords())
	w.awaitColdRows(2)
	time.Sleep(time.Second) // TTLs count in whole seconds
	require.Equal(t, []string{"default", "ephemeral"}, w.held("held"))

	w.release(hold)
	w.advance(0)
	w.awaitColdRows(0)
	require.EqualValues(t, 1, w.keysDestroyed("held time buckets"))
}

func TestOnlyHeldConversationsKeepTheirTimeBuckets(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		for _, name := range []string{"held", "free"} {
			w.send(name, "alice", name, retention.Ephemeral24h)
		}
		hold := w.place(conversation("held"))
		w.advance(day + time.Hour)
		require.Positive(t, w.keysDestroyed("time buckets"))
		require.Zero(t, w.patrol().KeyDestroyLag)

		// With two tiers the grace still keeps the record, but not its key.
		w.place(conversation("free"))
		w = w.restart()
		require.Empty(t, w.held("free"))
		require.Equal(t, []string{"held"}, w.held("held"))

		w.release(hold)
		w.advance(0)
		w.place(conversation("held"))
		require.Empty(t, w.held("held"))
	})
}

func TestRescueGoesInOrderResumesAndRaisesAnAlarm(t *testing.T) {
	t.Parallel()
	w := open(t, storetest.Tiered(t))
	const conversations = 4
	var urgent [][16]byte
	for i := range conversations {
		urgent = append(urgent, w.send(fmt.Sprint(i), "alice", "soon", retention.Ephemeral24h).ID)
		w.send(fmt.Sprint(i), "alice", "late", retention.Default)
	}
	w.advance(day - time.Minute)
	id := w.place(acme)

	w.failWhere(func(c call) bool {
		return slices.ContainsFunc(c.rows, func(row backend.ColdRow) bool { return !slices.Contains(urgent, row.ID) })
	})
	require.ErrorIs(t, w.Maintain(w.ctx), errDown)
	hold := w.hold(id)
	require.EqualValues(t, conversations, hold.Rescue.Messages, "those nearest to expiry come first")
	require.False(t, hold.Rescue.Done || hold.Alarm)

	w.site.Clock.Advance(7 * time.Hour)
	require.ErrorIs(t, w.Maintain(w.ctx), errDown)
	require.True(t, w.hold(id).Alarm)
	require.Equal(t, []retention.HoldID{id}, w.patrol().LateRescues)

	w = w.restart()
	w.advance(0)
	hold = w.hold(id)
	require.True(t, hold.Rescue.Done)
	require.False(t, hold.Alarm)
	require.EqualValues(t, conversations, hold.Rescue.Conversations)
	w.advance(100 * day)
	require.Equal(t, archive.Report{Conversations: conversations, Held: 2 * conversations}, w.patrol())
}

func TestRescueOutlastsAWipeOfTheHotTier(t *testing.T) {
	t.Parallel()
	w := open(t, storetest.Tiered(t))
	client := goredis.NewClient(&goredis.Options{Addr: w.site.Redis.Addr})
	t.Cleanup(func() { require.NoError(t, client.Close()) })
	for wipeAt := range int64(5) {
		name := fmt.Sprint(wipeAt)
		storetest.Fill(t, w.Store, name, 3, nil)
		w.advance(8 * day)
		hold := w.place(conversation(name))
		var calls atomic.Int64
		w.intercept(func(c call) error {
			if (c.op == "read" || c.op == "edit") && calls.Add(1) == wipeAt+2 {
				return client.FlushAll(w.ctx).Err()
			}
			return nil
		})
		w.advance(0)
		w.heal()
		require.Greater(t, calls.Load(), wipeAt+2)
		require.True(t, w.hold(hold).Rescue.Done)
		w.advance(100 * day)
		require.Len(t, w.held(name), 3)
	}
}

func TestDamageInOneConversationStopsNoOthersRescue(t *testing.T) {
	t.Parallel()
	w := open(t, storetest.Tiered(t))
	damaged := w.send("damaged", "alice", "soon", retention.Ephemeral24h)
	w.send("whole", "alice", "late", retention.Default)
	w.advance(day - time.Minute)
	hold := w.place(acme)
	w.intercept(func(c call) error {
		if c.op == "write" && c.rows[0].ID == damaged.ID {
			return &archive.RecordError{Seq: 1, Err: archive.ErrSeqConflict}
		}
		return nil
	})
	require.ErrorIs(t, w.Maintain(w.ctx), archive.ErrLost)
	require.False(t, w.hold(hold).Rescue.Done)
	require.EqualValues(t, 1, w.hold(hold).Rescue.Messages)

	w.heal()
	w.advance(0)
	require.True(t, w.hold(hold).Rescue.Done)
	w.advance(100 * day)
	require.EqualValues(t, 2, w.patrol().Held)
}
