package keyring

import (
	"context"
	"crypto/cipher"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/input"
	"github.com/lethe/lethe/internal/wire"
	"github.com/lethe/lethe/subject"
)

const (
	// MaxOverhead is the most that sealing adds to a plaintext.
	MaxOverhead = 2 + 4*binary.MaxVarintLen64 + aeadOverhead
	// MaxPlaintext is the longest plaintext or header.
	MaxPlaintext = 64 << 20

	nonceSize    = 12
	aeadOverhead = nonceSize + 16
)

// Binding is where a ciphertext belongs. It opens only with the same Binding.
type Binding struct {
	// Owner is the tenant or conversation whose erasure erases the data.
	Owner subject.Subject
	// Purpose keeps one use of a key apart from others, such as "drafts". Required.
	Purpose string
	// Seq is a position, if the data has one.
	Seq uint64
	// Header is authenticated, but neither encrypted nor stored.
	Header []byte
}

func (b *Binding) validate() error {
	switch {
	case b.Owner.Kind() == subject.KindUser:
		return input.Invalid("owner", "is a user; only tenants and conversations have keys")
	case b.Purpose == "":
		return input.Invalid("purpose", "is empty")
	}
	return input.AtMost("purpose and header", len(b.Purpose)+len(b.Header), MaxPlaintext)
}

// domain keeps a host's ciphertexts and Lethe's own from standing in for each other.
type domain byte

const (
	domainHost  domain = 1
	domainLethe domain = 2
)

// aadBuffers keeps sealing free of allocation: a buffer that goes to a
// cipher.AEAD cannot stay on the stack.
var aadBuffers = sync.Pool{New: func() any { return new([512]byte) }}

func (id *Identity) appendAAD(dst, keyID []byte, d domain, b *Binding) []byte {
	dst = append(append(dst, keyID...), byte(d))
	dst = append(append(dst, id.Tenant[:]...), id.Handle[:]...)
	dst = wire.AppendBytes(binary.AppendUvarint(dst, b.Seq), b.Purpose)
	return append(dst, b.Header...)
}

func (id *Identity) version() uint64 { return uint64(len(id.keys) / keySize) }

func (id *Identity) seal(ctx context.Context, dst, plaintext []byte, d domain, b *Binding, bucket uint64) (sealed []byte, err error) {
	if len(plaintext) > MaxPlaintext {
		return nil, input.AtMost("plaintext", len(plaintext), MaxPlaintext)
	}
	if err := id.countSeal(); err != nil {
		return nil, err
	}
	key := keyID{id.scope, id.tenant.Load().row.Generation, id.Generation, id.version(), bucket}
	aead := id.newest
	if bucket != 0 {
		key.scope = scopeEphemeral
		if aead, err = id.bucketKey(ctx, key.version, bucket); err != nil {
			return nil, err
		}
	}
	start := len(dst)
	dst = key.appendTo(dst)
	buffer := aadBuffers.Get().(*[512]byte)
	dst = aead.Seal(dst, nil, plaintext, id.appendAAD(buffer[:0], dst[start:], d, b))
	aadBuffers.Put(buffer)
	return dst, nil
}

// open appends a host's plaintext to dst, and decrypts Lethe's own in place.
func (id *Identity) open(ctx context.Context, dst, ciphertext []byte, d domain, b *Binding) ([]byte, error) {
	var key keyID
	keyLen, err := key.parse(ciphertext)
	if err != nil {
		return nil, err
	}
	aead := id.newest
	if key != (keyID{id.scope, id.tenant.Load().row.Generation, id.Generation, id.version(), 0}) {
		if d == domainHost && key.scope == scopeEphemeral {
			return nil, ErrTampered
		}
		if aead, err = id.findKey(ctx, key); err != nil {
			return nil, err
		}
	}
	if d == domainLethe {
		dst = ciphertext[keyLen:keyLen]
	}
	buffer := aadBuffers.Get().(*[512]byte)
	dst, err = aead.Open(dst, nil, ciphertext[keyLen:], id.appendAAD(buffer[:0], ciphertext[:keyLen], d, b))
	aadBuffers.Put(buffer)
	if err != nil {
		return nil, ErrTampered
	}
	return dst, nil
}

// olderKey is the superseded version that was used last.
type olderKey struct {
	version uint64
	aead    cipher.AEAD
}

