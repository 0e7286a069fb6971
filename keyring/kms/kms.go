// Package kms protects tenants' master keys.
//
// An embedded store uses [Local] unless told otherwise. A production store
// needs [SharedRoot] around a cloud KMS key, or package keyring/vault.
package kms

import (
	"context"
	"errors"
)

var (
	// ErrUnavailable means that the KMS could not be reached or refused access.
	ErrUnavailable = errors.New("lethe: the KMS is unreachable or refuses access")

	// ErrUnknownKey means that a key is not there and Lethe has no record of
	// destroying it, or that the key that is there is another one.
	ErrUnknownKey = errors.New("lethe: unknown key")
)

// Name identifies one tenant's key in a KMS: 32 lower-case hex digits, random
// and never used again.
type Name string

// KMS wraps the versions of each tenant's master key. Lethe calls it a few times
// for each tenant, never for a conversation or a message. Implementations are
// safe for concurrent use from many nodes.
type KMS interface {
	// Create makes the named key. No other method may make one.
	Create(ctx context.Context, name Name) error

	// Wrap encrypts secret under a version of the named key that is newer than
	// any that an earlier, finished Wrap used.
	Wrap(ctx context.Context, name Name, secret, associatedData []byte) ([]byte, error)

	// Unwrap reverses Wrap.
	Unwrap(ctx context.Context, name Name, wrapped, associatedData []byte) ([]byte, error)

	// Retire destroys, beyond recovery, each version of the named key that is
	// older than the one that produced keep, a result of Wrap. It is idempotent.
	Retire(ctx context.Context, name Name, keep []byte) error

	// Destroy destroys every version of the named key. It is idempotent.
	Destroy(ctx context.Context, name Name) error

	// Custody says what Retire and Destroy achieve.
	Custody() Custody
}

// Custody says where master keys live, and so what can defeat their destruction.
type Custody string

// The kinds of custody.
const (
	// CustodyLocal is files on this machine. An earlier copy of them still opens
	// what was destroyed since.
	CustodyLocal Custody = "local"
	// CustodyPerTenant is an outside KMS that destroys each tenant's key versions.
	CustodyPerTenant Custody = "per-tenant"
	// CustodySharedRoot is an outside KMS with one key for all tenants. Nothing
	// is destroyed there, so an earlier copy of the wrapped keys still opens.
	CustodySharedRoot Custody = "shared-root"
)
