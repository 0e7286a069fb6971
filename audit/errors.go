package audit

import (
	"errors"
	"fmt"

	"github.com/lethe/lethe/backend"
)

var (
	// ErrTampered means that the log, a published copy or a proof is not what
	// was recorded and signed.
	ErrTampered = errors.New("lethe: the audit log does not verify")

	// ErrPruned means that an entry has passed its retention and is gone.
	ErrPruned = errors.New("lethe: the audit entry was pruned")
)

// Problem is a kind of damage.
type Problem string

// The problems that verification tells apart.
const (
	// Altered entries were edited or reordered after they were recorded.
	Altered Problem = "altered"
	// Missing entries were removed without being pruned.
	Missing Problem = "missing"
	// Truncated means that the log ends before a size that it once had.
	Truncated Problem = "truncated"
	// Forked means that the log's key signed two different histories.
	Forked Problem = "forked"
	// Shadowed objects have a later version with other content.
	Shadowed Problem = "shadowed"
	// Hidden objects have a delete marker.
	Hidden Problem = "hidden"
	// Forged objects are malformed or lack a valid signature.
	Forged Problem = "forged"
)

// damageError is an ErrTampered that verification can turn into a finding.
type damageError struct {
	problem Problem
	detail  string
}

func (e *damageError) Error() string { return fmt.Sprintf("%v: %s", ErrTampered, e.detail) }

func (e *damageError) Unwrap() error { return ErrTampered }

func tampered(format string, args ...any) error {
	return &damageError{Altered, fmt.Sprintf(format, args...)}
}

func forged(format string, args ...any) error {
	return &damageError{Forged, fmt.Sprintf(format, args...)}
}

func missingEntry(index int64) error {
	return &damageError{Missing, fmt.Sprintf("entry %d is missing", index)}
}

// partlyWritten reports a failure that came after a write. A cause that would
// claim that nothing was written is only quoted.
func partlyWritten(written string, cause error) error {
	if errors.Is(cause, backend.ErrUnavailable) {
		cause = errors.New(cause.Error())
	}
	return fmt.Errorf("%w: %s: %w", backend.ErrOutcomeUnknown, written, cause)
}
