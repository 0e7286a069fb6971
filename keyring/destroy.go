package keyring

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/input"
	"github.com/lethe/lethe/internal/table"
	"github.com/lethe/lethe/internal/wire"
	"github.com/lethe/lethe/node"
	"github.com/lethe/lethe/subject"
)

// DestroyKey destroys every version of a conversation's key. When it returns,
// no node seals or opens with them. The link from the id to the handle stays
// until DestroyLink, so that the rest of an erasure can still find the data.
func (c *Custodian) DestroyKey(ctx context.Context, tenantName string, token Token) error {
	return c.updateIdentity(ctx, tenantName, token, true, func(id *Identity) error {
		id.keys, id.Attributes = nil, Attributes{}
		return nil
	})
}

// DestroyLink leaves two tombstones that have nothing in common: one for a
// subject's id, with the last seq that it used, and one for its handle. It
// returns the newest master key version that may still open old copies of them.
func (c *Custodian) DestroyLink(ctx context.Context, tenantName string, token Token, lastSeq uint64) (version uint64, err error) {
	err = c.withTenant(ctx, tenantName, false, func(t *tenant) error {
		r, err := c.readRow(ctx, t, rowKey(t.row.Handle, rowIdentity, token))
		if err != nil || r.tombstone() {
			return err
		}
		id, err := c.decodeIdentity(t, &r)
		if err != nil {
			return err
		}
		escrow := rowKey(id.Tenant, rowEscrow, id.Handle)
		if _, err := table.Clear(ctx, c.rows, table.Prefix(escrow.Partition, escrow.Name)); err != nil {
			return err
		}
		back, err := c.readRow(ctx, t, rowKey(id.Tenant, rowName, id.Handle))
		if err != nil {
			return err
		}
		back.plain = nil
		if err := c.writeRow(ctx, t, &back); err != nil {
			return err
		}
		r.plain, r.seq = nil, max(r.seq, lastSeq)
		return c.writeRow(ctx, t, &r)
	})
	if err != nil {
		return 0, err
	}
	if err := c.node.Notify(ctx, node.Notice{Topic: node.TopicIdentity, Tenant: tenantName, Token: token}); err != nil {
		return 0, err
	}
	return c.noteDestruction(ctx, tenantName)
}

func (row *tenantRow) noteDestruction(now backend.Time) {
	if row.Destroyed == 0 {
		row.Destroyed = now
	}
}

// noteDestruction calls for a rotation, which makes a destruction final.
func (k *Keyring) noteDestruction(ctx context.Context, tenantName string) (version uint64, err error) {
	_, err = k.updateTenantRow(ctx, tenantName, func(row *tenantRow) error {
		if err := row.alive(tenantName); err != nil {
			return err
		}
		row.noteDestruction(k.node.Now())
		version = row.Masters[len(row.Masters)-1].Version
		return nil
	})
	return version, err
}

// DestroyTenant replaces one generation of a tenant by a tombstone and destroys
// its master keys. When it returns, no node uses any of the tenant's keys.
func (c *Custodian) DestroyTenant(ctx context.Context, tenantName string, handle Handle) error {
	if err := input.ID("tenant", tenantName); err != nil {
		return err
	}
	_, err := c.updateTenantRow(ctx, tenantName, func(row *tenantRow) error {
		if row.Handle == handle {
			*row = tenantRow{Generation: row.Generation, Handle: handle, Erased: true}
		}
		return row.known(tenantName)
	})
	if err != nil {
		return err
	}
	if err := c.node.Announce(ctx, node.Notice{Topic: node.TopicPurge, Tenant: tenantName}); err != nil {
		return err
	}
	return c.kms.Destroy(ctx, kmsName(handle))
}

func (row *tenantRow) known(name string) error {
	if row.Generation == 0 {
		return row.alive(name)
	}
	return nil
}

// PurgeTenant deletes the wrapped rows of a destroyed tenant, and counts them.
func (c *Custodian) PurgeTenant(ctx context.Context, handle Handle) (int, error) {
	err := table.Each(ctx, c.rows, backend.Span{Partition: shelfPartition(handle)}, func(row backend.Row) error {
		return c.rows.Put(ctx, backend.Row{Key: row.Key})
	})
	if err != nil {
		return 0, err
	}
	return eachShard(ctx, handle, func(ctx context.Context, partition string) (int, error) {
		if err := c.raiseGuard(ctx, partition, math.MaxUint64); err != nil {
			return 0, err
		}
		return table.Clear(ctx, c.rows, backend.Span{Partition: partition, To: rowGuard})
	})
}

func (k *Keyring) raiseGuard(ctx context.Context, partition string, version uint64) error {
	return table.Update(ctx, k.rows, backend.Key{Partition: partition, Name: rowGuard}, func(old []byte) ([]byte, error) {
		r := wire.NewReader(old)
		return wire.AppendUints(nil, max(version, r.Uint())), nil
	})
}

// Revive gives an erased id a new generation, with a new handle and new keys.
func (c *Custodian) Revive(ctx context.Context, s subject.Subject) error {
	if err := s.Validate(); err != nil {
		return err
	}
	notErased := input.Invalid(s.Kind().String(), "is not erased")
	if s.Kind() == subject.KindTenant {
		row, err := c.readTenantRow(ctx, s.Tenant())
		if err != nil {
			return err
		}
		if !row.Erased {
			return notErased
		}
		_, err = c.createTenant(ctx, s.Tenant(), row.Generation+1)
		return err
	}
	err := c.withTenant(ctx, s.Tenant(), false, func(t *tenant) error {
		r, err := c.readRow(ctx, t, rowKey(t.row.Handle, rowIdentity, t.token(s)))
		if err != nil {
			return err
		}
		if !r.tombstone() {
			return notErased
		}
		return c.createIdentity(ctx, t, &r, s, Attributes{})
	})
	if errors.Is(err, ErrNotFound) {
		return fmt.Errorf("%w: %w", notErased, err)
	}
	return err
}
