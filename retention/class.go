package retention

import (
	"slices"
	"strconv"

	"github.com/lethe/lethe/internal/input"
)

// Class says how a message's lifetime is chosen. Its values are stored.
type Class uint8

// The classes.
const (
	// Default follows the most specific policy: the conversation's, its kind's
	// or the tenant's. With none, it follows the store's default.
	Default Class = iota
	// Ephemeral24h lives for 24 hours, under a key that is then destroyed.
	Ephemeral24h
	// ComplianceHold does not expire, and defers any erasure that covers it.
	ComplianceHold
	// TenantCustom follows the policy that the message names, and does not
	// expire if the tenant has none of that name.
	TenantCustom
)

var classNames = []string{"default", "ephemeral_24h", "compliance_hold", "tenant_custom"}

func (c Class) String() string { return nameOf(classNames, c) }

// Validate refuses an unknown class.
func (c Class) Validate() error { return known("class", classNames, c) }

// MarshalText writes the class's name.
func (c Class) MarshalText() ([]byte, error) { return []byte(c.String()), c.Validate() }

// UnmarshalText reads a class's name.
func (c *Class) UnmarshalText(text []byte) error { return parse("class", classNames, text, c) }

// Kind is the sort of a conversation. Its values are stored.
type Kind uint8

// The kinds of conversation. One that was never given a kind is Unspecified, and
// no policy by kind applies to it.
const (
	Unspecified Kind = iota
	Direct
	Group
	Room
	Community
)

var kindNames = []string{"unspecified", "direct", "group", "room", "community"}

func (k Kind) String() string { return nameOf(kindNames, k) }

// Validate refuses an unknown kind.
func (k Kind) Validate() error { return known("kind", kindNames, k) }

// MarshalText writes the kind's name.
func (k Kind) MarshalText() ([]byte, error) { return []byte(k.String()), k.Validate() }

// UnmarshalText reads a kind's name.
func (k *Kind) UnmarshalText(text []byte) error { return parse("kind", kindNames, text, k) }

func nameOf[T ~uint8](names []string, value T) string {
	if int(value) < len(names) {
		return names[value]
	}
	return strconv.Itoa(int(value))
}

func known[T ~uint8](field string, names []string, value T) error {
	if int(value) >= len(names) {
		return input.Invalid(field, "is unknown")
	}
	return nil
}

func parse[T ~uint8](field string, names []string, text []byte, value *T) error {
	i := slices.Index(names, string(text))
	if i < 0 {
		return input.Invalid(field, "is unknown")
	}
	*value = T(i)
	return nil
}
