package archive

import (
	"context"
	"errors"
	"fmt"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/keyring"
)

var (
	// ErrLost matches a [RecordError].
	ErrLost = errors.New("lethe: a stored message is lost or damaged")

	// ErrCursorLost means that a query stands on a message that the store has
	// lost, as a hot tier may in a failover. Its seq may have been given out
	// again, so the reader must go back and read afresh.
	ErrCursorLost = errors.New("lethe: the cursor points into history that was lost")

	// ErrClientIDReused matches a [ClientIDError].
	ErrClientIDReused = errors.New("lethe: the client id was used for another message")

	// ErrSeqConflict means that two different records claim one seq. Both are kept.
	ErrSeqConflict = errors.New("lethe: two different records have one seq")

	// ErrStalePlan means that a policy has changed since the preview.
	ErrStalePlan = errors.New("lethe: policies have changed since the preview")

	// ErrErasureDisabled means that a call would destroy data, and EnableErasure
	// is not set.
	ErrErasureDisabled = errors.New("lethe: destruction on request is off; set EnableErasure")

	errMissing = errors.New("the record is missing")
)

// RecordError names a record that should be readable and is not.
// [Compliance.DeclareLost] lets readers past it.
type RecordError struct {
	Seq uint64
	Err error
}

func (e *RecordError) Error() string { return fmt.Sprintf("%v: seq %d: %v", ErrLost, e.Seq, e.Err) }

func (e *RecordError) Unwrap() []error { return []error{ErrLost, e.Err} }

// ClientIDError refuses a draft whose conversation, sender and client id belong
// to a recent message with other content.
type ClientIDError struct {
	// Seq is that of the first message.
	Seq uint64
}

func (e *ClientIDError) Error() string { return fmt.Sprintf("%v, at seq %d", ErrClientIDReused, e.Seq) }

func (e *ClientIDError) Unwrap() error { return ErrClientIDReused }

// DraftError says which draft of a batch failed.
type DraftError struct {
	// Index is the draft's place in the batch, from 0.
	Index int
	Err   error
}

func (e *DraftError) Error() string { return fmt.Sprintf("draft %d: %v", e.Index, e.Err) }

func (e *DraftError) Unwrap() error { return e.Err }

// notStored turns another write's unknown outcome into a reason to try again.
func notStored(cause error) error { return reclassify(backend.ErrUnavailable, cause) }

// unknown is the error for a message that may be stored, unless it is erased.
func unknown(cause error) error {
	if errors.Is(cause, keyring.ErrErased) || errors.Is(cause, backend.ErrOutcomeUnknown) {
		return cause
	}
	return reclassify(backend.ErrOutcomeUnknown, cause)
}

// reclassify gives cause another outcome. The result still matches the reason for
// the failure, but not the old outcome, since the two never come together.
func reclassify(outcome, cause error) error {
	err := &reclassifiedError{text: outcome.Error() + ": " + cause.Error(), matches: []error{outcome}}
	for _, reason := range []error{backend.ErrFull, backend.ErrClosed, ErrLost, context.Canceled, context.DeadlineExceeded} {
		if errors.Is(cause, reason) {
			err.matches = append(err.matches, reason)
		}
	}
	return err
}

type reclassifiedError struct {
	text    string
	matches []error
}

func (e *reclassifiedError) Error() string { return e.text }

func (e *reclassifiedError) Unwrap() []error { return e.matches }
