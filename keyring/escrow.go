package keyring

import (
	"context"
	"errors"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/table"
	"github.com/lethe/lethe/internal/wire"
	"github.com/lethe/lethe/node"
)

func (id *Identity) escrowKey(serial uint64) backend.Key {
	key := rowKey(id.Tenant, rowEscrow, id.Handle)
	key.Name += wire.Ordered(serial)
	return key
}

// Escrow keeps a conversation's share of a bucket past the bucket's destruction.
// It does nothing if the bucket is gone already.
func (c *Custodian) Escrow(ctx context.Context, id *Identity, serial uint64) error {
	return c.withTenant(ctx, id.Subject.Tenant(), false, func(t *tenant) (err error) {
		if serial > t.secrets.LastBucket {
			if t, err = c.reload(ctx, t); err != nil {
				return err
			}
		}
		b, err := c.findBucket(ctx, t, serial)
		if b == nil || t.row.Handle != id.Tenant {
			return err
		}
		r, err := c.readRow(ctx, t, id.escrowKey(serial))
		if err != nil || r.stored != nil {
			return err
		}
		if r.plain, err = b.share(id.Handle); err != nil {
			return err
		}
		return c.writeRow(ctx, t, &r)
	})
}

// Escrowed lists the buckets of which a conversation keeps its share.
func (c *Custodian) Escrowed(ctx context.Context, id *Identity) (serials []uint64, err error) {
	key := rowKey(id.Tenant, rowEscrow, id.Handle)
	err = table.Each(ctx, c.rows, table.Prefix(key.Partition, key.Name), func(row backend.Row) error {
		serials = append(serials, wire.ParseOrdered(row.Name[len(key.Name):]))
		return nil
	})
	return serials, err
}

// DestroyEscrow destroys shares that Escrow kept.
func (c *Custodian) DestroyEscrow(ctx context.Context, id *Identity, serials []uint64) error {
	if len(serials) == 0 {
		return nil
	}
	// Noted first in case of a crash, and again in case a rotation comes between.
	if _, err := c.noteDestruction(ctx, id.Subject.Tenant()); err != nil {
		return err
	}
	for _, serial := range serials {
		err := table.Update(ctx, c.rows, id.escrowKey(serial), func([]byte) ([]byte, error) { return nil, nil })
		if err != nil {
			return err
		}
	}
	_, err := c.noteDestruction(ctx, id.Subject.Tenant())
	return errors.Join(err, c.node.Notify(ctx, node.Notice{Topic: node.TopicTenant, Tenant: id.Subject.Tenant()}))
}
