package erasure

import (
	"context"
	"errors"

	"github.com/lethe/lethe/audit"
	"github.com/lethe/lethe/retention"
	"github.com/lethe/lethe/subject"
)

// eraseTenant fences, destroys the master keys, and deletes what they protected.
func (k *Keeper) eraseTenant(ctx context.Context, j *job) error {
	if j.State != Running {
		target, err := k.keys.Ensure(ctx, subject.Tenant(j.Tenant))
		if err != nil {
			return err
		}
		if target.Tenant != j.TenantHandle {
			return errors.New("lethe: the tenant is not the one whose erasure was requested")
		}
		if accepted, err := k.decide(ctx, j, target, k.tenantGate(ctx, j)); err != nil || !accepted {
			return err
		}
	}
	err := k.audit.Do(ctx, j.event(audit.KeyDestroyed, ""), func(*audit.Event) error {
		return k.keys.DestroyTenant(ctx, j.Tenant, j.TenantHandle)
	})
	if err != nil {
		return err
	}
	if err := k.record(ctx, j, Step{Data: "master key", Outcome: KeyDestroyed, Count: 1}); err != nil {
		return err
	}
	err = k.audit.Do(ctx, j.event(audit.ErasureRun, ""), func(event *audit.Event) error {
		purged, err := k.messages.PurgeTenant(ctx, j.TenantHandle)
		if err != nil {
			return err
		}
		rows, err := k.keys.PurgeTenant(ctx, j.TenantHandle)
		if err != nil {
			return err
		}
		policies, err := k.rules.ForgetTenant(ctx, j.Tenant)
		if err != nil {
			return err
		}
		event.Counts = map[string]int64{"conversations": purged.Conversations, "seqs": purged.Seqs}
		return k.record(ctx, j, append(purgeSteps(purged),
			Step{Data: "wrapped keys and identity links", Outcome: Deleted, Count: int64(rows)},
			Step{Data: "policies", Outcome: Deleted, Count: int64(policies)},
			Step{Data: "the tenant's name", Outcome: Retained, Note: "on its tombstone, so that no late write brings it back"})...)
	})
	if err != nil {
		return err
	}
	return k.complete(ctx, j, 0, auditStep)
}

// tenantGate is the control row itself, so accepting the erasure closes it.
func (k *Keeper) tenantGate(ctx context.Context, j *job) gate {
	closed := func(ctx context.Context) (bool, error) { return k.rules.Accepted(ctx, j.Tenant, retention.WholeTenant) }
	return gate{
		freeze: func() (bool, error) {
			if err := k.rules.FreezeTenant(ctx, j.Tenant); err != nil {
				return false, err
			}
			return closed(ctx)
		},
		shut: func() (bool, error) { return true, nil },
		thaw: closed, // Lift does the rest
	}
}
