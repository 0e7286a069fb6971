package holds

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/audit"
	"github.com/lethe/lethe/internal/storetest"
	"github.com/lethe/lethe/retention"
)

func TestApplyingAShorterPolicy(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.send("general", "alice", "old", retention.Default)
		w.send("general", "bob", "old and held", retention.Default)
		w.advance(12 * day)
		w.send("general", "alice", "new", retention.Default)
		w.send("general", "alice", "pinned", retention.ComplianceHold)
		w.place(user("bob"))
		policy := w.setPolicy(retention.ForTenant(tenant), 10*day)

		plan := w.preview(acme, archive.ApplyPolicies)
		require.Equal(t, archive.Counts{Examined: 3, Shortened: 3, Expiring: 2, Held: 1}, plan.Counts)
		w.advance(0)
		require.Len(t, w.live("general"), 4, "neither the policy nor its preview touches a stored message")

		run, err := w.Compliance.Apply(w.ctx, plan, by)
		require.NoError(t, err)
		require.Equal(t, []string{"new", "pinned"}, w.live("general"))
		now := w.site.Clock.Now()
		runs, err := w.Compliance.Runs(w.ctx, tenant)
		require.NoError(t, err)
		require.Equal(t, []archive.Run{{
			ID: run.ID, Mode: archive.ApplyPolicies, Scope: acme.Kind(), Subject: w.Audit.Hash(acme),
			Policies: []retention.PolicyID{policy.ID}, By: by, StartedAt: now, FinishedAt: now, Counts: plan.Counts,
		}}, runs)
		require.Equal(t, policy.ID.String(), w.entries(audit.Query{Ref: run.ID})[1].PolicyID)

		w.advance(10*day - time.Second)
		require.Equal(t, []string{"new", "pinned"}, w.live("general"))
		w.advance(100 * day)
		require.Equal(t, []string{"pinned"}, w.live("general"))
		require.Equal(t, []string{"old and held", "pinned"}, w.held("general"))
		require.True(t, w.patrol().Clean())
	})
}

func TestApplyingALongerPolicyBringsNothingBack(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.place(user("bob"))
		w.send("general", "bob", "expired and held", retention.Default)
		w.send("general", "alice", "expired", retention.Default)
		w.advance(time.Hour)
		w.send("general", "alice", "expires after the preview", retention.Default)
		w.advance(time.Hour)
		const many = 1100 // more than one batch, and more than one cold bucket
		storetest.Fill(t, w.Store, "general", many, nil)
		w.advance(30*day - 90*time.Minute)

		w.setPolicy(retention.ForTenant(tenant), 365*day)
		plan := w.preview(acme, archive.ApplyPolicies)
		require.Equal(t, archive.Counts{Examined: many + 1, Lengthened: many + 1}, plan.Counts)
		w.site.Clock.Advance(time.Hour)
		run, err := w.Compliance.Apply(w.ctx, plan, by)
		require.NoError(t, err)
		require.Equal(t, archive.Counts{Examined: many, Lengthened: many}, run.Counts)

		w.advance(300 * day)
		live := w.live("general")
		require.Len(t, live, many)
		require.Equal(t, "message 0", live[0])
		require.Equal(t, archive.Counts{Examined: many}, w.preview(acme, archive.ApplyPolicies).Counts)
		w.advance(36 * day)
		require.Empty(t, w.live("general"))
	})
}

func TestLengtheningOutlivesTheOldTimeBucket(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		set := func(lifetime time.Duration) {
			_, err := w.Policies.Set(w.ctx, retention.Named(tenant, "temp"), retention.Policy{Lifetime: lifetime, TimeBucketKeys: true}, by)
			require.NoError(t, err)
		}
		set(day)
		draft := draftIn(acme, retention.TenantCustom)
		draft.Policy = "temp"
		_, err := w.Messages.Append(w.ctx, draft)
		require.NoError(t, err)
		set(3 * day)
		w.apply(acme, archive.ApplyPolicies)
		w.advance(2 * day)
		require.Positive(t, w.keysDestroyed("time buckets"))
		require.Equal(t, []string{"hi"}, w.live("general"))
	})
}

func TestStalePlansAreRefused(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		refused := func(plan archive.Plan, want error) {
			t.Helper()
			_, err := w.Compliance.Apply(w.ctx, plan, by)
			require.ErrorIs(t, err, want)
			require.Equal(t, []string{"hi"}, w.live("general"))
		}
		w.send("general", "alice", "hi", retention.Default)
		w.advance(2 * day)
		refused(archive.Plan{}, lethe.ErrInvalid)

		plan := w.preview(acme, archive.ApplyPolicies)
		w.setPolicy(retention.ForKind(tenant, retention.Room), day)
		refused(plan, archive.ErrStalePlan)

		plan = w.preview(acme, archive.ApplyPolicies)
		require.NoError(t, w.Messages.Create(w.ctx, archive.Conversation{Tenant: tenant, ID: "general", Kind: retention.Room}))
		refused(plan, archive.ErrStalePlan)
		runs, err := w.Compliance.Runs(w.ctx, tenant)
		require.NoError(t, err)
		require.Len(t, runs, 1)
		require.NotEmpty(t, runs[0].Error)
	})
}

func TestRunLeavesOutWhatItsPreviewDidNotSee(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.send("general", "alice", "seen", retention.ComplianceHold)
		w.send("general", "bob", "another sender", retention.ComplianceHold)
		plan := w.preview(user("alice"), archive.EndComplianceHold)
		w.advance(time.Second)
		w.send("general", "alice", "later", retention.ComplianceHold)
		_, err := w.Compliance.Apply(w.ctx, plan, by)
		require.NoError(t, err)
		require.Equal(t, []string{"another sender", "later"}, w.held("general"))
		require.Len(t, w.live("general"), 3)
	})
}

func TestPatrolReportsWhatShouldHaveGone(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.send("general", "alice", "ephemeral", retention.Ephemeral24h)
		w.send("general", "alice", "default", retention.Default)
		w.advance(0)
		require.Equal(t, archive.Report{Conversations: 1}, w.patrol())

		w.site.Clock.Advance(3 * day)
		report := w.patrol()
		require.Equal(t, archive.Report{Conversations: 1, Overdue: 1, KeyDestroyLag: 2 * day}, report)
		require.False(t, report.Clean())

		w.advance(0)
		require.Equal(t, archive.Report{Conversations: 1}, w.patrol())
		destroyed := w.entries(audit.Query{Ref: "time buckets"})
		require.EqualValues(t, 2*day/time.Second, destroyed[1].Counts["key_destroy_lag_seconds"])
	})
}
