package keyring

import (
	"context"
	"slices"

	"github.com/lethe/lethe/subject"
)

// Lookup returns a living subject, or fails with ErrNotFound or ErrErased.
func (c *Custodian) Lookup(ctx context.Context, s subject.Subject) (*Identity, error) {
	return c.external(ctx, s, false)
}

// Ensure is Lookup that makes a subject, and its tenant, on first use.
func (c *Custodian) Ensure(ctx context.Context, s subject.Subject) (*Identity, error) {
	return c.external(ctx, s, true)
}

// Existing is Lookup that also finds a tenant which has sealed nothing of its own.
func (c *Custodian) Existing(ctx context.Context, s subject.Subject) (*Identity, error) {
	if s.Kind() == subject.KindTenant {
		if _, err := c.Tenant(ctx, s.Tenant()); err != nil {
			return nil, err
		}
	}
	return c.external(ctx, s, s.Kind() == subject.KindTenant)
}

// external is identity for a subject that a caller named.
func (k *Keyring) external(ctx context.Context, s subject.Subject, create bool) (*Identity, error) {
	if s.Tenant() == storeSubject.Tenant() {
		return nil, s.Validate()
	}
	return k.identity(ctx, s, create)
}

// Cached returns a living subject if that takes no reading, and otherwise nil.
// The caller has checked the node's lease.
func (c *Custodian) Cached(s subject.Subject) *Identity {
	if id, ok := c.identities.Peek(s); ok && s != storeSubject && id.tenant.Load().usable() {
		return id
	}
	return nil
}

// SetAttributes makes a subject if it is new, and changes its attributes on
// every node. It calls change, perhaps several times, with what is stored.
func (c *Custodian) SetAttributes(ctx context.Context, s subject.Subject, change func(*Attributes) error) error {
	var initial Attributes
	if err := s.Validate(); err != nil {
		return err
	}
	if err := change(&initial); err != nil {
		return err
	}
	c.identities.Forget(s)
	id, err := c.loadIdentity(ctx, s, true, initial)
	if err != nil {
		return err
	}
	// A subject that was born with its attributes is cached nowhere without them.
	if slices.EqualFunc(id.Attributes[:], initial[:], slices.Equal) && id.born {
		return nil
	}
	return c.updateIdentity(ctx, s.Tenant(), id.Token, true, func(id *Identity) error {
		if id.KeyDestroyed() {
			return ErrErased
		}
		return change(&id.Attributes)
	})
}

// Token returns a subject's token, making its tenant if that is new.
func (c *Custodian) Token(ctx context.Context, s subject.Subject) (token Token, err error) {
	if err := s.Validate(); err != nil {
		return token, err
	}
	err = c.withTenant(ctx, s.Tenant(), true, func(t *tenant) error {
		token = t.token(s)
		return nil
	})
	return token, err
}

// ByToken reads a subject from storage, also one whose key has been destroyed.
// It fails with ErrNotFound, or with ErrErased once the link is gone too.
func (c *Custodian) ByToken(ctx context.Context, tenantName string, token Token) (id *Identity, err error) {
	err = c.withTenant(ctx, tenantName, false, func(t *tenant) error {
		r, err := c.readRow(ctx, t, rowKey(t.row.Handle, rowIdentity, token))
		if err == nil {
			id, err = c.decodeIdentity(t, &r)
		}
		return err
	})
	return id, err
}
