package retention

import (
	"context"
	"fmt"
	"slices"

	"github.com/lethe/lethe/audit"
	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/subject"
)

// Holding is the holds that stand in a tenant at one moment.
type Holding struct {
	All           []HoldID
	Tenant        []HoldID
	Conversations map[keyring.Handle][]HoldID
	Users         map[keyring.Handle][]HoldID
}

// Holding returns a tenant's holds, as they were at most a lease ago.
func (r *Rules) Holding(ctx context.Context, tenant string) (*Holding, error) {
	rules, err := r.cached(ctx, tenant)
	if err != nil {
		return nil, err
	}
	return r.holding(ctx, rules)
}

// StoredHolding is Holding without the cache.
func (r *Rules) StoredHolding(ctx context.Context, tenant string) (*Holding, error) {
	rules, _, err := r.read(ctx, tenant)
	if err != nil {
		return nil, err
	}
	return r.holding(ctx, rules)
}

func (r *Rules) holding(ctx context.Context, rules *tenantRules) (*Holding, error) {
	if len(rules.Holds) == 0 {
		return &Holding{}, nil
	}
	// A clock that is ahead must not end a hold.
	now, err := r.node.TrustedNow()
	if err != nil {
		return nil, err
	}
	standing := slices.DeleteFunc(slices.Clone(rules.Holds), func(open openHold) bool { return !open.stands(now) })

	rules.mu.Lock()
	defer rules.mu.Unlock()
	if known := rules.holding; known != nil && slices.EqualFunc(known.All, standing, func(id HoldID, open openHold) bool { return id == open.ID }) {
		return known, nil
	}
	holding := &Holding{Conversations: map[keyring.Handle][]HoldID{}, Users: map[keyring.Handle][]HoldID{}}
	for _, open := range standing {
		holding.All = append(holding.All, open.ID)
		if open.Kind == subject.KindTenant {
			holding.Tenant = append(holding.Tenant, open.ID)
			continue
		}
		// A standing hold keeps its subject from erasure, so any error is real.
		id, err := r.keys.ByToken(ctx, rules.name, open.Token)
		if gone(err) {
			return nil, fmt.Errorf("%w: the subject of hold %s has no keys", backend.ErrUnavailable, open.ID)
		}
		if err != nil {
			return nil, err
		}
		held := holding.Users
		if open.Kind == subject.KindConversation {
			held = holding.Conversations
		}
		held[id.Handle] = append(held[id.Handle], open.ID)
	}
	rules.holding = holding
	return holding, nil
}

// HoldsAny reports whether a hold stands on a tenant, or on one of the subjects
// that its audit entries name by these hashes.
func (r *Rules) HoldsAny(ctx context.Context, tenant string, subjects ...audit.Hash) (bool, error) {
	rules, err := r.cached(ctx, tenant)
	if err != nil {
		return false, err
	}
	now, err := r.node.TrustedNow()
	return slices.ContainsFunc(rules.Holds, func(open openHold) bool {
		return open.stands(now) && (open.Kind == subject.KindTenant || slices.Contains(subjects, open.Hash))
	}), err
}
