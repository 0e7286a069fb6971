package archive

import (
	"context"
	"sync"
	"time"

	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/retention"
)

// patrolSlack is how far behind the workers may be before the patrol objects.
const patrolSlack = 2 * time.Hour

// Report is what a patrol found.
type Report struct {
	Conversations int64
	// Overdue is the records that are still stored, and not held, more than two
	// hours after their expiry and grace. No read shows them.
	Overdue int64
	// Held is the expired records that holds keep.
	Held int64
	// Damaged is the records that are lost or fail their checksum, among those read.
	Damaged int64
	// KeyDestroyLag is how long the oldest time bucket that no hold keeps has
	// outlived its due time.
	KeyDestroyLag time.Duration
	// LateRescues are holds that may lose rows to their TTL.
	LateRescues []retention.HoldID
}

// Clean reports whether nothing calls for attention. A time bucket may be half
// an hour late and still go within an hour of its first message's expiry.
func (r Report) Clean() bool {
	return r.Overdue == 0 && r.Damaged == 0 && r.KeyDestroyLag <= keyring.BucketSpan && len(r.LateRescues) == 0
}

// Patrol looks through the whole store for what should have gone and has not. It
// reads every hot record's header, and the cold rows that have no TTL and have
// expired. It changes nothing.
func (c *Compliance) Patrol(ctx context.Context) (report Report, err error) {
	k := c.k
	if report.LateRescues, err = k.rules.LateRescues(ctx, k.RescueTime()); err != nil {
		return report, err
	}
	var mu sync.Mutex
	err = k.keys.EachTenant(ctx, func(tenant keyring.TenantStatus) error {
		holding, err := k.rules.Holding(ctx, tenant.Name)
		if err != nil {
			return err
		}
		if tenant.FirstBucketEnd != 0 && len(holding.Tenant) == 0 {
			report.KeyDestroyLag = max(report.KeyDestroyLag, k.node.Now().Sub(tenant.FirstBucketEnd))
		}
		return k.eachPage(ctx, tenantConversations(tenant.Handle), nil, func(conversations []keyring.Handle) error {
			return eachLog(tenant.Handle, conversations, func(l conversationLog) error {
				found, err := k.patrol(ctx, l)
				mu.Lock()
				defer mu.Unlock()
				report.Conversations++
				report.Overdue += found.Overdue
				report.Held += found.Held
				report.Damaged += found.Damaged
				return err
			})
		})
	})
	return report, err
}

func (k *Keeper) patrol(ctx context.Context, l conversationLog) (found Report, err error) {
	held, err := k.cover(ctx, l.id)
	if err != nil {
		return found, err
	}
	now := k.node.Now()
	err = k.scan(ctx, &scan{
		log: l, seqs: everything, step: maxScanStep, now: now,
		wants: func(r *run) bool { return r.untimed && r.until <= now },
		visit: func(e *entry) error {
			switch {
			case e.damage != nil:
				found.Damaged += int64(e.Last - e.First + 1)
			case !e.isRecord() || !e.expired(now):
			case held.covers(e.sender):
				found.Held++
			case e.expired(now.Add(-k.config.Grace - patrolSlack)):
				found.Overdue++
			}
			return nil
		},
	})
	return found, err
}
