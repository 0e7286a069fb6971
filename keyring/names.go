package keyring

import (
	"context"
	"encoding/hex"
	"fmt"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/table"
	"github.com/lethe/lethe/internal/wire"
	"github.com/lethe/lethe/subject"
)

// name is what a handle stands for.
type name struct {
	subject subject.Subject // just the tenant once erased
	token   Token
	erased  bool
}

// ensureName stores the way back from id's handle. It comes after the identity's
// own row, so that a crash leaves no id that an erasure could not find.
func (k *Keyring) ensureName(ctx context.Context, t *tenant, id *Identity) error {
	n, err := k.names.Get(ctx, id.Handle, func() (name, error) {
		r, err := k.readRow(ctx, t, rowKey(t.row.Handle, rowName, id.Handle))
		if r.tombstone() {
			return erasedName(t.name), err
		}
		if err == nil && r.stored == nil {
			r.plain = appendSubject(nil, id.Subject)
			err = k.writeRow(ctx, t, &r)
		}
		return name{subject: id.Subject, token: id.Token}, err
	})
	if err == nil && n.erased {
		return fmt.Errorf("%w: %v", ErrErased, id.Subject)
	}
	return err
}

func erasedName(tenant string) name { return name{subject: subject.Tenant(tenant), erased: true} }

func (k *Keyring) name(ctx context.Context, tenantName string, tenantHandle, handle Handle) (name, error) {
	return k.names.Get(ctx, handle, func() (n name, err error) {
		err = k.withTenant(ctx, tenantName, false, func(t *tenant) error {
			if t.row.Handle != tenantHandle {
				return fmt.Errorf("%w: tenant %q", ErrErased, tenantName)
			}
			key := rowKey(tenantHandle, rowName, handle)
			stored, err := table.Get(ctx, k.rows, key)
			if err != nil {
				return err
			}
			r, err := k.unwrap(ctx, t, backend.Row{Key: key, Value: stored})
			switch {
			case err != nil:
				return err
			case stored == nil:
				// A tenant's erasure deletes these rows after it has left its tombstone.
				if _, err := k.reload(ctx, t); err != nil {
					return err
				}
				return fmt.Errorf("%w: the data names a subject that the keys do not have", ErrUnknownKey)
			case r.tombstone():
				n = erasedName(tenantName)
				return nil
			}
			fields := wire.NewReader(r.plain)
			n.subject = readSubject(&fields, tenantName)
			n.token = t.token(n.subject)
			return fields.Err()
		})
		return n, err
	})
}

// NameOf returns the id of another subject in id's tenant. For one that was
// erased it returns a stable pseudonym.
func (id *Identity) NameOf(ctx context.Context, handle Handle) (string, error) {
	n, ok := id.ring.names.Peek(handle)
	if !ok {
		var err error
		if n, err = id.ring.name(ctx, id.Subject.Tenant(), id.Tenant, handle); err != nil {
			return "", err
		}
	}
	if n.erased {
		return "erased-" + hex.EncodeToString(handle[:]), nil
	}
	return n.subject.ID(), nil
}

// ByHandle returns the living subject that has a handle, or fails with ErrErased.
func (c *Custodian) ByHandle(ctx context.Context, tenant, handle Handle) (*Identity, error) {
	tenantName, err := c.TenantName(ctx, tenant)
	if err != nil {
		return nil, err
	}
	n, err := c.name(ctx, tenantName, tenant, handle)
	if err != nil {
		return nil, err
	}
	if n.erased {
		return nil, ErrErased
	}
	id, err := c.identity(ctx, n.subject, false)
	if err == nil && id.Handle != handle {
		return nil, ErrErased
	}
	return id, err
}

// Reread returns id as it is stored now, bypassing every cache.
func (c *Custodian) Reread(ctx context.Context, id *Identity) (*Identity, error) {
	row, err := c.readTenantRow(ctx, id.Subject.Tenant())
	if err != nil {
		return nil, err
	}
	var current *Identity
	if !row.Erased && row.Handle == id.Tenant {
		if current, err = c.ByToken(ctx, id.Subject.Tenant(), id.Token); err != nil {
			return nil, err
		}
	}
	if current == nil || current.Handle != id.Handle || current.KeyDestroyed() {
		return nil, fmt.Errorf("%w: %v", ErrErased, id.Subject)
	}
	return current, nil
}
