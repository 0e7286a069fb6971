package messages

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/internal/storetest"
	"github.com/lethe/lethe/retention"
)

// modelPage returns the seqs that a query should show, and what lies beyond them.
func modelPage(live []uint64, q archive.Query) (seqs []uint64, more, moreOlder bool) {
	at, found := slices.BinarySearch(live, q.From)
	if q.From == 0 && q.Direction != archive.Newer {
		at = len(live)
	}
	switch q.Direction {
	case archive.Older:
		first := max(0, at-q.Limit)
		return live[first:at], first > 0, false
	case archive.Newer:
		if found {
			at++
		}
		end := min(len(live), at+q.Limit)
		return live[at:end], end < len(live), false
	}
	end := min(len(live), max(0, at-q.Limit/2)+q.Limit)
	first := max(0, end-q.Limit)
	return live[first:end], end < len(live), first > 0
}

func requirePages(t *testing.T, store *lethe.Store, conversation string, live []uint64, head uint64) {
	t.Helper()
	froms := []uint64{math.MaxUint64}
	for from := range head + 3 {
		froms = append(froms, from)
	}
	for _, direction := range []archive.Direction{archive.Older, archive.Newer, archive.Around} {
		for _, limit := range []int{1, 2, 3, 4, 50} {
			for _, from := range froms {
				q := archive.Query{Tenant: tenant, Conversation: conversation, Direction: direction, From: from, Limit: limit}
				page, err := store.Messages.History(t.Context(), q)
				if direction == archive.Newer && from > head {
					require.ErrorIs(t, err, lethe.ErrCursorLost, "%+v", q)
					continue
				}
				require.NoError(t, err, "%+v", q)
				seqs, more, moreOlder := modelPage(live, q)
				require.Equal(t, seqs, seqsOf(page.Messages), "%+v", q)
				require.Equal(t, []bool{more, moreOlder}, []bool{page.More, page.MoreOlder}, "%+v", q)
				require.Equal(t, head, page.Head, "%+v", q)

				next := q.After(page)
				seqs, _, _ = modelPage(live, next)
				require.Equal(t, more, len(seqs) > 0, "%+v", q)
				require.Equal(t, seqs, seqsOf(history(t, store, next).Messages), "after %+v", q)
			}
		}
	}
}

func TestPagesMatchTheModel(t *testing.T) {
	// An x lives for a day, and a dot for 30.
	patterns := []string{"xx.x..xxx..x", ".x.", "xx", ""}
	storetest.Each(t, func(t *testing.T, site *storetest.Site) {
		store := site.Open()
		for _, pattern := range patterns {
			storetest.Fill(t, store, "c"+pattern, len(pattern), func(i int) retention.Class {
				return map[byte]retention.Class{'x': retention.Ephemeral24h}[pattern[i]]
			})
		}
		check := func(expired bool) {
			for _, pattern := range patterns {
				live := []uint64{}
				for i, c := range pattern {
					if c == '.' || !expired {
						live = append(live, uint64(i+1))
					}
				}
				requirePages(t, store, "c"+pattern, live, uint64(len(pattern)))
			}
		}
		check(false)
		site.Advance(store, 0)
		site.Clock.Advance(retention.Day)
		check(true)
		site.Advance(store, 8*retention.Day) // gaps, and on two tiers cold rows
		check(true)
	})
}

func TestReaderFollowsAGrowingConversation(t *testing.T) {
	site := storetest.Embedded(t)
	store := site.Open()
	q := archive.Query{Tenant: tenant, Conversation: general, Direction: archive.Newer}
	for seq := range uint64(4) {
		idle := history(t, store, q)
		require.Empty(t, idle.Messages)
		q = q.After(idle)
		storetest.Send(t, store, general, "alice", "hi", retention.Ephemeral24h)
		page := history(t, store, q)
		require.Equal(t, []uint64{seq + 1}, seqsOf(page.Messages))
		q = q.After(page)
		site.Advance(store, time.Duration(seq)*retention.Day) // the cursor's message may be gone
	}
}

func TestCursorOnAnotherMessageIsLost(t *testing.T) {
	store := storetest.Embedded(t).Open()
	storetest.Fill(t, store, general, 5, nil)
	other := send(t, store, draft("other", "other"))
	for _, direction := range []archive.Direction{archive.Older, archive.Newer, archive.Around} {
		for _, limit := range []int{1, 2} {
			for _, from := range []uint64{1, 3, 5, 6} {
				q := archive.Query{Tenant: tenant, Conversation: general, Direction: direction, From: from, FromID: other.ID, Limit: limit}
				_, err := store.Messages.History(t.Context(), q)
				require.ErrorIs(t, err, lethe.ErrCursorLost, "%+v", q)
			}
		}
	}
}

func TestPageOfLargeBodiesIsWhole(t *testing.T) {
	storetest.Each(t, func(t *testing.T, site *storetest.Site) {
		store := site.Open()
		drafts := make([]archive.Draft, 7)
		for i := range drafts {
			drafts[i] = archive.Draft{Tenant: tenant, Conversation: general, Sender: "alice", Body: slices.Repeat([]byte{byte(i)}, 1<<20)}
		}
		_, err := store.Messages.AppendBatch(t.Context(), drafts)
		require.NoError(t, err)
		page := history(t, store, latest(general))
		require.Len(t, page.Messages, len(drafts))
		for i, m := range page.Messages {
			require.True(t, slices.Equal(drafts[i].Body, m.Body))
		}
	})
}
