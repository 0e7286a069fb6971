package keyring

import (
	"context"
	"crypto/cipher"
	"encoding/hex"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/lethe/lethe/internal/cache"
	"github.com/lethe/lethe/internal/input"
	"github.com/lethe/lethe/internal/random"
	"github.com/lethe/lethe/internal/wire"
	"github.com/lethe/lethe/node"
	"github.com/lethe/lethe/subject"
)

// Handle is the random name under which a subject's data is stored.
type Handle [16]byte

// MarshalText writes h in hex.
func (h Handle) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, h[:]), nil }

// UnmarshalText reverses MarshalText.
func (h *Handle) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(h)) {
		return input.Invalid("handle", "is not 32 hex digits")
	}
	_, err := hex.Decode(h[:], text)
	return err
}

// Token is a keyed hash of a subject's id. Records that outlive the subject name
// it by its Token and never by its [Handle], so that they do not link the two.
type Token [16]byte

// MarshalText writes t in hex.
func (t Token) MarshalText() ([]byte, error) { return Handle(t).MarshalText() }

// UnmarshalText reverses MarshalText.
func (t *Token) UnmarshalText(text []byte) error { return (*Handle)(t).UnmarshalText(text) }

// Attribute names a few opaque bytes that another package keeps with an
// identity. They are cached with it and erased with it.
type Attribute uint8

// The attributes. Their values are stored.
const (
	AttributeKind Attribute = iota
	AttributeRegion
	AttributePolicy
	attributeCount
)

// Attributes holds each [Attribute], empty if it is not set.
type Attributes [attributeCount][]byte

// Identity is a subject as it was stored at one moment. It does not change.
type Identity struct {
	// What sealing reads comes first, to share cache lines.
	entry    cache.Entry[subject.Subject, *Identity]
	tenant   atomic.Pointer[tenant]
	ring     *Keyring
	unstored atomic.Uint64 // sampled seals that this node has yet to store
	newest   cipher.AEAD
	keys     []byte // every version, oldest first; empty for a user, and once destroyed
	Handle   Handle
	// Tenant is the handle of the subject's tenant.
	Tenant     Handle
	Generation uint64
	scope      scope

	Subject subject.Subject
	Token   Token
	// BaseSeq is the last seq of the conversation's previous generation.
	BaseSeq    uint64
	Attributes Attributes

	born    bool // made by the load that returned it
	older   atomic.Pointer[olderKey]
	wear    uint64 // sampled seals of the newest key, as stored
	storing atomic.Bool
}

// Format leaves out the id and the keys, whatever the verb.
func (id *Identity) Format(f fmt.State, verb rune) { id.Subject.Format(f, verb) }

// LogValue keeps a log from pairing the token with the handle.
func (id *Identity) LogValue() slog.Value { return id.Subject.LogValue() }

// KeyDestroyed reports whether an erasure has taken the keys and left the link.
func (id *Identity) KeyDestroyed() bool {
	return len(id.keys) == 0 && id.Subject.Kind() != subject.KindUser
}

// Hash returns a keyed hash of text that is unrelated for each pair of id and other.
func (id *Identity) Hash(other Handle, text string) [16]byte {
	var pair [2 * len(other)]byte
	copy(pair[copy(pair[:], id.Handle[:]):], other[:])
	return id.tenant.Load().hash(0, pair[:], text)
}

func (t *tenant) token(s subject.Subject) Token { return t.hash(byte(s.Kind()), nil, s.ID()) }

func appendSubject(dst []byte, s subject.Subject) []byte {
	return wire.AppendBytes(append(dst, byte(s.Kind())), s.ID())
}

func readSubject(r *wire.Reader, tenant string) subject.Subject {
	switch kind, id := subject.Kind(r.Byte()), string(r.Bytes()); kind {
	case subject.KindConversation:
		return subject.Conversation(tenant, id)
	case subject.KindUser:
		return subject.User(tenant, id)
	}
	return subject.Tenant(tenant)
}

func (id *Identity) encode() []byte {
	plain := wire.AppendUints(wire.AppendBytes(appendSubject(slices.Clone(id.Handle[:]), id.Subject), id.keys), id.wear)
	for _, attribute := range id.Attributes {
		plain = wire.AppendBytes(plain, attribute)
	}
	return plain
}

