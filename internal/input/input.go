// Package input has the errors for arguments that Lethe refuses. They name the
// field and the cause, and never quote the value, which may be personal data.
package input

import (
	"errors"
	"fmt"
	"unicode/utf8"
)

// MaxID is the longest id, in bytes.
const MaxID = 256

// ErrInvalid matches every [Error] and [LimitError].
var ErrInvalid = errors.New("lethe: invalid input")

// Error says what is wrong with an argument.
type Error struct {
	Field   string
	Problem string
}

func (e *Error) Error() string { return fmt.Sprintf("%v: %s %s", ErrInvalid, e.Field, e.Problem) }

func (e *Error) Unwrap() error { return ErrInvalid }

// LimitError says which limit an argument is past.
type LimitError struct {
	Field string
	Size  int
	Limit int
}

func (e *LimitError) Error() string {
	return fmt.Sprintf("%v: %s has size %d, over the limit of %d", ErrInvalid, e.Field, e.Size, e.Limit)
}

func (e *LimitError) Unwrap() error { return ErrInvalid }

// Invalid returns an [Error].
func Invalid(field, problem string) error { return &Error{Field: field, Problem: problem} }

// AtMost refuses a size over the limit.
func AtMost(field string, size, limit int) error {
	if size > limit {
		return &LimitError{Field: field, Size: size, Limit: limit}
	}
	return nil
}

// Text refuses a string that is too long or is not UTF-8.
func Text(field, text string, limit int) error {
	if err := AtMost(field, len(text), limit); err != nil {
		return err
	}
	if !utf8.ValidString(text) {
		return Invalid(field, "is not valid UTF-8")
	}
	return nil
}

// ID refuses anything but 1 to MaxID bytes of UTF-8.
func ID(field, id string) error {
	if id == "" {
		return Invalid(field, "is empty")
	}
	return Text(field, id, MaxID)
}
