package keyring

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/input"
	"github.com/lethe/lethe/internal/table"
	"github.com/lethe/lethe/keyring/kms"
	"github.com/lethe/lethe/node"
)

// shardWorkers is how many of a tenant's partitions are worked on at once.
const shardWorkers = 4

// TenantStatus is what can be said of a tenant's keys without the KMS.
type TenantStatus struct {
	Name   string
	Handle Handle
	KMSKey kms.Name
	Erased bool

	// Oldest and Newest are master key versions. They differ during a rotation.
	Oldest, Newest uint64
	// Rotated is when the newest version was made.
	Rotated backend.Time
	// Rewrapped is when the older versions fell out of use, or 0.
	Rewrapped backend.Time
	// Destroyed is the earliest destruction that is not yet final, or 0.
	Destroyed backend.Time
	// FirstBucketEnd is when the next time bucket is due for destruction, or 0.
	FirstBucketEnd backend.Time
}

func (row *tenantRow) status(name string) TenantStatus {
	status := TenantStatus{
		Name: name, Handle: row.Handle, KMSKey: kmsName(row.Handle), Erased: row.Erased, Rotated: row.Rotated, Rewrapped: row.Rewrapped,
		Destroyed: cmp.Or(row.Retiring, row.Destroyed), FirstBucketEnd: row.FirstBucketEnd,
	}
	if len(row.Masters) > 0 {
		status.Oldest, status.Newest = row.Masters[0].Version, row.Masters[len(row.Masters)-1].Version
	}
	return status
}

// Tenant reads a tenant's status from storage, or fails with ErrNotFound.
func (c *Custodian) Tenant(ctx context.Context, name string) (TenantStatus, error) {
	if err := input.ID("tenant", name); err != nil {
		return TenantStatus{}, err
	}
	row, err := c.readTenantRow(ctx, name)
	return row.status(name), cmp.Or(err, row.known(name))
}

// EachTenant visits every living tenant. One that fails does not stop the others.
func (c *Custodian) EachTenant(ctx context.Context, visit func(TenantStatus) error) error {
	return c.EachTenantOrTombstone(ctx, func(status TenantStatus) error {
		if status.Erased {
			return nil
		}
		return visit(status)
	})
}

// EachTenantOrTombstone is EachTenant that visits erased tenants too.
func (c *Custodian) EachTenantOrTombstone(ctx context.Context, visit func(TenantStatus) error) error {
	var failures error
	for shard := range byte(tenantShards) {
		err := table.Each(ctx, c.rows, backend.Span{Partition: tenantPartition(shard)}, func(stored backend.Row) error {
			row, err := decodeTenantRow(stored.Value)
			if err == nil {
				err = visit(row.status(stored.Name))
			}
			if !errors.Is(err, ErrErased) {
				failures = errors.Join(failures, err)
			}
			return ctx.Err()
		})
		if err != nil {
			return errors.Join(failures, err)
		}
	}
	return failures
}

func eachShard(ctx context.Context, tenant Handle, work func(ctx context.Context, partition string) (int, error)) (int, error) {
	var total atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(shardWorkers)
	for shard := range rowShards {
		group.Go(func() error {
			count, err := work(ctx, shardPartition(tenant, shard))
			total.Add(int64(count))
			return err
		})
	}
	err := group.Wait()
	return int(total.Load()), err
}

// RotateMaster adds a master key version after the given one, unless there is a
// later one already. Rewrap and RetireMasters complete the rotation.
func (c *Custodian) RotateMaster(ctx context.Context, tenantName string, after uint64) error {
	err := c.withTenant(ctx, tenantName, false, func(t *tenant) error {
		next, err := c.newMaster(ctx, t.row.Handle, after+1)
		if err != nil {
			return err
		}
		return c.updateSecrets(ctx, t, func(row *tenantRow, _ *tenantSecrets) bool {
			if row.status(tenantName).Newest != after {
				return false
			}
			row.Masters = append(row.Masters, next)
			row.Rotated, row.Rewrapped = c.node.Now(), 0
			row.Retiring, row.Destroyed = cmp.Or(row.Retiring, row.Destroyed), 0
			return true
		})
	})
	if err != nil {
		return err
	}
	return c.node.Notify(ctx, node.Notice{Topic: node.TopicTenant, Tenant: tenantName})
}

