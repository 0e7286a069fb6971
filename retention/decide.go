package retention

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/wire"
	"github.com/lethe/lethe/keyring"
)

// rule is the part of a policy that writing a message needs.
type rule struct {
	ID       PolicyID `json:",omitzero"`
	Lifetime time.Duration
	Bucketed bool `json:",omitzero"`
}

func (r rule) encode() []byte {
	if r.ID == 0 {
		return nil
	}
	return wire.AppendUints(nil, uint64(r.ID), uint64(r.Lifetime))
}

func ruleOf(conversation *keyring.Identity) rule {
	r := wire.NewReader(conversation.Attributes[keyring.AttributePolicy])
	return rule{ID: PolicyID(r.Uint()), Lifetime: time.Duration(r.Uint())}
}

// KindOf returns a conversation's kind.
func KindOf(conversation *keyring.Identity) Kind {
	r := wire.NewReader(conversation.Attributes[keyring.AttributeKind])
	return Kind(r.Byte())
}

// Decision is the retention of one message.
type Decision struct {
	Policy PolicyID
	// Expiry is 0 if the message does not expire.
	Expiry backend.Time
	// Bucketed calls for a time-bucket key.
	Bucketed bool
}

// Decide returns the retention of a message whose life starts at from. It fails
// as Writable does.
func (r *Rules) Decide(ctx context.Context, conversation *keyring.Identity, class Class, name string, from backend.Time) (Decision, error) {
	rules, err := r.writable(ctx, conversation.Subject.Tenant())
	if err != nil {
		return Decision{}, err
	}
	chosen := rule{Lifetime: Forever}
	switch class {
	case Ephemeral24h:
		chosen = rule{Lifetime: Day, Bucketed: true}
	case TenantCustom:
		chosen = cmp.Or(rules.Named[name], chosen)
	case Default:
		if chosen = cmp.Or(ruleOf(conversation), rules.Kinds[KindOf(conversation)], rules.Default); chosen.ID == 0 {
			store, err := r.cached(ctx, storeRules)
			if err != nil {
				return Decision{}, err
			}
			chosen = store.Default
		}
	}
	if chosen.Lifetime <= 0 {
		return Decision{}, fmt.Errorf("%w: the store's default retention is missing", backend.ErrCorrupt)
	}
	decision := Decision{Policy: chosen.ID, Bucketed: chosen.Bucketed}
	if chosen.Lifetime != Forever {
		decision.Expiry = from.Add(chosen.Lifetime)
	}
	return decision, nil
}

// Edition changes whenever a policy that could govern a tenant's messages does.
type Edition struct{ Tenant, Store uint64 }

// Edition reads a tenant's edition from storage.
func (r *Rules) Edition(ctx context.Context, tenant string) (Edition, error) {
	own, _, err := r.read(ctx, tenant)
	if err != nil {
		return Edition{}, err
	}
	store, _, err := r.read(ctx, storeRules)
	if err != nil {
		return Edition{}, err
	}
	return Edition{own.PolicyRevision, store.Revision}, nil
}

// Explanation says why a message expires when it does.
type Explanation struct {
	Class Class
	// ExpiresAt is zero if the message does not expire.
	ExpiresAt time.Time
	// Policy is the version that governs the message, or nil if its class or the
	// store's default does.
	Policy *Policy
	// Holds keep the message stored, though hidden, past its expiry.
	Holds []HoldID
}

func (e Explanation) String() string {
	text := "does not expire"
	if !e.ExpiresAt.IsZero() {
		text = "expires at " + e.ExpiresAt.Format(time.RFC3339)
	}
	switch {
	case e.Policy != nil:
		text += fmt.Sprintf(" under %s policy %v (purpose %q)", e.Policy.Level, e.Policy.ID, e.Policy.Purpose)
	case e.Class == Default:
		text += " under the store's default, since no policy covered it"
	case e.Class == TenantCustom:
		text += " because the tenant had no policy of the name that it gave"
	default:
		text += " because its class is " + e.Class.String()
	}
	if len(e.Holds) > 0 {
		text += fmt.Sprintf("; held by %v", e.Holds)
	}
	return text
}
