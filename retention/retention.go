// Package retention answers two questions about a message: when does it expire,
// and may it go? [Policies] decide the first and legal [Holds] the second.
//
// Programs use the Policies and Holds in lethe.Store. [Open] makes them without
// the rest of Lethe.
package retention

import (
	"cmp"
	"context"
	"time"

	"github.com/lethe/lethe/audit"
	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/cache"
	"github.com/lethe/lethe/internal/table"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/node"
)

const (
	defaultRetention = 30 * 24 * time.Hour
	cachedTenants    = 1 << 13
)

// Config configures retention.
type Config struct {
	// DefaultRetention is the lifetime of a message that no policy covers. It is
	// kept in the store: zero leaves it as it is, 30 days at first, and any other
	// value changes it for new messages on every node.
	DefaultRetention time.Duration
}

// Rules is what Lethe's other packages ask about policies, holds and fences.
//
// All of it is stored beside the keys, so that opening an earlier copy of the
// messages drops no hold and rewinds no policy.
type Rules struct {
	Policies *Policies
	Holds    *Holds

	node  *node.Node
	keys  *keyring.Custodian
	audit *audit.Keeper

	controls table.Documents[control]
	policies table.Documents[Policy]
	holds    table.Documents[holdRecord]
	tenants  *cache.Cache[string, *tenantRules]
}

// storeRules is the name under which the store's default has a control row.
const storeRules = ""

// Open returns the rules of a keyring's store.
func Open(ctx context.Context, keys *keyring.Custodian, log *audit.Keeper, config Config) (*Rules, error) {
	if config.DefaultRetention != 0 {
		if err := validLifetime("DefaultRetention", config.DefaultRetention); err != nil {
			return nil, err
		}
	}
	n := keys.Node()
	r := &Rules{
		node: n, keys: keys, audit: log,
		controls: table.Documents[control]{Table: n.Backend.Keys, Sealer: keys},
		policies: table.Documents[Policy]{Table: n.Backend.Keys, Sealer: keys},
		holds:    table.Documents[holdRecord]{Table: n.Backend.Keys, Sealer: keys},
		tenants:  cache.New[string, *tenantRules](cachedTenants),
	}
	r.Policies, r.Holds = &Policies{r}, &Holds{r}
	log.KeepCases(r.hasHold)
	n.Listen(func(notice node.Notice) {
		switch notice.Topic {
		case node.TopicAll:
			r.tenants.ForgetIf(func(string, *tenantRules) bool { return true })
		case node.TopicRules:
			r.tenants.Forget(notice.Tenant)
		}
	})
	return r, r.agreeOnDefault(ctx, config.DefaultRetention)
}

func (r *Rules) agreeOnDefault(ctx context.Context, wanted time.Duration) error {
	stored, err := r.controls.Get(ctx, controlKey(storeRules))
	if err != nil {
		return err
	}
	set := setDefault(wanted)
	if !stored.Exists() {
		_, err := r.controls.Update(ctx, stored.Key, set)
		return err
	}
	if wanted == 0 || wanted == stored.Value.Default.Lifetime {
		return nil
	}
	event := audit.Event{
		Action: audit.PolicyChanged, Ref: "store default",
		Counts: map[string]int64{"lifetime_seconds": int64(wanted / time.Second)},
	}
	return r.audit.Do(ctx, event, func(*audit.Event) error { return r.change(ctx, storeRules, set) })
}

func setDefault(wanted time.Duration) func(*control) error {
	return func(c *control) error {
		c.Default.Lifetime = cmp.Or(wanted, c.Default.Lifetime, defaultRetention)
		return nil
	}
}

// Refresh drops cached rules that differ from the stored ones, which happens
// when a node dies between storing a change and announcing it.
func (r *Rules) Refresh(ctx context.Context) error {
	for _, cached := range r.tenants.Values() {
		stored, err := r.controls.Get(ctx, controlKey(cached.name))
		if err != nil {
			return err
		}
		if stored.Value.Revision != cached.Revision {
			r.tenants.Forget(cached.name)
		}
	}
	return nil
}

func rulesPartition(tenant string) string { return "rules/" + tenant }

func controlKey(tenant string) backend.Key {
	return backend.Key{Partition: rulesPartition(tenant), Name: "control"}
}
