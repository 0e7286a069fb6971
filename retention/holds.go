package retention

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lethe/lethe/audit"
	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/input"
	"github.com/lethe/lethe/internal/random"
	"github.com/lethe/lethe/internal/table"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/subject"
)

// maxOpenHolds bounds a tenant's control row.
const maxOpenHolds = 10_000

// HoldID names a hold within a store.
type HoldID string

// Hold is a legal hold.
type Hold struct {
	ID HoldID
	// Subject is the zero Subject if it has been erased since the hold ended.
	Subject subject.Subject `json:"-"`
	Case    string

	PlacedAt time.Time
	PlacedBy audit.By
	// Until is the hold's own end, or zero.
	Until time.Time `json:",omitzero"`
	// EndedAt is zero while the hold stands.
	EndedAt time.Time `json:",omitzero"`
	// EndedBy is zero if the hold ended on its date.
	EndedBy audit.By `json:",omitzero"`

	// TooLateFor has the receipts of the tenant's erasures that had been accepted,
	// and were still running, when the hold was placed. It stops none of them,
	// unless one fails before its fence is up.
	TooLateFor []string `json:",omitempty"`

	// Rescue is the progress of taking the TTL off what was stored before.
	Rescue Progress
	// Alarm is set while the rescue has taken so long that rows may be lost.
	Alarm bool `json:",omitzero"`
}

// Progress describes a pass over the messages in a hold's scope.
type Progress struct {
	Done          bool
	Conversations int64
	Messages      int64
	// Cursor is where the pass resumes.
	Cursor []byte `json:",omitempty"`
}

// holdRecord is a hold's own row, which outlives it.
type holdRecord struct {
	Hold
	Tenant  string
	Kind    subject.Kind
	Token   keyring.Token
	Hash    audit.Hash
	Cleanup Progress // of what the hold kept, after its end
}

// openHold is a hold in the control row, from its placing to the end of its cleanup.
type openHold struct {
	ID      HoldID
	Kind    subject.Kind
	Token   keyring.Token
	Hash    audit.Hash
	Until   backend.Time `json:",omitzero"`
	Rescued bool         `json:",omitzero"`
	Ended   bool         `json:",omitzero"`
}

func (h *openHold) stands(now backend.Time) bool { return !h.Ended && (h.Until == 0 || now < h.Until) }

// Holds places and releases legal holds.
//
// A hold on a user covers what they sent and all of their direct conversations.
// Holds may overlap. What is held is neither expired from storage nor erased; past
// its expiry it shows only in the compliance view.
type Holds struct{ rules *Rules }

// HoldOption adds a term to a hold.
type HoldOption func(*Hold)

// Case gives a hold a case reference. Without it, the reason serves as one.
func Case(reference string) HoldOption { return func(h *Hold) { h.Case = reference } }

// Until ends a hold by itself at the given time.
func Until(end time.Time) HoldOption { return func(h *Hold) { h.Until = end } }

func holdKey(tenant string, id HoldID) backend.Key {
	return backend.Key{Partition: rulesPartition(tenant), Name: "hold/" + string(id)}
}

// holdTenantKey is the row that says which tenant a hold belongs to.
func holdTenantKey(id HoldID) backend.Key {
	return backend.Key{Partition: "hold-tenants/" + string([]byte{table.Shard(string(id), policyShards)}), Name: string(id)}
}

// tenantsWithHolds is the partition with a row for each tenant that ever had one.
const tenantsWithHolds = "tenants-with-holds"

// Place puts s under a hold, which is in force on every node when Place returns.
// The subject need not exist yet. If its erasure was accepted first, Place fails
// with keyring.ErrErased. After any other error the hold may stand: see List.
func (h *Holds) Place(ctx context.Context, s subject.Subject, by audit.By, options ...HoldOption) (Hold, error) {
	r := h.rules
	now, err := r.node.TrustedNow()
	if err != nil {
		return Hold{}, err
	}
	record := holdRecord{Tenant: s.Tenant(), Kind: s.Kind(), Hash: r.audit.Hash(s), Hold: Hold{
		ID: HoldID(hex.EncodeToString(random.Bytes(12))), Subject: s, Case: by.Reason, PlacedAt: now.UTC(), PlacedBy: by,
	}}
	for _, option := range options {
		option(&record.Hold)
	}
	if err := cmp.Or(s.Validate(), by.Validate(), input.Text("case", record.Case, 4*maxPolicyText)); err != nil {
		return Hold{}, err
	}
	if !record.Until.IsZero() && (!record.Until.After(now.UTC()) || record.Until.After(now.UTC().Add(MaxLifetime))) {
		return Hold{}, input.Invalid("end of the hold", "is not within the next 100 years")
	}
	err = r.audit.Do(ctx, record.event(audit.HoldPlaced, by), func(*audit.Event) error {
		id, err := r.keys.Ensure(ctx, s)
		if err != nil {
			return err
		}
		record.Token = id.Token
		err = r.holds.Table.Put(ctx,
			backend.Row{Key: holdTenantKey(record.ID), Value: []byte(s.Tenant())},
			backend.Row{Key: backend.Key{Partition: tenantsWithHolds, Name: s.Tenant()}, Value: []byte{1}})
		if err != nil {
			return err
		}
		defer r.tenants.Forget(s.Tenant())
		if err := table.Retry(ctx, func() error { return r.enter(ctx, id, &record) }); err != nil {
			return err
		}
		return r.node.Announce(ctx, rulesNotice(s.Tenant()))
	})
	if err != nil {
		return Hold{}, err
	}
	return record.Hold, nil
}

