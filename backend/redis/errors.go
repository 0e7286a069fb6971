package redis

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"github.com/lethe/lethe/backend"
)

// The errors with which a server turns a script away before it starts.
var (
	passingRefusals = []string{
		"NOSCRIPT ", "MOVED ", "ASK ", "TRYAGAIN ", "CLUSTERDOWN ", "LOADING ", "READONLY ", "MASTERDOWN ",
		"NOREPLICAS ", "BUSY ", "max number of clients",
	}
	lastingRefusals = []string{"OOM ", "MISCONF ", "NOAUTH ", "NOPERM ", "WRONGPASS ", "CROSSSLOT ", "UNSAFE "}
)

var errRepeated = errors.New("a reply was lost, and the log had changed by the next try")

// noReplyError is another command's error, which says nothing about this one.
type noReplyError struct{ error }

func unanswered(err error) error { return noReplyError{err} }

func hasPrefix(err error, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return goredis.HasErrorPrefix(err, prefix) })
}

func isServerError(err error) bool {
	_, ok := errors.AsType[goredis.Error](err)
	return ok
}

// isRefusal reports whether the try that met err wrote nothing. An error from
// within a script names the line, and may follow writes.
func isRefusal(err error) bool {
	return (hasPrefix(err, passingRefusals...) || hasPrefix(err, lastingRefusals...)) &&
		!strings.Contains(err.Error(), "user_script")
}

func isTransient(err error) bool {
	if isServerError(err) {
		return hasPrefix(err, passingRefusals...)
	}
	return !errors.Is(err, goredis.ErrClosed)
}

// failure maps an error to the backend package's.
func failure(cause error, mayHaveWritten bool) error {
	switch text := cause.Error(); {
	case hasPrefix(cause, "OOM "), hasPrefix(cause, "MISCONF ") && strings.Contains(text, "No space left"):
		cause = fmt.Errorf("%w: %w", backend.ErrFull, cause)
	case hasPrefix(cause, "UNSAFE "):
		cause = fmt.Errorf("%w: %w", backend.ErrUnsafe, cause)
	case strings.Contains(text, "WRONGTYPE "):
		cause = fmt.Errorf("%w: %w", backend.ErrCorrupt, cause)
	}
	if mayHaveWritten {
		return fmt.Errorf("%w: redis: %w", backend.ErrOutcomeUnknown, cause)
	}
	return fmt.Errorf("%w: redis: %w", backend.ErrUnavailable, cause)
}

// partial is the error of a write of which some parts may have been applied.
func partial(err error) error {
	if errors.Is(err, backend.ErrOutcomeUnknown) {
		return err
	}
	if both, ok := err.(interface{ Unwrap() []error }); ok && errors.Is(err, backend.ErrUnavailable) {
		err = both.Unwrap()[1]
	}
	return fmt.Errorf("%w: redis: %w", backend.ErrOutcomeUnknown, err)
}