// findKey returns any key but the newest plain one.
func (id *Identity) findKey(ctx context.Context, key keyID) (cipher.AEAD, error) {
	tenantGeneration := id.tenant.Load().row.Generation
	switch {
	case key.scope != id.scope && (key.scope != scopeEphemeral || id.scope != scopeConversation):
		return nil, ErrTampered
	case key.tenantGeneration < tenantGeneration, key.tenantGeneration == tenantGeneration && key.generation < id.Generation:
		return nil, fmt.Errorf("%w: an earlier generation of %v", ErrErased, id.Subject)
	case key.tenantGeneration > tenantGeneration, key.generation > id.Generation:
		return nil, fmt.Errorf("%w: a later generation of %v", ErrUnknownKey, id.Subject)
	case key.version > id.version():
		// Another node has rotated, and its notice is still on the way.
		current, err := (&Custodian{id.ring}).Reread(ctx, id)
		if err != nil {
			return nil, err
		}
		if key.version > current.version() {
			return nil, fmt.Errorf("%w: version %d of the key of %v", ErrUnknownKey, key.version, id.Subject)
		}
		id.ring.identities.Forget(id.Subject)
		return current.findKey(ctx, key)
	case key.scope == scopeEphemeral:
		return id.bucketKey(ctx, key.version, key.bucket)
	}
	if older := id.older.Load(); older != nil && older.version == key.version {
		return older.aead, nil
	}
	aead, err := newAEAD(id.key(key.version))
	if err == nil {
		id.older.Store(&olderKey{key.version, aead})
	}
	return aead, err
}

func (id *Identity) key(version uint64) []byte { return id.keys[(version-1)*keySize:][:keySize] }

// Seal encrypts plaintext, appends the result to dst and returns it. With
// [MaxOverhead] bytes to spare in dst beyond the plaintext, the key cached, and
// at most 400 bytes of purpose and header, it does not allocate. The owner's key
// is made on first use.
func (k *Keyring) Seal(ctx context.Context, dst, plaintext []byte, b Binding) ([]byte, error) {
	id, err := k.owner(ctx, &b, true)
	if err != nil {
		return nil, err
	}
	if overlaps(dst, plaintext) {
		plaintext = slices.Clone(plaintext)
	}
	if overlaps(dst, b.Header) {
		b.Header = slices.Clone(b.Header)
	}
	return id.seal(ctx, dst, plaintext, domainHost, &b, 0)
}

// Open decrypts what Seal made, appends the plaintext to dst and returns it. It
// fails with [ErrErased], [ErrTampered], [ErrUnknownKey] or [ErrKMSUnavailable].
func (k *Keyring) Open(ctx context.Context, dst, ciphertext []byte, b Binding) ([]byte, error) {
	id, err := k.owner(ctx, &b, false)
	if err != nil {
		if errors.Is(err, ErrNotFound) {
			err = k.explainAbsence(ctx, b.Owner, ciphertext)
		}
		return nil, err
	}
	if overlaps(dst, ciphertext) {
		ciphertext = slices.Clone(ciphertext)
	}
	return id.open(ctx, dst, ciphertext, domainHost, &b)
}

// explainAbsence says why an owner has no key for a ciphertext. A revived tenant
// has no tombstones of its earlier conversations.
func (k *Keyring) explainAbsence(ctx context.Context, owner subject.Subject, ciphertext []byte) error {
	var key keyID
	if _, err := key.parse(ciphertext); err != nil {
		return err
	}
	t, err := k.tenant(ctx, owner.Tenant(), false)
	switch {
	case err == nil && key.tenantGeneration < t.row.Generation:
		return fmt.Errorf("%w: an earlier generation of tenant %q", ErrErased, t.name)
	case err != nil && !errors.Is(err, ErrNotFound):
		return err
	}
	return fmt.Errorf("%w: %v has none", ErrUnknownKey, owner)
}

func (k *Keyring) owner(ctx context.Context, b *Binding, create bool) (*Identity, error) {
	if err := b.validate(); err != nil {
		return nil, err
	}
	if b.Owner.Tenant() == storeSubject.Tenant() {
		return nil, b.Owner.Validate()
	}
	return k.identity(ctx, b.Owner, create)
}

// Seal is Keyring.Seal for Lethe's own records, ignoring b.Owner. A bucket other
// than 0, from [Identity.Bucket], selects a time-bucket key. The spare capacity
// of dst must not overlap plaintext.
func (id *Identity) Seal(ctx context.Context, dst, plaintext []byte, b *Binding, bucket uint64) ([]byte, error) {
	return id.seal(ctx, dst, plaintext, domainLethe, b, bucket)
}

// Open reverses Identity.Seal, overwriting ciphertext.
func (id *Identity) Open(ctx context.Context, ciphertext []byte, b *Binding) ([]byte, error) {
	return id.open(ctx, nil, ciphertext, domainLethe, b)
}

// SealInternal encrypts one of Lethe's own records under the store's key, which
// no erasure destroys.
func (c *Custodian) SealInternal(ctx context.Context, purpose string, plaintext []byte) ([]byte, error) {
	id, err := c.identity(ctx, storeSubject, false)
	if err != nil {
		return nil, err
	}
	return id.Seal(ctx, nil, plaintext, &Binding{Purpose: purpose}, 0)
}

// OpenInternal reverses SealInternal.
func (c *Custodian) OpenInternal(ctx context.Context, purpose string, sealed []byte) ([]byte, error) {
	id, err := c.identity(ctx, storeSubject, false)
	if err != nil {
		return nil, err
	}
	plaintext, err := id.Open(ctx, slices.Clone(sealed), &Binding{Purpose: purpose})
	if errors.Is(err, ErrErased) {
		return nil, backend.ErrCorrupt // the store's key has one generation
	}
	return plaintext, err
}