// enter adds a hold to the control row, unless an erasure got there first.
func (r *Rules) enter(ctx context.Context, id *keyring.Identity, record *holdRecord) error {
	_, doc, err := r.read(ctx, record.Tenant)
	if err != nil {
		return err
	}
	c := &doc.Value
	if slices.ContainsFunc(c.Holds, func(open openHold) bool { return open.ID == record.ID }) {
		return nil
	}
	if receipt := cmp.Or(c.Erasing[WholeTenant], c.Erasing[id.Token]); receipt != "" {
		return fmt.Errorf("%w: %v, by erasure %s", keyring.ErrErased, id.Subject, receipt)
	}
	// An erasure that has left the row has left its tombstone.
	if _, err := r.keys.Reread(ctx, id); err != nil {
		return err
	}
	open := openHold{ID: record.ID, Kind: record.Kind, Token: record.Token, Hash: record.Hash}
	if !record.Until.IsZero() {
		open.Until = backend.TimeOf(record.Until)
	}
	c.Holds = append(c.Holds, open)
	if err := input.AtMost("number of holds", len(c.Holds), maxOpenHolds); err != nil {
		return err
	}
	record.TooLateFor = nil
	if record.Kind != subject.KindConversation {
		record.TooLateFor = slices.Sorted(maps.Values(c.Erasing))
	}
	change, err := r.holds.Change(ctx, &table.Document[holdRecord]{Key: holdKey(record.Tenant, record.ID), Value: *record})
	if err != nil {
		return err
	}
	return r.save(ctx, doc, change)
}

func (record *holdRecord) event(action audit.Action, by audit.By) audit.Event {
	return audit.Event{Action: action, Tenant: record.Tenant, Subject: record.Hash, By: by, Ref: string(record.ID)}
}

// Release ends a hold. What it alone kept past its time then goes, and erasures
// that it deferred run, by themselves. Releasing a hold again does nothing.
func (h *Holds) Release(ctx context.Context, id HoldID, by audit.By) error {
	if err := by.Validate(); err != nil {
		return err
	}
	record, err := h.rules.findHold(ctx, id)
	if err != nil || !record.EndedAt.IsZero() {
		return err
	}
	return h.rules.end(ctx, record, by)
}

func (r *Rules) end(ctx context.Context, record holdRecord, by audit.By) error {
	now, err := r.node.TrustedNow()
	if err != nil {
		return err
	}
	return r.audit.Do(ctx, record.event(audit.HoldReleased, by), func(*audit.Event) error {
		err := r.updateHold(ctx, record.Tenant, record.ID, func(open *openHold, record *holdRecord) {
			switch {
			case open.stands(now):
				record.EndedAt, record.EndedBy = now.UTC(), by
			case !open.Ended:
				record.EndedAt = record.Until
			}
			open.Ended, record.Alarm = true, false
		})
		if err != nil {
			return err
		}
		return r.node.Announce(ctx, rulesNotice(record.Tenant))
	})
}

// updateHold changes an open hold and its record together.
func (r *Rules) updateHold(ctx context.Context, tenant string, id HoldID, change func(*openHold, *holdRecord)) error {
	defer r.tenants.Forget(tenant)
	return table.Retry(ctx, func() error {
		_, doc, err := r.read(ctx, tenant)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(doc.Value.Holds, func(open openHold) bool { return open.ID == id })
		record, err := r.holds.Get(ctx, holdKey(tenant, id))
		if err != nil || i < 0 {
			return err
		}
		change(&doc.Value.Holds[i], &record.Value)
		if record.Value.Cleanup.Done {
			doc.Value.Holds = slices.Delete(doc.Value.Holds, i, i+1)
		}
		recordChange, err := r.holds.Change(ctx, record)
		if err != nil {
			return err
		}
		return r.save(ctx, doc, recordChange)
	})
}
