package retention

import (
	"context"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/table"
	"github.com/lethe/lethe/keyring"
)

// WholeTenant stands for the tenant itself where a token is asked for.
var WholeTenant keyring.Token

// FreezeTenant makes writes to a tenant wait, on every node, until its erasure
// is accepted or withdrawn.
func (r *Rules) FreezeTenant(ctx context.Context, tenant string) error {
	return r.change(ctx, tenant, func(c *control) error {
		c.Gate = max(c.Gate, backend.GateFrozen)
		return nil
	})
}

// Accept orders an erasure among the tenant's holds. It accepts the erasure if
// allowed says so of the holds as they stand at that very point.
func (r *Rules) Accept(ctx context.Context, tenant string, token keyring.Token, receipt string, allowed func(*Holding) (bool, error)) (accepted bool, err error) {
	defer r.tenants.Forget(tenant)
	err = table.Retry(ctx, func() error {
		rules, doc, err := r.read(ctx, tenant)
		if err != nil {
			return err
		}
		holding, err := r.holding(ctx, rules)
		if err != nil {
			return err
		}
		if accepted, err = allowed(holding); err != nil || !accepted {
			return err
		}
		c := &doc.Value
		if token == WholeTenant {
			if c.Gate == backend.GateOpen {
				accepted = false // the freeze was lifted, so what allowed saw may be out of date
				return nil
			}
			c.Gate = backend.GateErased
		}
		if c.Erasing == nil {
			c.Erasing = map[keyring.Token]string{}
		}
		c.Erasing[token] = receipt
		return r.save(ctx, doc)
	})
	return accepted && err == nil, err
}

// Accepted reads from storage whether an erasure is accepted and not complete.
func (r *Rules) Accepted(ctx context.Context, tenant string, token keyring.Token) (bool, error) {
	rules, _, err := r.read(ctx, tenant)
	return err == nil && rules.Erasing[token] != "", err
}

// Lift removes what FreezeTenant or Accept put up for a subject.
func (r *Rules) Lift(ctx context.Context, tenant string, token keyring.Token) error {
	rules, _, err := r.read(ctx, tenant)
	if err != nil || rules.Erasing[token] == "" && (token != WholeTenant || rules.Gate == backend.GateOpen) {
		return err
	}
	err = r.update(ctx, tenant, func(c *control) error {
		if token == WholeTenant && c.Gate == backend.GateFrozen {
			c.Gate = backend.GateOpen
		}
		if token != WholeTenant {
			delete(c.Erasing, token)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return r.node.Notify(ctx, rulesNotice(tenant))
}

// ForgetTenant deletes the policies and fences of a tenant whose keys have been
// destroyed. The records of its ended holds stay.
func (r *Rules) ForgetTenant(ctx context.Context, tenant string) (policies int, err error) {
	for shard := range byte(policyShards) {
		deleted, err := table.Clear(ctx, r.policies.Table, backend.Span{Partition: policyPartition(tenant, shard)})
		if policies += deleted; err != nil {
			return policies, err
		}
	}
	return policies, r.change(ctx, tenant, func(c *control) error {
		*c = control{Revision: c.Revision, PolicyRevision: c.PolicyRevision + 1, Holds: c.Holds}
		return nil
	})
}
