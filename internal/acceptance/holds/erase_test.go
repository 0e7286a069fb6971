package holds

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/audit"
	"github.com/lethe/lethe/erasure"
	"github.com/lethe/lethe/internal/storetest"
	"github.com/lethe/lethe/retention"
	"github.com/lethe/lethe/subject"
)

func TestErasedConversationIsUnreadable(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.send("secret", "alice", "old", retention.Default)
		w.send("other", "alice", "kept", retention.Default)
		w.advance(8 * day)
		w.send("secret", "alice", "new", retention.Ephemeral24h)
		check := func(w *world) {
			w.requireErased(conversation("secret"))
			_, err := w.Messages.Get(w.ctx, tenant, "secret", 1, 2)
			require.ErrorIs(t, err, lethe.ErrErased)
			_, err = w.Compliance.History(w.ctx, archive.Query{Tenant: tenant, Conversation: "secret"}, by)
			require.ErrorIs(t, err, lethe.ErrErased)
			heads, err := w.Messages.Heads(w.ctx, tenant, "secret", "other")
			require.NoError(t, err)
			require.Equal(t, archive.Slot{Status: archive.Erased}, heads[0].Preview)
			require.Equal(t, "kept", string(heads[1].Preview.Message.Body))
		}
		var earlier string
		if !w.tiered() {
			w, earlier = w.copyData()
		}
		reader := w.peer()
		require.Equal(t, []string{"old", "new"}, reader.live("secret"))

		receipt := w.erase(conversation("secret"))
		require.Equal(t, erasure.Destroyed, receipt.State)
		require.Contains(t, receipt.Steps, erasure.Step{Data: "conversation key", Outcome: erasure.KeyDestroyed, Count: 1})
		check(reader)
		if w.tiered() {
			require.Equal(t, 1, w.coldRows())
			require.Zero(t, w.hotRecords())
		} else {
			w.site.DataDir = earlier
		}
		w = w.restart()
		check(w)

		w.advance(day)
		require.Equal(t, erasure.Final, w.receipt(receipt.ID).State)
		check(w)
	})
}

// copyData copies an embedded store's data directory, between two runs of its node.
func (w *world) copyData() (reopened *world, dir string) {
	dir = filepath.Join(w.t.TempDir(), "data")
	require.NoError(w.t, w.Close())
	require.NoError(w.t, os.CopyFS(dir, os.DirFS(w.site.DataDir)))
	return open(w.t, w.site), dir
}

func TestEarlierDataDropsNoHoldAndRevivesNothing(t *testing.T) {
	t.Parallel()
	w := open(t, storetest.Embedded(t))
	w.send("general", "alice", "held", retention.Ephemeral24h)
	w.send("erased", "bob", "pinned", retention.ComplianceHold)
	w, earlier := w.copyData()
	hold := w.place(user("alice"))
	w.apply(conversation("erased"), archive.EndComplianceHold)
	w.erase(conversation("erased"))

	w.site.DataDir = earlier
	w = w.restart()
	w.advance(100 * day)
	require.Equal(t, []string{"held"}, w.held("general"))
	w.requireErased(conversation("erased"))
	require.Equal(t, archive.Obstacles{Holds: []retention.HoldID{hold}}, w.erase(acme).DeferredBy)
	w.release(hold)
	w.advance(0)
	w.requireErased(acme)
}

func TestHoldDefersErasure(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.send("general", "alice", "a", retention.Default)
		w.send("general", "bob", "b", retention.Default)
		w.send("unrelated", "bob", "b", retention.Default)
		hold := w.place(user("alice"))
		require.True(t, destroyed(w.erase(conversation("unrelated"))))

		var receipts []erasure.ReceiptID
		var edits atomic.Int64
		w.intercept(func(c call) error {
			if c.op == "edit" {
				edits.Add(1)
			}
			return nil
		})
		for _, s := range []subject.Subject{conversation("general"), acme} {
			receipt := w.erase(s)
			require.Equal(t, erasure.Deferred, receipt.State)
			require.Equal(t, []retention.HoldID{hold}, receipt.DeferredBy.Holds)
			require.Empty(t, receipt.Steps)
			receipts = append(receipts, receipt.ID)
		}
		require.Zero(t, edits.Load(), "a deferred erasure fences nothing")

		w = w.restart()
		w.advance(day)
		w.send("general", "carol", "c", retention.Default)
		w.send("fresh", "carol", "c", retention.Default)
		require.Equal(t, []string{"a", "b", "c"}, w.live("general"))

		w.release(hold)
		w.advance(0)
		w.requireErased(acme)
		for _, id := range receipts {
			require.True(t, destroyed(w.receipt(id)))
			trail := w.trail(audit.Query{Ref: string(id)})
			require.Equal(t, []string{"erasure.requested intended", "erasure.run deferred"}, trail[:2])
			require.Subset(t, trail, []string{"erasure.accepted done", "erasure.completed done"})
		}
		require.Equal(t, []string{"hold.placed intended", "hold.placed done", "hold.released intended", "hold.released done"},
			w.trail(audit.Query{Subject: user("alice")}))
	})
}

