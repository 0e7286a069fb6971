// Package subject names a tenant, a conversation or a user: the things that
// have keys, are held and are erased.
//
// An id is 1 to 256 bytes of UTF-8, compared exactly.
package subject

import (
	"fmt"
	"io"
	"log/slog"
	"strconv"

	"github.com/lethe/lethe/internal/input"
)

// Kind tells the three sorts of subject apart. Its values are stored.
type Kind uint8

// The kinds of subject.
const (
	KindTenant       Kind = 1
	KindConversation Kind = 2
	KindUser         Kind = 3
)

func (k Kind) String() string {
	switch k {
	case KindTenant:
		return "tenant"
	case KindConversation:
		return "conversation"
	case KindUser:
		return "user"
	}
	return "kind " + strconv.Itoa(int(k))
}

// Subject is a tenant, or a conversation or user within one. It is comparable.
// Printing or logging a Subject leaves out the id of a conversation or user.
type Subject struct {
	tenant, id string
	kind       Kind
}

// Tenant names a tenant.
func Tenant(tenant string) Subject { return Subject{kind: KindTenant, tenant: tenant} }

// Conversation names a conversation.
func Conversation(tenant, id string) Subject {
	return Subject{kind: KindConversation, tenant: tenant, id: id}
}

// User names a user.
func User(tenant, id string) Subject { return Subject{kind: KindUser, tenant: tenant, id: id} }

// Kind returns what s names, or 0 for the zero Subject.
func (s Subject) Kind() Kind { return s.kind }

// Tenant returns the tenant that s is or belongs to.
func (s Subject) Tenant() string { return s.tenant }

// ID returns the id of a conversation or user. It is empty for a tenant.
func (s Subject) ID() string { return s.id }

// Validate refuses the zero Subject and ids that are not allowed.
func (s Subject) Validate() error {
	if s.kind == 0 {
		return input.Invalid("subject", "is empty")
	}
	if err := input.ID("tenant", s.tenant); err != nil || s.kind == KindTenant {
		return err
	}
	return input.ID(s.kind.String(), s.id)
}

func (s Subject) String() string {
	tenant := "tenant " + strconv.Quote(s.tenant)
	if s.kind == KindTenant {
		return tenant
	}
	return "a " + s.kind.String() + " of " + tenant
}

// Format prints the result of String, whatever the verb.
func (s Subject) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, s.String()) }

// LogValue implements [slog.LogValuer].
func (s Subject) LogValue() slog.Value { return slog.StringValue(s.String()) }
