package kms

import (
	"bytes"
	"context"
	"crypto/cipher"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"sync"

	"github.com/lethe/lethe/backend"
)

// A version's secret is a random key id and key, sealed under the store key.
// What it wraps is laid out as
//
//	format (1) | version (4, big-endian) | key id (8) | nonce, ciphertext, tag
const (
	localFormat = 1
	keyIDBytes  = 8
	prefixBytes = 1 + 4 + keyIDBytes
)

// Local keeps a random AES-256 key for each name and version in secrets, which
// only one KMS may use at a time. Whoever can read secrets can open everything.
//
// The result also has a method Check(context.Context) error, which finds a
// missing or wrong passphrase before the first key is needed.
func Local(secrets backend.SecretStore) KMS { return &local{secrets: secrets} }

// LocalWithPassphrase is [Local] with the keys encrypted under a passphrase,
// which must not be empty. The first call stretches it with Argon2id, using
// 64 MiB of memory. To protect existing keys, use [ChangePassphrase].
func LocalWithPassphrase(secrets backend.SecretStore, passphrase string) KMS {
	l := &local{secrets: secrets, passphrase: passphrase}
	if passphrase == "" {
		l.refusal = passphraseError("it is empty")
	}
	return l
}

type local struct {
	secrets    backend.SecretStore
	passphrase string

	mu       sync.Mutex  // held for a whole call, so that Wrap cannot outlive Destroy
	storeKey cipher.AEAD // nil until unlocked
	refusal  error       // kept so that a wrong passphrase is stretched only once
}

func (*local) Custody() Custody { return CustodyLocal }

// Format keeps the passphrase out of a printed configuration.
func (*local) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, "kms.Local") }

// Check reports whether the passphrase, or the lack of one, fits the stored keys.
func (l *local) Check(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.unlock(ctx)
}

func (l *local) Create(ctx context.Context, name Name) error {
	return l.withVersions(ctx, name, func(versions []uint32) error {
		if len(versions) > 0 {
			return nil
		}
		if l.storeKey == nil {
			key := randomBytes(keyBytes)
			defer clear(key)
			if err := writeStoreKey(ctx, l.secrets, 1, key, l.passphrase); err != nil {
				return err
			}
			var err error
			if l.storeKey, err = newAEAD(key); err != nil {
				return err
			}
		}
		_, err := l.addVersion(ctx, name, 1)
		return err
	})
}

func (l *local) Wrap(ctx context.Context, name Name, secret, associatedData []byte) (wrapped []byte, err error) {
	err = l.withVersions(ctx, name, func(versions []uint32) error {
		if len(versions) == 0 || l.storeKey == nil {
			return ErrUnknownKey
		}
		newest := versions[len(versions)-1]
		if newest == math.MaxUint32 {
			return fmt.Errorf("%w: a local key has no version left", backend.ErrCorrupt)
		}
		key, err := l.addVersion(ctx, name, newest+1)
		if err != nil {
			return err
		}
		wrapped = key.aead.Seal(slices.Clone(key.prefix), nil, secret, associatedData)
		return nil
	})
	return wrapped, err
}

func (l *local) Unwrap(ctx context.Context, name Name, wrapped, associatedData []byte) (secret []byte, err error) {
	err = l.withVersions(ctx, name, func([]uint32) error {
		key, err := l.keyOf(ctx, name, wrapped)
		if err != nil {
			return err
		}
		if secret, err = key.aead.Open(nil, nil, wrapped[prefixBytes:], associatedData); err != nil {
			return fmt.Errorf("%w: the wrapped key does not open here", ErrUnknownKey)
		}
		return nil
	})
	return secret, err
}

func (l *local) Retire(ctx context.Context, name Name, keep []byte) error {
	return l.withVersions(ctx, name, func(versions []uint32) error {
		kept, err := versionOf(keep)
		if err != nil {
			return err
		}
		older, _ := slices.BinarySearch(versions, kept)
		if older == 0 {
			return nil
		}
		// Nothing goes unless the key that replaces it is there and readable.
		if _, err := l.keyOf(ctx, name, keep); err != nil {
			return err
		}
		return shred(ctx, l.secrets, string(name), versions[:older])
	})
}

