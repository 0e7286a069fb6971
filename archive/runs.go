package archive

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"strings"
	"time"

	"github.com/lethe/lethe/audit"
	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/input"
	"github.com/lethe/lethe/internal/random"
	"github.com/lethe/lethe/internal/table"
	"github.com/lethe/lethe/internal/wire"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/retention"
	"github.com/lethe/lethe/subject"
)

// Run is the record of a retention run.
type Run struct {
	ID   string
	Mode Mode
	// Scope and Subject say what the run covered, as the audit log does.
	Scope    subject.Kind
	Subject  audit.Hash
	Policies []retention.PolicyID
	By       audit.By

	StartedAt time.Time
	// FinishedAt is zero while the run goes on, and if its process died.
	FinishedAt time.Time `json:",omitzero"`
	Counts     Counts
	// Error says why the run stopped early.
	Error string `json:",omitzero"`
}

func runsPartition(tenant string) string { return "runs/" + tenant }

// Apply carries out a plan, on the messages that its preview saw. It fails with
// [ErrStalePlan] if a policy has changed since, and with [ErrErasureDisabled] if
// it would shorten lifetimes without EnableErasure. What has expired stays
// expired. To finish a run that stopped, preview and apply again.
func (c *Compliance) Apply(ctx context.Context, plan Plan, by audit.By) (Run, error) {
	k, tenant := c.k, plan.scope.Tenant()
	if plan.mode == "" {
		return Run{}, input.Invalid("plan", "did not come from Preview")
	}
	r := reapplier{k: k, plan: plan, write: true}
	if err := cmp.Or(by.Validate(), r.checkEdition(ctx)); err != nil {
		return Run{}, err
	}
	if plan.shortens && !k.config.EnableErasure {
		return Run{}, ErrErasureDisabled
	}
	now := k.node.Now()
	run := Run{
		ID: hex.EncodeToString(random.Bytes(12)), Mode: plan.mode, Scope: plan.scope.Kind(), Subject: k.audit.Hash(plan.scope),
		Policies: plan.Policies, By: by, StartedAt: now.UTC(),
	}
	key := backend.Key{Partition: runsPartition(tenant), Name: wire.Ordered(uint64(now)) + run.ID}
	save := func(ctx context.Context) error {
		_, err := k.runs.Update(ctx, key, func(stored *Run) error {
			*stored = run
			return nil
		})
		return err
	}
	event := audit.Event{
		Action: audit.RetentionRun, Tenant: tenant, Subject: run.Subject, By: by, Ref: run.ID,
		PolicyID: policyList(plan.Policies), Counts: plan.Counts.named(),
	}
	err := k.audit.Do(ctx, event, func(event *audit.Event) error {
		if err := save(ctx); err != nil {
			return err
		}
		err := r.run(ctx)
		run.FinishedAt, run.Counts, run.Policies = k.node.Now().UTC(), r.counts, r.usedPolicies()
		if event.Counts = run.Counts.named(); err != nil {
			run.Error = err.Error()
		}
		saving, cancel := context.WithTimeout(context.WithoutCancel(ctx), finishTimeout)
		defer cancel()
		return errors.Join(err, save(saving))
	})
	return run, err
}

// loggedPolicies is how many policies fit an audit entry. The run's record has all.
const loggedPolicies = 16

func policyList(ids []retention.PolicyID) string {
	var names []string
	for _, id := range ids[:min(len(ids), loggedPolicies)] {
		names = append(names, id.String())
	}
	return strings.Join(names, ",")
}

func (c Counts) named() map[string]int64 {
	return map[string]int64{
		"examined": c.Examined, "shortened": c.Shortened, "lengthened": c.Lengthened,
		"expiring": c.Expiring, "held": c.Held, "failures": c.Failures,
	}
}

// Runs returns the records of a tenant's retention runs, oldest first.
func (c *Compliance) Runs(ctx context.Context, tenant string) (runs []Run, err error) {
	if err := input.ID("tenant", tenant); err != nil {
		return nil, err
	}
	err = c.k.runs.Each(ctx, backend.Span{Partition: runsPartition(tenant)}, func(doc *table.Document[Run]) error {
		runs = append(runs, doc.Value)
		return nil
	})
	return runs, err
}

// PruneRuns deletes the records of runs from before cutoff, unless they are held.
func (k *Keeper) PruneRuns(ctx context.Context, cutoff time.Time) error {
	return k.keys.EachTenantOrTombstone(ctx, func(tenant keyring.TenantStatus) error {
		span := backend.Span{Partition: runsPartition(tenant.Name), To: wire.Ordered(uint64(max(0, backend.TimeOf(cutoff))))}
		return k.runs.Each(ctx, span, func(doc *table.Document[Run]) error {
			return k.rules.PruneRecord(ctx, tenant.Name, doc.Value.Subject, doc.Value.ID, func() error {
				return k.data.Swap(ctx, span.Partition, doc.Delete())
			})
		})
	})
}
