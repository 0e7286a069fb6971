package retention

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/table"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/node"
)

// control is the one row for each tenant that orders its holds and erasures. It
// names subjects by token, because old copies of it outlive their erasure.
type control struct {
	Revision       uint64
	PolicyRevision uint64 `json:",omitzero"`

	Default rule            `json:",omitzero"`
	Kinds   map[Kind]rule   `json:",omitempty"`
	Named   map[string]rule `json:",omitempty"`

	Holds []openHold `json:",omitempty"`

	// Gate fences the whole tenant.
	Gate backend.Gate `json:",omitzero"`
	// Erasing has the receipt of each accepted erasure that is not complete.
	Erasing map[keyring.Token]string `json:",omitempty"`
}

// tenantRules is a cached control row.
type tenantRules struct {
	control
	name string

	mu      sync.Mutex
	holding *Holding // worked out on demand, since appends do not need it
}

func (r *Rules) read(ctx context.Context, tenant string) (*tenantRules, *table.Document[control], error) {
	doc, err := r.controls.Get(ctx, controlKey(tenant))
	if err != nil {
		return nil, nil, err
	}
	return &tenantRules{control: doc.Value, name: tenant}, doc, nil
}

// cached returns rules that are at most a lease old.
func (r *Rules) cached(ctx context.Context, tenant string) (*tenantRules, error) {
	if err := r.node.Check(ctx); err != nil {
		return nil, err
	}
	if rules, ok := r.tenants.Peek(tenant); ok {
		return rules, nil
	}
	return r.tenants.Get(ctx, tenant, func() (*tenantRules, error) {
		rules, _, err := r.read(ctx, tenant)
		return rules, err
	})
}

// save stores a control row that was read, with other rows of its partition.
func (r *Rules) save(ctx context.Context, doc *table.Document[control], others ...backend.Change) error {
	doc.Value.Revision++
	return r.controls.Save(ctx, doc, others...)
}

// update changes a control row. The caller tells the other nodes.
func (r *Rules) update(ctx context.Context, tenant string, change func(*control) error) error {
	defer r.tenants.Forget(tenant)
	_, err := r.controls.Update(ctx, controlKey(tenant), func(c *control) error {
		c.Revision++
		return change(c)
	})
	return err
}

// change is update that returns when every node follows the new row.
func (r *Rules) change(ctx context.Context, tenant string, change func(*control) error) error {
	if err := r.update(ctx, tenant, change); err != nil {
		return err
	}
	return r.node.Announce(ctx, rulesNotice(tenant))
}

func rulesNotice(tenant string) node.Notice {
	return node.Notice{Topic: node.TopicRules, Tenant: tenant}
}

// ErrFrozen means that a write waited too long for an erasure to be accepted or
// deferred. It comes together with backend.ErrUnavailable.
var ErrFrozen = errors.New("lethe: an erasure is being decided")

// AwaitGate polls a gate while it is frozen. It fails with keyring.ErrErased if
// the gate closes for good.
func (r *Rules) AwaitGate(ctx context.Context, gate func() (backend.Gate, error)) error {
	var waited time.Duration
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		switch state, err := gate(); {
		case err != nil || state == backend.GateOpen:
			return err
		case state == backend.GateErased:
			return keyring.ErrErased
		case waited > 5*r.node.Lease():
			return fmt.Errorf("%w: %w", backend.ErrUnavailable, ErrFrozen)
		}
		if err := node.Sleep(ctx, pause); err != nil {
			return err
		}
		waited += pause
	}
}

// writable returns the rules of a tenant that is not fenced.
func (r *Rules) writable(ctx context.Context, tenant string) (*tenantRules, error) {
	rules, err := r.cached(ctx, tenant)
	if err != nil || rules.Gate == backend.GateOpen {
		return rules, err
	}
	err = r.AwaitGate(ctx, func() (backend.Gate, error) {
		if rules, err = r.cached(ctx, tenant); err != nil {
			return 0, err
		}
		return rules.Gate, nil
	})
	return rules, err
}

// Writable fails with keyring.ErrErased if a tenant's erasure has been accepted.
// It waits while that is being decided.
func (r *Rules) Writable(ctx context.Context, tenant string) error {
	_, err := r.writable(ctx, tenant)
	return err
}
