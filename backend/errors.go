package backend

import "errors"

// Drivers map their failures to these errors and wrap the cause. A failed
// write changed nothing unless its error is [ErrOutcomeUnknown].
var (
	// ErrUnavailable means that storage could not be reached or was busy.
	// Nothing was written, and the same call may succeed later.
	ErrUnavailable = errors.New("lethe: storage is unavailable")

	// ErrOutcomeUnknown means that a write may or may not have happened, and
	// may still happen. It never comes together with ErrUnavailable.
	ErrOutcomeUnknown = errors.New("lethe: the outcome of the write is unknown")

	// ErrFull means that the disk or the server's memory is full. It comes
	// together with ErrUnavailable or ErrOutcomeUnknown.
	ErrFull = errors.New("lethe: storage is full")

	// ErrConflict means that a conditional write found something other than it
	// expected.
	ErrConflict = errors.New("lethe: changed by another writer")

	// ErrCorrupt means that stored bytes are damaged.
	ErrCorrupt = errors.New("lethe: stored data is corrupt")

	// ErrNewerFormat means that a later version of Lethe wrote the data.
	ErrNewerFormat = errors.New("lethe: the data was written by a newer version")

	// ErrWrongKeys means that the keys are missing, belong to other data, or are
	// older than the data.
	ErrWrongKeys = errors.New("lethe: the keys do not match the data")

	// ErrInUse means that a directory is open in another process or store.
	ErrInUse = errors.New("lethe: the directory is in use")

	// ErrUnsafe means that a server's settings or schema, or the placement of
	// directories, would break one of Lethe's promises.
	ErrUnsafe = errors.New("lethe: unsafe storage setup")

	// ErrClosed is returned by every call after Close.
	ErrClosed = errors.New("lethe: closed")
)
