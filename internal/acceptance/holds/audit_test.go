package holds

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/audit"
	"github.com/lethe/lethe/erasure"
	"github.com/lethe/lethe/retention"
)

func TestEveryActionIsRecordedWithItsIntentFirst(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.send("general", "alice", "hi", retention.Default)
		traceID := trace.TraceID{1, 2, 3}
		w.ctx = trace.ContextWithSpanContext(w.ctx, trace.NewSpanContext(trace.SpanContextConfig{TraceID: traceID, SpanID: trace.SpanID{4}}))

		w.setPolicy(retention.ForTenant(tenant), day)
		w.apply(acme, archive.ApplyPolicies)
		hold := w.place(user("alice"))
		w.held("general")
		w.release(hold)
		w.erase(conversation("general"))
		require.NoError(t, w.MasterKeys.Rotate(w.ctx, tenant, by))
		require.NoError(t, w.Deleter.Revive(w.ctx, conversation("general"), by))

		acts := func(actions ...audit.Action) (lines []string) {
			for _, action := range actions {
				lines = append(lines, fmt.Sprint(action, " intended"), fmt.Sprint(action, " done"))
			}
			return lines
		}
		require.Equal(t, slices.Concat(
			acts(audit.PolicyChanged, audit.RetentionRun, audit.HoldPlaced, audit.ComplianceRead, audit.HoldReleased),
			[]string{"erasure.requested intended"},
			acts(audit.ErasureAccepted, audit.KeyDestroyed, audit.ErasureRun),
			[]string{"erasure.completed done"},
			acts(audit.MasterKeyRotated, audit.MasterKeyRetired),
			[]string{"erasure.final done"},
			acts(audit.SubjectRevived),
		), w.trail(audit.Query{Tenant: tenant}))
		for _, e := range w.entries(audit.Query{Tenant: tenant}) {
			require.Equal(t, by, e.By, e.Action)
			require.Equal(t, traceID.String(), e.TraceID, e.Action)
			require.True(t, e.Time.Equal(w.site.Clock.Now()), e.Action)
			require.NotZero(t, e.Subject, e.Action)
			require.Equal(t, e.Action == audit.PolicyChanged || e.Action == audit.RetentionRun, e.PolicyID != "", e.Action)
		}
	})
}

func TestNothingIsDestroyedWhileTheLogCannotBeWritten(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.send("general", "alice", "default", retention.Default)
		w.send("general", "alice", "ephemeral", retention.Ephemeral24h)
		w.send("deferred", "alice", "default", retention.Default)
		standing, ended := w.place(user("bob")), w.place(conversation("deferred"))
		deferred := w.erase(conversation("deferred"))
		w.release(ended)
		w.setPolicy(retention.ForTenant(tenant), time.Hour)
		w.site.Clock.Advance(day + time.Hour)
		plan := w.preview(acme, archive.ApplyPolicies)

		w.failWhere(call.writesAudit)
		for name, act := range map[string]func(context.Context) error{
			"erase":        func(ctx context.Context) error { return errOf(w.Deleter.Erase(ctx, conversation("general"), by)) },
			"erase tenant": func(ctx context.Context) error { return errOf(w.Deleter.Erase(ctx, acme, by)) },
			"apply":        func(ctx context.Context) error { return errOf(w.Compliance.Apply(ctx, plan, by)) },
			"release":      func(ctx context.Context) error { return w.Holds.Release(ctx, standing, by) },
			"clear":        func(ctx context.Context) error { return w.Policies.Clear(ctx, retention.ForTenant(tenant), by) },
			"rotate":       func(ctx context.Context) error { return w.MasterKeys.Rotate(ctx, tenant, by) },
			"read": func(ctx context.Context) error {
				return errOf(w.Compliance.History(ctx, archive.Query{Tenant: tenant, Conversation: "general"}, by))
			},
			"maintain": w.Maintain,
		} {
			require.ErrorIs(t, act(w.ctx), lethe.ErrUnavailable, name)
		}
		require.Equal(t, []string{"default"}, w.live("general"))
		w.send("deferred", "alice", "not fenced", retention.Default)
		require.Len(t, w.live("deferred"), 2)
		require.Equal(t, erasure.Deferred, w.receipt(deferred.ID).State)
		require.Zero(t, w.hold(standing).EndedAt)
		require.Equal(t, time.Hour, w.patrol().KeyDestroyLag)
		status, err := w.MasterKeys.Status(w.ctx, tenant)
		require.NoError(t, err)
		require.EqualValues(t, 1, status.Newest)

		w.heal()
		w.advance(0)
		require.True(t, destroyed(w.receipt(deferred.ID)))
		require.Equal(t, []string{"default"}, w.live("general"))
	})
}

func errOf[T any](_ T, err error) error { return err }

func TestPruningSparesWhatIsHeld(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.send("general", "alice", "hi", retention.Default)
		w.setPolicy(retention.ForConversation(tenant, "general"), day)
		w.apply(conversation("general"), archive.ApplyPolicies)
		w.release(w.place(user("alice")))
		w.erase(conversation("erased"))
		w.advance(2 * day)
		expect := func(holds, receipts, runs int) {
			t.Helper()
			h, err := w.Holds.List(w.ctx, tenant)
			require.NoError(t, err)
			r, err := w.Deleter.Receipts(w.ctx, tenant)
			require.NoError(t, err)
			n, err := w.Compliance.Runs(w.ctx, tenant)
			require.NoError(t, err)
			require.Equal(t, []int{holds, receipts, runs}, []int{len(h), len(r), len(n)})
		}
		logged := func(action audit.Action) int { return len(w.entries(audit.Query{Action: action})) }

		w.advance(400 * day)
		expect(1, 1, 1)
		require.Equal(t, []int{0, 1}, []int{logged(audit.PolicyChanged), logged(audit.ErasureCompleted)})

		whole, one := w.place(acme), w.place(conversation("general"))
		w.advance(1100 * day)
		expect(3, 1, 1)
		require.Equal(t, []int{6, 1}, []int{logged(audit.HoldPlaced), logged(audit.ErasureCompleted)})

		w.release(whole)
		w.advance(0)
		expect(2, 0, 1)
		require.Zero(t, logged(audit.ErasureCompleted))
		require.Len(t, w.entries(audit.Query{Ref: string(whole)}), 4, "a hold's entries last from its end, not from its start")
		w.requireErased(conversation("erased"))

		w.release(one)
		w.advance(0)
		expect(2, 0, 0)
		w.advance(1096 * day)
		expect(0, 0, 0)
		require.Zero(t, logged(audit.HoldPlaced))
		_, err := w.Audit.Verify(w.ctx)
		require.NoError(t, err)
	})
}

func TestPruningSparesTheEntriesOfAnOpenErasure(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.send("general", "alice", "pinned", retention.ComplianceHold)
		receipt := w.erase(conversation("general"))
		w.advance(1100 * day)
		require.Equal(t, []string{"erasure.requested intended", "erasure.run deferred"}, w.trail(audit.Query{Ref: string(receipt.ID)}))
	})
}
