package kms

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/crypto/argon2"

	"github.com/lethe/lethe/backend"
)

// ErrPassphrase means that the passphrase for the local keys is wrong or
// missing, or that they have none. It comes together with [ErrUnavailable].
var ErrPassphrase = errors.New("lethe: the passphrase does not fit the local keys")

// The store key encrypts all other local keys, so that a change of passphrase is
// one atomic write. Its newest version counts, and is one of
//
//	storeKeyBare   (1) | key (32)                           | SHA-256 of the rest
//	storeKeySealed (1) | salt (16) | nonce, key (32), tag   | SHA-256 of the rest
//
// The checksum tells damage from a wrong passphrase.
const (
	storeKeyOwner = "store-key"

	storeKeyBare   = 1
	storeKeySealed = 2

	keyBytes       = 32
	saltBytes      = 16
	sealedKeyBytes = 12 + keyBytes + 16
)

// The second set of parameters that RFC 9106 recommends.
const (
	argonPasses    = 3
	argonMemoryKiB = 64 << 10
	argonLanes     = 4
)

// ChangePassphrase sets, changes or removes the passphrase of the local keys in
// secrets; the empty string stands for none. After a crash one of the two
// passphrases works, and the same call can be repeated.
//
// The keys themselves stay the same, so an earlier copy of secrets, with its
// passphrase, also opens later copies.
func ChangePassphrase(ctx context.Context, secrets backend.SecretStore, current, next string) error {
	if secrets == nil {
		return errors.New("lethe: this backend has no local keys")
	}
	key, version, err := readStoreKey(ctx, secrets, current)
	if errors.Is(err, ErrPassphrase) {
		if key, _, retryErr := readStoreKey(ctx, secrets, next); retryErr == nil {
			clear(key)
			return nil
		}
	}
	if err != nil {
		return err
	}
	if key == nil {
		return fmt.Errorf("%w: there are no local keys yet", ErrUnknownKey)
	}
	defer clear(key)
	if err := writeStoreKey(ctx, secrets, version+1, key, next); err != nil {
		return err
	}
	return shred(ctx, secrets, storeKeyOwner, []uint32{version})
}

// readStoreKey returns nil if there is no store key. It shreds the versions that
// an interrupted change of passphrase left behind.
func readStoreKey(ctx context.Context, secrets backend.SecretStore, passphrase string) (key []byte, version uint32, err error) {
	versions, err := secrets.Versions(ctx, storeKeyOwner)
	if err != nil {
		return nil, 0, storageError(err)
	}
	if len(versions) == 0 {
		return nil, 0, nil
	}
	newest := len(versions) - 1
	stored, err := secrets.Read(ctx, storeKeyOwner, versions[newest])
	if err != nil {
		return nil, 0, storageError(err)
	}
	defer clear(stored)
	if key, err = openStoreKey(stored, passphrase); err != nil {
		return nil, 0, err
	}
	if err := shred(ctx, secrets, storeKeyOwner, versions[:newest]); err != nil {
		return nil, 0, err
	}
	return key, versions[newest], nil
}

func openStoreKey(stored []byte, passphrase string) ([]byte, error) {
	end := len(stored) - sha256.Size
	if end < 1 || sha256.Sum256(stored[:end]) != [sha256.Size]byte(stored[end:]) {
		return nil, fmt.Errorf("%w: the local store key", backend.ErrCorrupt)
	}
	switch kind, body := stored[0], stored[1:end]; {
	case kind == storeKeyBare && len(body) == keyBytes:
		if passphrase != "" {
			return nil, passphraseError("they have no passphrase; set one with ChangePassphrase")
		}
		return slices.Clone(body), nil
	case kind == storeKeySealed && len(body) == saltBytes+sealedKeyBytes:
		if passphrase == "" {
			return nil, passphraseError("they need one")
		}
		aead, err := stretch(passphrase, body[:saltBytes])
		if err != nil {
			return nil, err
		}
		key, err := aead.Open(nil, nil, body[saltBytes:], nil)
		if err != nil {
			return nil, passphraseError("it is wrong")
		}
		return key, nil
	default:
		return nil, fmt.Errorf("%w: the local store key", backend.ErrNewerFormat)
	}
}

func writeStoreKey(ctx context.Context, secrets backend.SecretStore, version uint32, key []byte, passphrase string) error {
	var body []byte
	if passphrase == "" {
		body = slices.Concat([]byte{storeKeyBare}, key)
	} else {
		salt := randomBytes(saltBytes)
		aead, err := stretch(passphrase, salt)
		if err != nil {
			return err
		}
		body = aead.Seal(slices.Concat([]byte{storeKeySealed}, salt), nil, key, nil)
	}
	defer clear(body)
	sum := sha256.Sum256(body)
	stored := slices.Concat(body, sum[:])
	defer clear(stored)
	if err := secrets.Create(ctx, storeKeyOwner, version, stored); err != nil {
		return storageError(err)
	}
	return nil
}

func stretch(passphrase string, salt []byte) (cipher.AEAD, error) {
	key := argon2.IDKey([]byte(passphrase), salt, argonPasses, argonMemoryKiB, argonLanes, keyBytes)
	defer clear(key)
	return newAEAD(key)
}

type passphraseError string

func (e passphraseError) Error() string { return ErrPassphrase.Error() + ": " + string(e) }
func (passphraseError) Unwrap() []error { return []error{ErrPassphrase, ErrUnavailable} }

func newAEAD(key []byte) (cipher.AEAD, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

func randomBytes(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.Read(b) // It never returns an error.
	return b
}
