package messages

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/storetest"
	"github.com/lethe/lethe/retention"
	"github.com/lethe/lethe/subject"
)

func with(d archive.Draft, change func(*archive.Draft)) archive.Draft {
	change(&d)
	return d
}

func otherBody(d *archive.Draft) { d.Body = []byte("something else") }

func requireReused(t *testing.T, err error, seq uint64) {
	t.Helper()
	var reused *archive.ClientIDError
	require.ErrorAs(t, err, &reused)
	require.ErrorIs(t, err, lethe.ErrClientIDReused)
	require.Equal(t, seq, reused.Seq)
	require.False(t, lethe.Retryable(err))
}

func TestMessageComesBackAsSent(t *testing.T) {
	storetest.Each(t, func(t *testing.T, site *storetest.Site) {
		store, long := site.Open(), strings.Repeat("é", 128)
		for i, sentAt := range []time.Time{time.Unix(0, 0), time.Unix(-5e9, 1000), time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC)} {
			d := archive.Draft{
				Tenant: long, Conversation: "a/\x00b", Sender: long, ClientID: fmt.Sprint(i), Body: []byte{0, 0xff},
				ContentType: long, EndToEnd: true, SentAt: sentAt, Class: retention.Ephemeral24h,
			}
			sent := send(t, store, d)
			require.Equal(t, archive.Message{
				Seq: uint64(i + 1), ID: sent.ID, Sender: long, ClientID: d.ClientID, Body: d.Body, ContentType: long, EndToEnd: true,
				SentAt: sentAt.UTC(), CommittedAt: site.Clock.Now(), ExpiresAt: site.Clock.Now().Add(retention.Day), Class: d.Class,
			}, sent)
			page := history(t, store, archive.Query{Tenant: long, Conversation: d.Conversation, Limit: 1})
			require.Equal(t, []archive.Message{sent}, page.Messages)
		}
	})
}

func TestClientIDReturnsTheFirstResultForTwoHours(t *testing.T) {
	storetest.Each(t, func(t *testing.T, site *storetest.Site) {
		store, d := site.Open(), draft(general, "c-1")
		site.Clock.Advance(77 * time.Minute)
		first := send(t, store, d)
		require.False(t, first.Duplicate)
		first.Duplicate = true
		remembered := func() {
			t.Helper()
			require.Equal(t, first, send(t, store, d))
			_, err := store.Messages.Append(t.Context(), with(d, otherBody))
			requireReused(t, err, 1)
			_, err = store.Messages.Append(t.Context(), with(d, func(d *archive.Draft) { d.ContentType = "text/html" }))
			requireReused(t, err, 1)
		}
		remembered()
		require.False(t, send(t, store, with(d, func(d *archive.Draft) { d.Sender = "bob" })).Duplicate)
		require.False(t, send(t, store, draft("other", "c-1")).Duplicate)

		require.NoError(t, store.Keys.Rotate(t.Context(), subject.Conversation(tenant, general)))
		require.NoError(t, store.MasterKeys.Rotate(t.Context(), tenant, by))
		require.NoError(t, store.Close())
		store = site.Open()
		remembered()
		site.Advance(store, 2*time.Hour-time.Microsecond)
		remembered()

		site.Clock.Advance(time.Microsecond)
		again := send(t, store, d)
		require.False(t, again.Duplicate)
		require.Equal(t, uint64(3), again.Seq)
		require.Equal(t, uint64(3), send(t, store, d).Seq)
	})
}

func TestDuplicateOfAnExpiredMessageShowsNothingOfIt(t *testing.T) {
	site := storetest.Embedded(t)
	site.Config.DefaultRetention = time.Minute
	store := site.Open()
	send(t, store, draft(general, "c-1"))
	site.Clock.Advance(time.Minute)
	require.Equal(t, archive.Message{Seq: 1, Duplicate: true}, send(t, store, draft(general, "c-1")))
}

func TestRetryFindsOutWhatHappened(t *testing.T) {
	storetest.Each(t, func(t *testing.T, site *storetest.Site) {
		store, log := openFlaky(site)
		send(t, store, draft(general, "first"))
		for i, f := range []fault{refused, requestLost, replyLost} {
			d := draft(general, fmt.Sprint(f))
			log.fail(func(backend.Append) fault { return f })
			_, err := store.Messages.Append(t.Context(), d)
			require.ErrorIs(t, err, map[bool]error{true: lethe.ErrUnavailable, false: lethe.ErrOutcomeUnknown}[f == refused])
			log.fail(func(backend.Append) fault { return delivered })
			retried := send(t, store, d)
			require.Equal(t, uint64(i+2), retried.Seq)
			require.Equal(t, f == replyLost, retried.Duplicate)
		}
	})
}

