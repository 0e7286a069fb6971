package audit

import (
	"cmp"

	"github.com/lethe/lethe/internal/input"
)

// maxReason is the longest reason, in bytes.
const maxReason = 4096

// By says who does something, and why.
type By struct {
	Actor  string // required
	Reason string
}

// Validate refuses an empty actor, and text that is too long or not UTF-8.
func (b By) Validate() error {
	return cmp.Or(input.ID("actor", b.Actor), input.Text("reason", b.Reason, maxReason))
}
