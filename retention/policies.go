package retention

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lethe/lethe/audit"
	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/input"
	"github.com/lethe/lethe/internal/random"
	"github.com/lethe/lethe/internal/wire"
	"github.com/lethe/lethe/keyring"
)

const (
	policyShards     = 16
	maxNamedPolicies = 256
)

// Policies sets the lifetimes of new messages. A change leaves stored messages
// alone until archive.Compliance is asked to apply it.
type Policies struct{ rules *Rules }

func policyPartition(tenant string, shard byte) string {
	return "policies/" + string([]byte{shard}) + tenant
}

func policyKey(tenant string, id PolicyID) backend.Key {
	return backend.Key{Partition: policyPartition(tenant, byte(id>>8)%policyShards), Name: wire.Ordered(uint64(id))}
}

// Set gives scope a policy, and returns it with its ID. From then on it governs
// new messages on every node.
func (p *Policies) Set(ctx context.Context, scope Scope, policy Policy, by audit.By) (Policy, error) {
	if err := cmp.Or(scope.validate(), policy.validate(scope), by.Validate()); err != nil {
		return Policy{}, err
	}
	policy.ID = PolicyID(random.Token()>>16 | 1)
	policy.Level, policy.Kind, policy.Name = scope.level, scope.kind, scope.name
	policy.SetAt = p.rules.node.Now().UTC()
	if err := p.attach(ctx, scope, policy, by); err != nil {
		return Policy{}, err
	}
	return policy, nil
}

// Clear removes scope's policy, so that the next less specific one governs.
func (p *Policies) Clear(ctx context.Context, scope Scope, by audit.By) error {
	if err := cmp.Or(scope.validate(), by.Validate()); err != nil {
		return err
	}
	// Attaching would make an owner that does not exist, and so has no policy.
	_, err := p.rules.keys.Existing(ctx, scope.owner)
	if errors.Is(err, keyring.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	return p.attach(ctx, scope, Policy{}, by)
}

func (p *Policies) attach(ctx context.Context, scope Scope, policy Policy, by audit.By) error {
	r, tenant := p.rules, scope.owner.Tenant()
	if _, err := r.keys.Token(ctx, scope.owner); err != nil {
		return err
	}
	attached := rule{ID: policy.ID, Lifetime: policy.Lifetime, Bucketed: policy.TimeBucketKeys}
	event := audit.Event{
		Action: audit.PolicyChanged, Tenant: tenant, Subject: r.audit.Hash(scope.owner), By: by,
		PolicyID: policy.ID.String(), Counts: map[string]int64{"lifetime_seconds": int64(policy.Lifetime / time.Second)},
	}
	return r.audit.Do(ctx, event, func(*audit.Event) error {
		// Each version is kept, to explain the messages that it governed.
		if policy.ID != 0 {
			_, err := r.policies.Update(ctx, policyKey(tenant, policy.ID), func(stored *Policy) error {
				*stored = policy
				return nil
			})
			if err != nil {
				return err
			}
		}
		if scope.level != LevelConversation {
			return r.change(ctx, tenant, func(c *control) error { return c.attach(scope, attached) })
		}
		// A tenant may have millions of these, so each rides with its conversation's key.
		err := r.keys.SetAttributes(ctx, scope.owner, func(attributes *keyring.Attributes) error {
			attributes[keyring.AttributePolicy] = attached.encode()
			return nil
		})
		if err != nil {
			return err
		}
		return r.update(ctx, tenant, func(c *control) error { return c.attach(scope, attached) })
	})
}

func (c *control) attach(scope Scope, attached rule) error {
	if c.Gate == backend.GateErased {
		return fmt.Errorf("%w: %v", keyring.ErrErased, scope.owner)
	}
	c.PolicyRevision++
	switch scope.level {
	case LevelTenant:
		c.Default = attached
	case LevelKind:
		c.Kinds = withRule(c.Kinds, scope.kind, attached)
	case LevelNamed:
		c.Named = withRule(c.Named, scope.name, attached)
	}
	return input.AtMost("number of named policies", len(c.Named), maxNamedPolicies)
}

func withRule[K comparable](rules map[K]rule, key K, attached rule) map[K]rule {
	if rules == nil {
		rules = map[K]rule{}
	}
	if rules[key] = attached; attached.ID == 0 {
		delete(rules, key)
	}
	return rules
}

// Get returns scope's own policy, or fails with keyring.ErrNotFound.
func (p *Policies) Get(ctx context.Context, scope Scope) (Policy, error) {
	if err := scope.validate(); err != nil {
		return Policy{}, err
	}
	rules, err := p.rules.cached(ctx, scope.owner.Tenant())
	if err != nil {
		return Policy{}, err
	}
	attached := rules.Default
	switch scope.level {
	case LevelKind:
		attached = rules.Kinds[scope.kind]
	case LevelNamed:
		attached = rules.Named[scope.name]
	case LevelConversation:
		conversation, err := p.rules.keys.Lookup(ctx, scope.owner)
		if err != nil {
			return Policy{}, err
		}
		attached = ruleOf(conversation)
	}
	return p.Version(ctx, scope.owner.Tenant(), attached.ID)
}

// List returns a tenant's own policy, then those by kind, then the named ones.
func (p *Policies) List(ctx context.Context, tenant string) ([]Policy, error) {
	if err := input.ID("tenant", tenant); err != nil {
		return nil, err
	}
	rules, err := p.rules.cached(ctx, tenant)
	if err != nil {
		return nil, err
	}
	ids := []PolicyID{rules.Default.ID}
	for _, kind := range slices.Sorted(maps.Keys(rules.Kinds)) {
		ids = append(ids, rules.Kinds[kind].ID)
	}
	for _, name := range slices.Sorted(maps.Keys(rules.Named)) {
		ids = append(ids, rules.Named[name].ID)
	}
	var policies []Policy
	for _, id := range slices.DeleteFunc(ids, func(id PolicyID) bool { return id == 0 }) {
		policy, err := p.Version(ctx, tenant, id)
		if err != nil {
			return nil, err
		}
		policies = append(policies, policy)
	}
	return policies, nil
}

// Version returns a policy by its ID, also after it was replaced or cleared.
func (p *Policies) Version(ctx context.Context, tenant string, id PolicyID) (Policy, error) {
	if err := input.ID("tenant", tenant); err != nil {
		return Policy{}, err
	}
	doc, err := p.rules.policies.Get(ctx, policyKey(tenant, id))
	if err != nil {
		return Policy{}, err
	}
	if !doc.Exists() {
		return Policy{}, fmt.Errorf("%w: no such policy", keyring.ErrNotFound)
	}
	return doc.Value, nil
}
