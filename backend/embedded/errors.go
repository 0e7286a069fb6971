package embedded

import (
	"errors"
	"fmt"
	"runtime"
	"syscall"

	"github.com/cockroachdb/pebble/v2"

	"github.com/lethe/lethe/backend"
)

var errBadInput = errors.New("lethe: bad input to the embedded backend")

// Error numbers of Windows.
const (
	errWindowsSharingViolation syscall.Errno = 32
	errWindowsHandleDiskFull   syscall.Errno = 39
	errWindowsDiskFull         syscall.Errno = 112
)

func corrupt(what string) error { return fmt.Errorf("%w: %s", backend.ErrCorrupt, what) }

// unavailable describes a failure that wrote nothing.
func unavailable(cause error) error { return classify(backend.ErrUnavailable, cause) }

// outcomeUnknown describes a failure that may have written something.
func outcomeUnknown(cause error) error { return classify(backend.ErrOutcomeUnknown, cause) }

// readFailure describes the result of a read. Damage is not ErrUnavailable,
// because trying again will not help.
func readFailure(cause error) error {
	if pebble.IsCorruptionError(cause) {
		return fmt.Errorf("%w: %w", backend.ErrCorrupt, cause)
	}
	return unavailable(cause)
}

func classify(outcome, cause error) error {
	switch {
	case cause == nil:
		return nil
	case isDiskFull(cause):
		return fmt.Errorf("%w: %w: %w", outcome, backend.ErrFull, cause)
	case pebble.IsCorruptionError(cause):
		return fmt.Errorf("%w: %w: %w", outcome, backend.ErrCorrupt, cause)
	}
	return fmt.Errorf("%w: %w", outcome, cause)
}

func isDiskFull(err error) bool {
	if runtime.GOOS == "windows" && (errors.Is(err, errWindowsDiskFull) || errors.Is(err, errWindowsHandleDiskFull)) {
		return true
	}
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}
