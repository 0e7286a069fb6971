package archive

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/lethe/lethe/audit"
	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/table"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/retention"
	"github.com/lethe/lethe/subject"
)

// heldTenantEscrowEvery is how long a held tenant's buckets wait. Their escrow
// visits all of its conversations, but they share a row that must not grow for years.
const heldTenantEscrowEvery = 7 * retention.Day

// DestroyBuckets destroys the time buckets whose messages have all expired. The
// conversations that have held messages in one keep their share of it.
func (k *Keeper) DestroyBuckets(ctx context.Context) error {
	now, err := k.node.TrustedNow()
	if err != nil {
		return err
	}
	return k.keys.EachTenant(ctx, func(tenant keyring.TenantStatus) error {
		if tenant.FirstBucketEnd == 0 || tenant.FirstBucketEnd > now {
			return nil
		}
		return table.Retry(ctx, func() error { return k.destroyBuckets(ctx, tenant, now) })
	})
}

func (k *Keeper) destroyBuckets(ctx context.Context, tenant keyring.TenantStatus, through backend.Time) error {
	holding, err := k.rules.StoredHolding(ctx, tenant.Name)
	if err != nil || len(holding.Tenant) > 0 && through.Sub(tenant.FirstBucketEnd) < heldTenantEscrowEvery {
		return err
	}
	escrow := func(conversations []keyring.Handle) error {
		return eachLog(tenant.Handle, conversations, func(l conversationLog) error {
			return k.escrow(ctx, l, holding, tenant.FirstBucketEnd, through)
		})
	}
	if len(holding.Tenant) > 0 {
		err = k.eachPage(ctx, tenantConversations(tenant.Handle), nil, escrow)
	} else {
		err = escrow(slices.Collect(maps.Keys(holding.Conversations)))
		for user := range holding.Users {
			err = errors.Join(err, k.eachPage(ctx, userConversations(user), nil, escrow))
		}
	}
	if err != nil {
		return err
	}
	event := audit.Event{Action: audit.KeyDestroyed, Tenant: tenant.Name, Subject: k.audit.Hash(subject.Tenant(tenant.Name)), Ref: "time buckets"}
	return k.audit.Do(ctx, event, func(event *audit.Event) error {
		return k.node.Destroying(ctx, func(now backend.Time) error {
			current, err := k.rules.StoredHolding(ctx, tenant.Name)
			if err != nil {
				return err
			}
			if !slices.Equal(current.All, holding.All) {
				return backend.ErrConflict
			}
			count, err := k.keys.DestroyBuckets(ctx, tenant.Name, through)
			event.Counts = map[string]int64{"buckets": int64(count), "key_destroy_lag_seconds": int64(now.Sub(tenant.FirstBucketEnd) / time.Second)}
			return err
		})
	})
}

// escrow keeps the shares that a conversation's held messages need of the buckets
// that end from first through last. It reads back as far as those can reach.
func (k *Keeper) escrow(ctx context.Context, l conversationLog, holding *retention.Holding, first, last backend.Time) error {
	held, err := k.coverUnder(ctx, l.id, holding)
	if err != nil || held.none() {
		return err
	}
	earliest := first.Add(-keyring.BucketSpan)
	needed := map[uint64]bool{}
	err = k.scan(ctx, &scan{
		log: l, seqs: everything, reverse: true, step: sweepBlock, now: last,
		wants: func(r *run) bool {
			return r.until != 0 && r.until.Add(retention.MaxBucketedLifetime) > earliest && r.until <= roundUp(last, k.config.Grace/2)
		},
		visit: func(e *entry) error {
			if !e.isRecord() {
				return nil
			}
			if serial := keyring.BucketOf(e.ciphertext); serial != 0 && e.expiry <= last && held.covers(e.sender) {
				needed[serial] = true
			}
			if e.committed.Add(retention.MaxBucketedLifetime) < earliest {
				return errStop
			}
			return nil
		},
	})
	if err != nil || len(needed) == 0 {
		return err
	}
	conversation, err := k.keys.ByHandle(ctx, l.id.Tenant, l.id.Conversation)
	for serial := range needed {
		if err == nil {
			err = k.keys.Escrow(ctx, conversation, serial)
		}
	}
	if err != nil {
		return err
	}
	// A hold that ended meanwhile may have cleaned up before these were written.
	current, err := k.cover(ctx, l.id)
	if err != nil || current.includes(held) {
		return err
	}
	return k.letGo(ctx, l, nil)
}

// dropEscrow destroys a conversation's shares, but for the needed ones, which
// were worked out under held.
func (k *Keeper) dropEscrow(ctx context.Context, l conversationLog, held *cover, needed map[uint64]bool) error {
	conversation, err := k.keys.ByHandle(ctx, l.id.Tenant, l.id.Conversation)
	if err != nil {
		return err
	}
	serials, err := k.keys.Escrowed(ctx, conversation)
	if serials = slices.DeleteFunc(serials, func(serial uint64) bool { return needed[serial] }); err != nil || len(serials) == 0 {
		return err
	}
	tenant := conversation.Subject.Tenant()
	event := audit.Event{
		Action: audit.KeyDestroyed, Tenant: tenant, Subject: k.audit.Hash(conversation.Subject),
		Ref: "held time buckets", Counts: map[string]int64{"buckets": int64(len(serials))},
	}
	return k.audit.Do(ctx, event, func(*audit.Event) error {
		return k.node.Destroying(ctx, func(backend.Time) error {
			holding, err := k.rules.StoredHolding(ctx, tenant)
			if err != nil {
				return err
			}
			current, err := k.coverUnder(ctx, l.id, holding)
			// A newer hold may need them, and cleans up after itself.
			if err != nil || !held.includes(current) {
				return err
			}
			return k.keys.DestroyEscrow(ctx, conversation, serials)
		})
	})
}