func TestBatchWithRepeatsAndAnErasedConversation(t *testing.T) {
	storetest.Each(t, func(t *testing.T, site *storetest.Site) {
		store := site.Open()
		send(t, store, draft(general, "old"))
		send(t, store, draft("gone", "old"))
		_, err := store.Deleter.Erase(t.Context(), subject.Conversation(tenant, "gone"), by)
		require.NoError(t, err)

		results, err := store.Messages.AppendBatch(t.Context(), []archive.Draft{
			draft(general, "a"), draft(general, "a"), draft("gone", "a"), with(draft(general, "a"), otherBody),
			draft(general, "old"), draft(general, "b"), draft("other", "a"),
		})
		var failed *archive.DraftError
		require.ErrorAs(t, err, &failed)
		require.Equal(t, 2, failed.Index)
		require.ErrorIs(t, err, lethe.ErrErased)
		requireReused(t, results[3].Err, 2)
		for i, want := range map[int]answer{0: {seq: 2}, 1: {seq: 2, duplicate: true}, 4: {seq: 1, duplicate: true}, 5: {seq: 3}, 6: {seq: 1}} {
			require.NoError(t, results[i].Err)
			require.Equal(t, want, answer{seq: results[i].Message.Seq, duplicate: results[i].Message.Duplicate}, "draft %d", i)
		}
		require.Equal(t, []string{"old", "a", "b"}, storetest.Bodies(t, store, general))
	})
}

func TestRepeatingAFailedBatchKeepsItsOrder(t *testing.T) {
	storetest.Each(t, func(t *testing.T, site *storetest.Site) {
		store, log := openFlaky(site)
		for _, f := range []fault{refused, requestLost, replyLost} {
			unlucky, lucky := fmt.Sprint("unlucky", f), fmt.Sprint("lucky", f)
			want := []string{"first"}
			send(t, store, draft(lucky, "first"))
			send(t, store, draft(unlucky, "first"))
			target := *log.last.Load()
			var drafts []archive.Draft
			for i := range 1200 { // several round trips
				want = append(want, fmt.Sprint(i))
				drafts = append(drafts, draft(unlucky, fmt.Sprint(i)), draft(lucky, fmt.Sprint(i)))
			}
			var trips atomic.Int64
			log.fail(func(a backend.Append) fault {
				if a.Log == target && a.After > 1 && trips.Add(1) == 1 {
					return f
				}
				return delivered
			})
			results, err := store.Messages.AppendBatch(t.Context(), drafts)
			require.True(t, lethe.Retryable(err), "%v", err)
			require.Equal(t, want, storetest.Bodies(t, store, lucky))
			stored := storetest.Bodies(t, store, unlucky)
			require.Less(t, len(stored), len(want))
			require.Equal(t, want[:len(stored)], stored)
			for i := range 1200 {
				if err := results[2*i].Err; i+1 >= len(stored) {
					require.True(t, lethe.Retryable(err), "draft %d: %v", 2*i, err)
				} else if err != nil {
					require.ErrorIs(t, err, lethe.ErrOutcomeUnknown)
				}
			}

			_, err = store.Messages.AppendBatch(t.Context(), drafts)
			require.NoError(t, err)
			require.Equal(t, want, storetest.Bodies(t, store, unlucky))
			require.Equal(t, want, storetest.Bodies(t, store, lucky))
		}
	})
}

func TestCallersMayReuseTheirBuffers(t *testing.T) {
	store, buffer := storetest.Embedded(t).Open(), []byte("one")
	d := archive.Draft{Tenant: tenant, Conversation: general, Sender: "alice", Body: buffer}
	first := send(t, store, d)
	copy(buffer, "two")
	results, err := store.Messages.AppendBatch(t.Context(), []archive.Draft{d, d})
	require.NoError(t, err)
	clear(buffer)
	require.Equal(t, "one", string(first.Body))
	clear(first.Body)
	clear(results[0].Message.Body)
	require.Equal(t, "two", string(results[1].Message.Body))

	page := history(t, store, latest(general))
	for _, m := range page.Messages[:2] {
		clear(m.Body[:cap(m.Body)])
	}
	require.Equal(t, "two", string(page.Messages[2].Body))
	require.Equal(t, []string{"one", "two", "two"}, storetest.Bodies(t, store, general))
}
