package kms

import (
	"errors"
	"strings"
)

const nameDigits = 32

// Validate reports whether the name is well formed, and so safe in a path.
func (n Name) Validate() error {
	if len(n) != nameDigits || strings.Trim(string(n), "0123456789abcdef") != "" {
		return errors.New("lethe: a KMS key's name must be 32 lower-case hex digits")
	}
	return nil
}
