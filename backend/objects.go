package backend

import (
	"context"
	"fmt"
	"io"
	"iter"
	"regexp"
	"time"

	"github.com/lethe/lethe/internal/input"
)

// MaxObjectBytes is the size of the largest object.
const MaxObjectBytes = 64 << 20

const maxObjectNameBytes = 512

// Objects is a versioned object store that Lethe only adds to. A lock protects
// a version and not a name, so readers go by versions.
//
// A name is one or more parts joined by '/'. A part is up to 200 lower-case ASCII
// letters, digits, '-' and '.', and does not start with '.'.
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

var objectName = regexp.MustCompile(`^[a-z0-9-][a-z0-9.-]{0,199}(/[a-z0-9-][a-z0-9.-]{0,199})*$`)

// ValidatePut refuses arguments that [Objects.Put] does not take.
func ValidatePut(name string, data []byte, lockFor time.Duration) error {
	if len(name) > maxObjectNameBytes || !objectName.MatchString(name) {
		return input.Invalid("object name", "is not allowed")
	}
	if lockFor <= 0 {
		return input.Invalid("lock period", "is not positive")
	}
	return input.AtMost("object", len(data), MaxObjectBytes)
}

// ReadObject reads the content of a version for [Objects.Get].
func ReadObject(content io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(content, MaxObjectBytes+1))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	if len(data) > MaxObjectBytes {
		return nil, fmt.Errorf("%w: an object is too large", ErrCorrupt)
	}
	return data, nil
}