func (l *local) Destroy(ctx context.Context, name Name) error {
	return l.withVersions(ctx, name, func(versions []uint32) error {
		return shred(ctx, l.secrets, string(name), versions)
	})
}

func (l *local) withVersions(ctx context.Context, name Name, use func(versions []uint32) error) error {
	if err := name.Validate(); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.unlock(ctx); err != nil {
		return err
	}
	versions, err := l.secrets.Versions(ctx, string(name))
	if err != nil {
		return storageError(err)
	}
	return use(versions)
}

// unlock loads the store key, if there is one yet.
func (l *local) unlock(ctx context.Context) error {
	switch {
	case l.secrets == nil:
		return fmt.Errorf("%w: this backend has no place for local keys", ErrUnavailable)
	case l.refusal != nil:
		return l.refusal
	case ctx.Err() != nil:
		return unavailable(ctx.Err())
	case l.storeKey != nil:
		return nil
	}
	key, _, err := readStoreKey(ctx, l.secrets, l.passphrase)
	if errors.Is(err, ErrPassphrase) {
		l.refusal = err
	}
	if err != nil || key == nil {
		return err
	}
	defer clear(key)
	l.storeKey, err = newAEAD(key)
	return err
}

// localKey is one version of a name's key.
type localKey struct {
	prefix []byte // of all that it wraps
	aead   cipher.AEAD
}

func newLocalKey(version uint32, material []byte) (localKey, error) {
	aead, err := newAEAD(material[keyIDBytes:])
	prefix := binary.BigEndian.AppendUint32([]byte{localFormat}, version)
	return localKey{prefix: append(prefix, material[:keyIDBytes]...), aead: aead}, err
}

func (l *local) addVersion(ctx context.Context, name Name, version uint32) (localKey, error) {
	material := randomBytes(keyIDBytes + keyBytes)
	defer clear(material)
	sealed := l.storeKey.Seal(nil, nil, material, placeOf(name, version))
	if err := l.secrets.Create(ctx, string(name), version, sealed); err != nil {
		return localKey{}, storageError(err)
	}
	return newLocalKey(version, material)
}

// keyOf returns the key that produced wrapped.
func (l *local) keyOf(ctx context.Context, name Name, wrapped []byte) (localKey, error) {
	version, err := versionOf(wrapped)
	if err != nil {
		return localKey{}, err
	}
	sealed, err := l.secrets.Read(ctx, string(name), version)
	if err != nil {
		return localKey{}, storageError(err)
	}
	if sealed == nil || l.storeKey == nil {
		return localKey{}, ErrUnknownKey
	}
	material, err := l.storeKey.Open(nil, nil, sealed, placeOf(name, version))
	defer clear(material)
	if err != nil || len(material) != keyIDBytes+keyBytes {
		return localKey{}, fmt.Errorf("%w: a local key is damaged or belongs to another store", ErrUnknownKey)
	}
	key, err := newLocalKey(version, material)
	if err == nil && !bytes.HasPrefix(wrapped, key.prefix) {
		return localKey{}, fmt.Errorf("%w: the local key is another one", ErrUnknownKey)
	}
	return key, err
}

func versionOf(wrapped []byte) (uint32, error) {
	if len(wrapped) < prefixBytes || wrapped[0] != localFormat {
		return 0, fmt.Errorf("%w: it was not wrapped by a local key", ErrUnknownKey)
	}
	return binary.BigEndian.Uint32(wrapped[1:]), nil
}

func placeOf(name Name, version uint32) []byte {
	return binary.BigEndian.AppendUint32([]byte(name), version)
}

func shred(ctx context.Context, secrets backend.SecretStore, owner string, versions []uint32) error {
	for _, version := range versions {
		if err := secrets.Shred(ctx, owner, version); err != nil {
			return storageError(err)
		}
	}
	return nil
}

// storageError keeps failures that waiting cannot cure apart from ErrUnavailable.
func storageError(err error) error {
	if errors.Is(err, backend.ErrCorrupt) || errors.Is(err, backend.ErrNewerFormat) || errors.Is(err, backend.ErrClosed) {
		return err
	}
	return unavailable(err)
}