func TestComplianceHoldDefersErasure(t *testing.T) {
	t.Parallel()
	for _, s := range []subject.Subject{conversation("general"), acme} {
		t.Run(s.Kind().String(), func(t *testing.T) {
			each(t, func(t *testing.T, w *world) {
				w.send("general", "alice", "pinned", retention.ComplianceHold)
				receipt := w.erase(s)
				require.Equal(t, archive.Obstacles{ComplianceHold: true}, receipt.DeferredBy)
				w.advance(400 * day)
				w.send("general", "alice", "more", retention.Default)
				require.Equal(t, []string{"pinned", "more"}, w.live("general"))

				want := archive.Counts{Examined: 1, Shortened: 1, Expiring: 1}
				require.Equal(t, want, w.preview(s, archive.EndComplianceHold).Counts)
				w.advance(0)
				require.Equal(t, erasure.Deferred, w.receipt(receipt.ID).State)
				require.Equal(t, want, w.apply(s, archive.EndComplianceHold).Counts)
				w.advance(0)
				require.True(t, destroyed(w.receipt(receipt.ID)))
				w.requireErased(s)
			})
		})
	}
}

// Storage fails at the nth call of an erasure: once, or from then on as in a crash.
// With two tiers each erasure waits out leases, so only some n are tried. So
// too in a tenant's purge, which makes the same calls for each of many shards.
func TestErasureResumesAfterFailingAtAnyCall(t *testing.T) {
	t.Parallel()
	for _, kind := range []subject.Kind{subject.KindConversation, subject.KindTenant} {
		for _, crash := range []bool{false, true} {
			t.Run(fmt.Sprint(kind, " crash ", crash), func(t *testing.T) {
				each(t, func(_ *testing.T, w *world) {
					for n := int64(1); failErasureAt(w, kind, n, crash); n++ {
						if w.tiered() {
							n += 10 + n/2
						} else if kind == subject.KindTenant && n > 50 {
							n += 6
						}
					}
				})
			})
		}
	}
}

func failErasureAt(w *world, kind subject.Kind, n int64, crash bool) (reached bool) {
	t, s := w.t, conversation(fmt.Sprint("c", n))
	if kind == subject.KindTenant {
		s = subject.Tenant(fmt.Sprint("t", n))
	}
	// An ended compliance hold makes the erasure read the conversation.
	require.NoError(t, w.try(s, retention.ComplianceHold))
	w.apply(s, archive.EndComplianceHold)

	var calls atomic.Int64
	w.failWhere(func(call) bool { i := calls.Add(1); return i == n || crash && i > n })
	receipt, err := w.Deleter.Erase(w.ctx, s, by)
	w.heal()
	require.True(t, err != nil || destroyed(receipt), "call %d", n)
	if destroyed(receipt) {
		w.requireErased(s)
	}
	if receipt.ID != "" {
		w.advance(0)
		require.True(t, destroyed(w.receipt(receipt.ID)), "call %d", n)
	}
	receipt = w.erase(s)
	require.True(t, destroyed(receipt) && receipt.Existed, "call %d: %+v", n, receipt)
	w.requireErased(s)
	require.Contains(t, w.trail(audit.Query{Subject: s}), "erasure.completed done")
	return calls.Load() >= n
}

func TestErasureIsOffByDefault(t *testing.T) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, site *storetest.Site) {
		site.Config.EnableErasure = false
		w := open(t, site)
		w.send("general", "alice", "hi", retention.Default)
		for _, s := range []subject.Subject{conversation("general"), acme} {
			_, err := w.Deleter.Erase(w.ctx, s, by)
			require.ErrorIs(t, err, lethe.ErrErasureDisabled)
			preview, err := w.Deleter.Preview(w.ctx, s)
			require.NoError(t, err)
			require.True(t, preview.Exists && preview.None())
		}
		w.setPolicy(retention.ForTenant(tenant), day)
		_, err := w.Compliance.Apply(w.ctx, w.preview(acme, archive.ApplyPolicies), by)
		require.ErrorIs(t, err, lethe.ErrErasureDisabled)
		w.advance(29 * day)
		require.Equal(t, []string{"hi"}, w.live("general"))

		w.advance(2000 * day)
		require.Empty(t, w.live("general"), "messages always expire")
		require.NotEmpty(t, w.entries(audit.Query{Action: audit.PolicyChanged}), "nothing is pruned")
	})
}

func TestEraseTwiceUnknownAndRevive(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		general := conversation("general")
		w.send("general", "alice", "old", retention.Default)
		require.ErrorIs(t, w.Deleter.Revive(w.ctx, general, by), lethe.ErrInvalid)
		first := w.erase(general)
		require.Equal(t, first, w.erase(general))
		_, err := w.Holds.Place(w.ctx, general, by)
		require.ErrorIs(t, err, lethe.ErrErased)
		_, err = w.Deleter.Erase(w.ctx, user("alice"), by)
		require.ErrorIs(t, err, errors.ErrUnsupported)

		require.False(t, w.erase(conversation("unknown")).Existed)
		w.requireErased(conversation("unknown"))

		require.NoError(t, w.Deleter.Revive(w.ctx, general, by))
		require.EqualValues(t, 2, w.send("general", "alice", "new", retention.Default).Seq)
		require.Equal(t, []string{"new"}, w.live("general"))
		require.NotEqual(t, first.ID, w.erase(general).ID)

		whole := w.erase(acme)
		require.Equal(t, erasure.Final, whole.State)
		require.Equal(t, whole, w.erase(acme))
		require.NoError(t, w.Deleter.Revive(w.ctx, acme, by))
		require.EqualValues(t, 1, w.send("general", "alice", "fresh", retention.Default).Seq)
		w.advance(0)
		require.Equal(t, []string{"fresh"}, w.live("general"))
		require.Equal(t, erasure.Final, w.receipt(first.ID).State)
	})
}
