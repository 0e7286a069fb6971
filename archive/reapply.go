package archive

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/input"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/retention"
	"github.com/lethe/lethe/subject"
)

// Mode says what a retention run does to stored messages.
type Mode string

// The modes. In both, a lifetime counts from the message's commit time.
const (
	// ApplyPolicies gives default and tenant_custom messages the lifetimes that
	// today's policies would, shorter or longer.
	ApplyPolicies Mode = "apply-policies"
	// EndComplianceHold turns compliance_hold messages into default ones.
	EndComplianceHold Mode = "end-compliance-hold"
)

// commitSlack is the difference in expiry that counts as none. A lifetime first
// counts from when the append began, which is a little before its commit time.
const commitSlack = time.Second

// Counts says what a retention run would do, or did.
type Counts struct {
	// Examined is the live messages that the mode applies to.
	Examined   int64
	Shortened  int64
	Lengthened int64
	// Expiring is those of the shortened that expire at once.
	Expiring int64
	// Held is those of the expiring that a hold keeps stored, though hidden.
	Held int64
	// Failures is the lost or damaged records that were passed over.
	Failures int64
}

func (c *Counts) add(other Counts) {
	c.Examined += other.Examined
	c.Shortened += other.Shortened
	c.Lengthened += other.Lengthened
	c.Expiring += other.Expiring
	c.Held += other.Held
	c.Failures += other.Failures
}

// Plan is a preview, which [Compliance.Apply] carries out.
type Plan struct {
	Counts Counts
	// Policies are the versions that changed messages would come under.
	Policies []retention.PolicyID

	scope   subject.Subject
	mode    Mode
	edition retention.Edition
	// These are not taken from the fields above, which callers can change.
	shortens bool
	policies map[retention.PolicyID]bool
	// through keeps messages that the preview did not see out of the run.
	through backend.Time
}

// Preview counts what a run would do to the messages of a tenant, of a
// conversation or from a user. It changes nothing.
func (c *Compliance) Preview(ctx context.Context, scope subject.Subject, mode Mode) (Plan, error) {
	if mode != ApplyPolicies && mode != EndComplianceHold {
		return Plan{}, input.Invalid("mode", "is unknown")
	}
	if err := scope.Validate(); err != nil {
		return Plan{}, err
	}
	edition, err := c.k.rules.Edition(ctx, scope.Tenant())
	if err != nil {
		return Plan{}, err
	}
	r := reapplier{k: c.k, plan: Plan{scope: scope, mode: mode, edition: edition, through: backend.MaxSeq}}
	if err := r.run(ctx); err != nil {
		return Plan{}, err
	}
	r.plan.Counts, r.plan.Policies, r.plan.through = r.counts, r.usedPolicies(), r.latest
	r.plan.shortens, r.plan.policies = r.counts.Shortened > 0, r.policies
	return r.plan, nil
}

// reapplier is a preview, or with write set the run itself.
type reapplier struct {
	k     *Keeper
	plan  Plan
	write bool

	sender   *keyring.Handle
	counts   Counts
	policies map[retention.PolicyID]bool
	latest   backend.Time
}

func (r *reapplier) usedPolicies() []retention.PolicyID {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.policies)), func(id retention.PolicyID) bool { return id == 0 })
}

func (r *reapplier) run(ctx context.Context) error {
	k := r.k
	r.policies = map[retention.PolicyID]bool{}
	if r.plan.scope.Kind() == subject.KindUser {
		user, err := k.keys.Lookup(ctx, r.plan.scope)
		if err != nil {
			return err
		}
		r.sender = &user.Handle
	}
	return k.eachConversation(ctx, r.plan.scope, func(conversation *keyring.Identity) error {
		var (
			batch Counts
			held  *cover
			now   backend.Time
		)
		err := k.rewrite(ctx, rewriter{
			log: logOf(conversation), seqs: everything,
			begin: func() (err error) {
				batch = Counts{}
				if now, err = k.node.TrustedNow(); err != nil {
					return err
				}
				if err := r.checkEdition(ctx); err != nil {
					return err
				}
				held, err = k.cover(ctx, logOf(conversation).id)
				return err
			},
			change: func(e *entry) (backend.Entry, error) {
				changed, err := r.change(ctx, conversation, e, held, now, &batch)
				if errors.Is(err, ErrLost) {
					batch.Failures += int64(e.Last - e.First + 1)
					return backend.Entry{}, nil
				}
				return changed, err
			},
			stored: func(int) error {
				r.counts.add(batch)
				return nil
			},
		})
		if errors.Is(err, keyring.ErrErased) && r.plan.scope != conversation.Subject {
			return nil
		}
		return err
	})
}

func (r *reapplier) checkEdition(ctx context.Context) error {
	if !r.write {
		return nil
	}
	edition, err := r.k.rules.Edition(ctx, r.plan.scope.Tenant())
	if err == nil && edition != r.plan.edition {
		return ErrStalePlan
	}
	return err
}

func (r *reapplier) applies(e *entry, now backend.Time) bool {
	if !e.isRecord() || e.expired(now) || e.committed > r.plan.through || r.sender != nil && e.sender != *r.sender {
		return false
	}
	if r.plan.mode == EndComplianceHold {
		return e.class == retention.ComplianceHold
	}
	return e.class == retention.Default || e.class == retention.TenantCustom
}

func (r *reapplier) change(ctx context.Context, conversation *keyring.Identity, e *entry, held *cover, now backend.Time, counts *Counts) (none backend.Entry, err error) {
	if !r.applies(e, now) {
		return none, e.damage
	}
	u := unsealed{header: e.header, bucket: keyring.BucketOf(e.ciphertext)}
	if u.class == retention.ComplianceHold {
		u.class = retention.Default
	}
	if u.plaintext, err = r.k.decrypt(ctx, conversation, e); errors.Is(err, errKeyExpired) {
		return none, nil
	}
	if err != nil {
		return none, err
	}
	c, err := parseContent(u.plaintext)
	if err != nil {
		return none, &RecordError{Seq: e.First, Err: err}
	}
	decision, err := r.k.rules.Decide(ctx, conversation, u.class, string(c.policy), e.committed)
	if err != nil {
		return none, err
	}
	counts.Examined++
	r.latest = max(r.latest, e.committed)
	before, after := cmp.Or(e.expiry, backend.MaxSeq), cmp.Or(decision.Expiry, backend.MaxSeq)
	if u.class == e.class && decision.Policy == e.policy && (e.policy != 0 || after.Sub(before).Abs() < commitSlack) {
		return none, nil
	}
	shortened := after.Add(commitSlack) <= before
	// Giving a conversation its kind changes its policy, but not the edition.
	if r.write && (!r.plan.policies[decision.Policy] || shortened && !r.plan.shortens) {
		return none, ErrStalePlan
	}
	r.policies[decision.Policy] = true
	switch {
	case shortened:
		counts.Shortened++
	case after >= before.Add(commitSlack):
		counts.Lengthened++
	}
	if after <= now {
		if counts.Expiring++; held.covers(e.sender) {
			counts.Held++
		}
	}
	if !r.write {
		return none, nil
	}
	if after <= now {
		// It keeps its key: the bucket of its new expiry may be gone already.
		u.policy, u.expiry = decision.Policy, decision.Expiry
	} else if err := u.retain(ctx, conversation, decision, now); err != nil {
		return none, err
	}
	u.revision++
	return u.seal(ctx, nil, conversation, e.First, held.keeps(&u.header), e.stamp+1)
}
