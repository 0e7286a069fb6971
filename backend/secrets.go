package backend

import "context"

// SecretStore keeps small secrets where they can really be removed, which a
// [Table] cannot promise. An owner is 1 to 64 lower-case letters, digits or
// hyphens.
type SecretStore interface {
	// Create stores a new version whole or not at all. It returns ErrConflict if
	// the version exists.
	Create(ctx context.Context, owner string, version uint32, secret []byte) error

	// Read returns a version, or nil if there is none.
	Read(ctx context.Context, owner string, version uint32) ([]byte, error)

	// Versions lists an owner's versions in rising order.
	Versions(ctx context.Context, owner string) ([]uint32, error)

	// Shred overwrites and removes a version, if there is one.
	Shred(ctx context.Context, owner string, version uint32) error
}
