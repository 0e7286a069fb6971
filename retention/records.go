package retention

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lethe/lethe/audit"
	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/input"
	"github.com/lethe/lethe/internal/table"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/subject"
)

func (r *Rules) findHold(ctx context.Context, id HoldID) (holdRecord, error) {
	if err := input.ID("hold id", string(id)); err != nil {
		return holdRecord{}, err
	}
	tenant, err := table.Get(ctx, r.holds.Table, holdTenantKey(id))
	if err != nil {
		return holdRecord{}, err
	}
	doc, err := r.holds.Get(ctx, holdKey(string(tenant), id))
	if err != nil {
		return holdRecord{}, err
	}
	if !doc.Exists() {
		return holdRecord{}, fmt.Errorf("%w: no such hold", keyring.ErrNotFound)
	}
	return doc.Value, nil
}

// Get returns a hold, standing or ended.
func (h *Holds) Get(ctx context.Context, id HoldID) (Hold, error) {
	record, err := h.rules.findHold(ctx, id)
	if err != nil {
		return Hold{}, err
	}
	return h.rules.describe(ctx, record)
}

// List returns a tenant's holds, standing and ended, oldest first.
func (h *Holds) List(ctx context.Context, tenant string) ([]Hold, error) {
	if err := input.ID("tenant", tenant); err != nil {
		return nil, err
	}
	var holds []Hold
	err := h.rules.holds.Each(ctx, table.Prefix(rulesPartition(tenant), "hold/"), func(doc *table.Document[holdRecord]) error {
		hold, err := h.rules.describe(ctx, doc.Value)
		holds = append(holds, hold)
		return err
	})
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(holds, func(a, b Hold) int { return a.PlacedAt.Compare(b.PlacedAt) })
	return holds, nil
}

func (r *Rules) describe(ctx context.Context, record holdRecord) (Hold, error) {
	hold := record.Hold
	if hold.EndedAt.IsZero() && !hold.Until.IsZero() && !r.node.Now().UTC().Before(hold.Until) {
		hold.EndedAt = hold.Until
	}
	if record.Kind == subject.KindTenant {
		hold.Subject = subject.Tenant(record.Tenant)
		return hold, nil
	}
	id, err := r.keys.ByToken(ctx, record.Tenant, record.Token)
	if err == nil {
		hold.Subject = id.Subject
	} else if !gone(err) {
		return Hold{}, err
	}
	return hold, nil
}

func gone(err error) bool {
	return errors.Is(err, keyring.ErrErased) || errors.Is(err, keyring.ErrNotFound)
}

func (r *Rules) hasHold(ctx context.Context, tenant, id string) (bool, error) {
	row, err := table.Get(ctx, r.holds.Table, holdKey(tenant, HoldID(id)))
	return row != nil, err
}

func (r *Rules) eachHold(ctx context.Context, visit func(*table.Document[holdRecord]) error) error {
	return r.eachTenantWithHolds(ctx, func(tenant string) error {
		return r.holds.Each(ctx, table.Prefix(rulesPartition(tenant), "hold/"), visit)
	})
}

// PruneRecord deletes, by remove, a closed case's record about a subject, unless
// that subject is held.
func (r *Rules) PruneRecord(ctx context.Context, tenant string, about audit.Hash, ref string, remove func() error) error {
	if held, err := r.HoldsAny(ctx, tenant, about); err != nil || held {
		return err
	}
	event := audit.Event{Action: audit.RetentionRun, Tenant: tenant, Ref: ref, Counts: map[string]int64{"records_pruned": 1}}
	return r.audit.Do(ctx, event, func(*audit.Event) error { return remove() })
}

// Prune deletes the records of holds that ended before cutoff, unless their
// subject is held again.
func (r *Rules) Prune(ctx context.Context, cutoff time.Time) error {
	return r.eachHold(ctx, func(doc *table.Document[holdRecord]) error {
		record := doc.Value
		if !record.Cleanup.Done || !record.EndedAt.Before(cutoff) {
			return nil
		}
		return r.PruneRecord(ctx, record.Tenant, record.Hash, string(record.ID), func() error {
			if err := r.holds.Table.Swap(ctx, doc.Key.Partition, doc.Delete()); err != nil {
				return err
			}
			return r.holds.Table.Put(ctx, backend.Row{Key: holdTenantKey(record.ID)})
		})
	})
}
