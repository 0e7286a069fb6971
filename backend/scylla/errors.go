package scylla

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gocql/gocql"

	"github.com/lethe/lethe/backend"
)

type requestKind uint8

const (
	readRequest requestKind = iota
	plainWrite              // carries its own timestamp, so a repeat changes nothing
	conditionalWrite
)

var errRejected = errors.New("lethe: the CQL server rejected a statement")

// classify maps a failed attempt to one of package backend's errors, and says
// whether another attempt is safe and may help.
func classify(kind requestKind, cause error) (again bool, class error) {
	switch {
	case errors.Is(cause, gocql.ErrSessionClosed):
		return false, backend.ErrClosed
	case hasCode(cause, gocql.ErrCodeSyntax, gocql.ErrCodeInvalid, gocql.ErrCodeConfig):
		return false, errRejected
	case hasCode(cause, gocql.ErrCodeUnauthorized, gocql.ErrCodeCredentials):
		return false, backend.ErrUnavailable
	}
	// Whoever has waited out a timeout is not made to wait for another.
	again = !errors.Is(cause, gocql.ErrTimeoutNoResponse) &&
		!errors.Is(cause, context.Canceled) && !errors.Is(cause, context.DeadlineExceeded)
	if kind == readRequest || notStarted(kind, cause) {
		return again, backend.ErrUnavailable
	}
	// A conditional write that may have applied is never repeated: it would fail
	// against its own value, or apply twice if the row has since changed back.
	return again && kind == plainWrite, backend.ErrOutcomeUnknown
}

// notStarted reports whether a failed write cannot have reached any replica.
// Timeouts never qualify: a server reports running out of time under contention
// just as it reports a proposal that some replica may have accepted.
func notStarted(kind requestKind, cause error) bool {
	if short, ok := errors.AsType[*gocql.RequestErrUnavailable](cause); ok {
		// Too few replicas for the commit is found after the value is decided.
		return kind == plainWrite || short.Consistency == serialRead
	}
	return errors.Is(cause, gocql.ErrNoConnections) || errors.Is(cause, gocql.ErrNoStreams) ||
		hasCode(cause, gocql.ErrCodeBootstrapping)
}

func hasCode(err error, codes ...int) bool {
	refusal, ok := errors.AsType[gocql.RequestError](err)
	return ok && slices.Contains(codes, refusal.Code())
}

// partlyWritten restates the failure of one batch when others may have landed.
func partlyWritten(ctx context.Context, err error) error {
	if errors.Is(err, backend.ErrOutcomeUnknown) {
		return err
	}
	// Only the text is kept, because err says that nothing was written.
	cause := errors.Join(errors.New(err.Error()), ctx.Err())
	return fmt.Errorf("%w: some rows were written, then: %w", backend.ErrOutcomeUnknown, cause)
}
