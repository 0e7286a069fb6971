package lethe

import (
	"errors"

	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/erasure"
	"github.com/lethe/lethe/internal/input"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/node"
)

// Errors about a request. Repeating it will not help.
var (
	// ErrInvalid matches an [InputError] or a [LimitError].
	ErrInvalid = input.ErrInvalid
	// ErrErased is a read or write of something that was erased.
	ErrErased = keyring.ErrErased
	// ErrNotFound is a hold, receipt, policy or subject that does not exist.
	ErrNotFound = keyring.ErrNotFound
	// ErrErasureDisabled is a call that would destroy data, without EnableErasure.
	ErrErasureDisabled = erasure.ErrDisabled
	// ErrClientIDReused matches an archive.ClientIDError.
	ErrClientIDReused = archive.ErrClientIDReused
	// ErrCursorLost is a query that stands on history which the store has lost.
	ErrCursorLost = archive.ErrCursorLost
	// ErrClosed is any call after Close.
	ErrClosed = backend.ErrClosed
)

// Errors that may pass.
var (
	// ErrUnavailable means that storage could not be reached, and nothing was stored.
	ErrUnavailable = backend.ErrUnavailable
	// ErrOutcomeUnknown means that a write may have been stored.
	ErrOutcomeUnknown = backend.ErrOutcomeUnknown
	// ErrFull comes with one of those two when a disk or Redis is full.
	ErrFull = backend.ErrFull
	// ErrKMSUnavailable means that the KMS is unreachable or refuses access.
	ErrKMSUnavailable = keyring.ErrKMSUnavailable
	// ErrClock means that this node's clock is too far off to write or destroy.
	ErrClock = node.ErrClock
)

// Errors that need an operator.
var (
	// ErrLost matches an archive.RecordError: a message is missing or damaged.
	ErrLost = archive.ErrLost
	// ErrTampered is a ciphertext that was altered or belongs elsewhere.
	ErrTampered = keyring.ErrTampered
	// ErrUnknownKey is a key that is missing with no record of its destruction.
	ErrUnknownKey = keyring.ErrUnknownKey
	// ErrCorrupt is stored bytes that are damaged.
	ErrCorrupt = backend.ErrCorrupt
	// ErrWrongKeys is data opened with missing, other or older keys.
	ErrWrongKeys = backend.ErrWrongKeys
	// ErrNewerFormat is data written by a later version.
	ErrNewerFormat = backend.ErrNewerFormat
	// ErrInUse is a directory that another process has open.
	ErrInUse = backend.ErrInUse
	// ErrUnsafe is a server setting or a directory layout that would break a promise.
	ErrUnsafe = backend.ErrUnsafe
)

// InputError names a field of a request and what is wrong with it.
type InputError = input.Error

// LimitError names a field of a request and the limit that it is past.
type LimitError = input.LimitError

// Retryable reports whether the same call may succeed later. That includes
// [ErrOutcomeUnknown], after which an append is safe to repeat if it has a ClientID.
func Retryable(err error) bool {
	return errors.Is(err, ErrUnavailable) || errors.Is(err, ErrOutcomeUnknown) || errors.Is(err, ErrKMSUnavailable)
}