// decodeIdentity fails with ErrNotFound for an absent row and ErrErased for a tombstone.
func (k *Keyring) decodeIdentity(t *tenant, r *row) (id *Identity, err error) {
	switch {
	case r.stored == nil && r.plain == nil:
		return nil, ErrNotFound
	case r.plain == nil:
		return nil, ErrErased
	}
	id = &Identity{
		ring: k, Tenant: t.row.Handle, Token: Token([]byte(r.key.Name[1:])),
		Generation: r.generation, BaseSeq: r.seq,
	}
	id.tenant.Store(t)
	fields := wire.NewReader(r.plain)
	copy(id.Handle[:], fields.Take(16))
	id.Subject, id.keys, id.wear = readSubject(&fields, t.name), fields.Bytes(), fields.Uint()
	if id.scope = scopeConversation; id.Subject.Kind() == subject.KindTenant {
		id.scope = scopeTenant
	}
	for i := 0; i < len(id.Attributes) && len(fields.Rest()) > 0; i++ {
		id.Attributes[i] = fields.Bytes()
	}
	if len(id.keys)%keySize != 0 {
		fields.Fail()
	}
	if err = fields.Err(); err == nil && len(id.keys) >= keySize {
		id.newest, err = newAEAD(id.keys[len(id.keys)-keySize:])
	}
	if err != nil {
		return nil, err
	}
	return id, nil
}

// identity returns a living subject, making it if it is new and create is set.
func (k *Keyring) identity(ctx context.Context, s subject.Subject, create bool) (*Identity, error) {
	if err := k.node.Check(ctx); err != nil {
		return nil, err
	}
	if id, ok := k.identities.Peek(s); ok && id.tenant.Load().usable() {
		return id, nil
	}
	return k.loadIdentity(ctx, s, create, Attributes{})
}

func (k *Keyring) loadIdentity(ctx context.Context, s subject.Subject, create bool, initial Attributes) (*Identity, error) {
	if s != storeSubject {
		if err := s.Validate(); err != nil {
			return nil, err
		}
	}
	id, err := k.identities.Get(ctx, s, func() (id *Identity, err error) {
		err = k.withTenant(ctx, s.Tenant(), create, func(t *tenant) error {
			r, err := k.readRow(ctx, t, rowKey(t.row.Handle, rowIdentity, t.token(s)))
			if err == nil && r.stored == nil && create {
				err = k.createIdentity(ctx, t, &r, s, initial)
			}
			if err != nil {
				return err
			}
			if id, err = k.decodeIdentity(t, &r); err == nil && id.KeyDestroyed() {
				err = ErrErased
			}
			if err != nil {
				return fmt.Errorf("%w: %v", err, s)
			}
			id.born = r.stored == nil
			return k.ensureName(ctx, t, id)
		})
		return id, err
	})
	if err != nil {
		return nil, err
	}
	if _, err := id.currentTenant(ctx); err != nil {
		return nil, err
	}
	return id, nil
}

// createIdentity writes the next generation of s into r, which is absent or a tombstone.
func (k *Keyring) createIdentity(ctx context.Context, t *tenant, r *row, s subject.Subject, initial Attributes) error {
	id := Identity{Subject: s, Handle: random.ID(), Attributes: initial}
	if s.Kind() != subject.KindUser {
		id.keys = random.Bytes(keySize)
	}
	r.generation++
	r.plain = id.encode()
	return k.writeRow(ctx, t, r)
}

// currentTenant returns the usable keys of id's tenant.
func (id *Identity) currentTenant(ctx context.Context) (*tenant, error) {
	t := id.tenant.Load()
	if t.usable() {
		return t, nil
	}
	t, err := id.ring.sameTenant(ctx, t)
	if err == nil {
		id.tenant.Store(t)
	}
	return t, err
}

// updateIdentity changes a subject that is not a tombstone, and tells every
// node, waiting for them if wait is set.
func (k *Keyring) updateIdentity(ctx context.Context, tenantName string, token Token, wait bool, change func(*Identity) error) error {
	err := k.withTenant(ctx, tenantName, false, func(t *tenant) error {
		r, err := k.readRow(ctx, t, rowKey(t.row.Handle, rowIdentity, token))
		if err != nil {
			return err
		}
		id, err := k.decodeIdentity(t, &r)
		if err == nil {
			err = change(id)
		}
		if err != nil {
			return err
		}
		if plain := id.encode(); !slices.Equal(plain, r.plain) {
			r.plain = plain
			return k.writeRow(ctx, t, &r)
		}
		return nil
	})
	notice := node.Notice{Topic: node.TopicIdentity, Tenant: tenantName, Token: token}
	switch {
	case err != nil:
		if mayHaveWritten(err) {
			k.forget(notice)
		}
		return err
	case wait:
		return k.node.Announce(ctx, notice)
	}
	return k.node.Notify(ctx, notice)
}