// Rewrap moves all of a tenant's rows to its newest master key, and counts those
// that it moved. It can be interrupted and run again at any point.
func (c *Custodian) Rewrap(ctx context.Context, tenantName string) (moved int, err error) {
	c.tenants.Forget(tenantName)
	err = c.withTenant(ctx, tenantName, false, func(t *tenant) error {
		count, err := eachShard(ctx, t.row.Handle, func(ctx context.Context, partition string) (int, error) {
			return c.rewrapPartition(ctx, t, partition)
		})
		if moved += count; err != nil {
			return err
		}
		_, err = c.updateTenantRow(ctx, tenantName, func(row *tenantRow) error {
			if status := row.status(tenantName); status.Handle == t.row.Handle && status.Newest == t.newest().Version && row.Rewrapped == 0 {
				row.Rewrapped = c.node.Now()
			}
			return row.alive(tenantName)
		})
		return err
	})
	return moved, err
}

func (k *Keyring) rewrapPartition(ctx context.Context, t *tenant, partition string) (moved int, err error) {
	if err := k.raiseGuard(ctx, partition, t.newest().Version); err != nil {
		return 0, err
	}
	// The last scan, which finds nothing, is the proof that nothing is left.
	for found := true; found; {
		found = false
		for rows, err := range table.Pages(ctx, k.rows, backend.Span{Partition: partition, To: rowGuard}) {
			if err != nil {
				return moved, err
			}
			changes, err := k.rewrapChanges(ctx, t, rows)
			if err != nil {
				return moved, err
			}
			if len(changes) == 0 {
				continue
			}
			found = true
			if err := k.rows.Swap(ctx, partition, changes...); err == nil {
				moved += len(changes)
			} else if !errors.Is(err, backend.ErrConflict) {
				return moved, err
			}
		}
	}
	return moved, nil
}

// rewrapChanges moves as many of rows as fit one swap, and at least one if any
// is under an old master key.
func (k *Keyring) rewrapChanges(ctx context.Context, t *tenant, rows []backend.Row) (changes []backend.Change, err error) {
	size := 0
	for _, stored := range rows {
		r, _, err := parseRow(stored)
		if err == nil && (r.version == 0 || r.version == t.newest().Version) {
			continue
		}
		if size += 2 * len(stored.Value); size > backend.MaxSwapBytes/2 && len(changes) > 0 {
			break
		}
		if r, err = k.unwrap(ctx, t, stored); err != nil {
			return nil, err
		}
		changes = append(changes, t.wrap(&r))
	}
	return changes, nil
}

// RetireMasters destroys the master key versions before status.Newest. It does
// nothing unless status says that Rewrap has finished.
func (c *Custodian) RetireMasters(ctx context.Context, status TenantStatus) error {
	if status.Rewrapped == 0 {
		return nil
	}
	_, err := c.updateTenantRow(ctx, status.Name, func(row *tenantRow) error {
		if now := row.status(status.Name); now.Handle != status.Handle || now.Newest != status.Newest {
			return row.alive(status.Name)
		}
		// The KMS goes first: a row without the old versions says that they are gone.
		keep := row.Masters[len(row.Masters)-1]
		if err := c.kms.Retire(ctx, kmsName(row.Handle), keep.Wrapped); err != nil {
			return err
		}
		row.Masters, row.Rewrapped, row.Retiring = []wrappedMaster{keep}, 0, 0
		return nil
	})
	if err != nil {
		return err
	}
	return c.node.Announce(ctx, node.Notice{Topic: node.TopicPurge, Tenant: status.Name})
}
