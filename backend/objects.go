package backend

import (
	"context"
	"iter"
	"time"
)

// MaxObjectBytes is the size of the largest object.
const MaxObjectBytes = 64 << 20

// Objects is a versioned object store that Lethe only adds to. A lock protects
// a version and not a name, so readers go by versions.
//
// A name is one or more parts joined by '/'. A part is made of ASCII letters,
// digits, '-' and '.', and does not start with '.'.
type Objects interface {
	// Put adds a version, to be kept from change and deletion for lockFor.
	Put(ctx context.Context, name string, data []byte, lockFor time.Duration) error

	// Versions lists every version and delete marker whose name starts with
	// prefix, in bytewise order of name, and oldest first within a name. It
	// shows all that was put before the call, and ends after an error.
	Versions(ctx context.Context, prefix string) iter.Seq2[ObjectVersion, error]

	// Get reads a listed version. One over MaxObjectBytes is ErrCorrupt.
	Get(ctx context.Context, version ObjectVersion) ([]byte, error)
}

// ObjectVersion names one version of an object.
type ObjectVersion struct {
	Name string
	ID   string
	// DeleteMarker is set if the version has no content and hides earlier ones.
	DeleteMarker bool
}
