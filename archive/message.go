package archive

import (
	"cmp"
	"encoding/hex"
	"time"

	"github.com/lethe/lethe/internal/input"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/retention"
)

// MessageID is random, and unlike a seq is never given to another message.
type MessageID [16]byte

func (id MessageID) String() string { return hex.EncodeToString(id[:]) }

// MarshalText writes id in hex.
func (id MessageID) MarshalText() ([]byte, error) { return keyring.Handle(id).MarshalText() }

// UnmarshalText reverses MarshalText.
func (id *MessageID) UnmarshalText(text []byte) error {
	if (*keyring.Handle)(id).UnmarshalText(text) != nil {
		return input.Invalid("message id", "is not 32 hex digits")
	}
	return nil
}

// Draft is a message to append.
type Draft struct {
	Tenant       string
	Conversation string
	Sender       string

	// ClientID makes the append safe to repeat: for 2 hours, the same
	// conversation, sender and ClientID return the first result. It is optional,
	// but without it a retry after an unknown outcome may store the message twice.
	ClientID string

	// Body is opaque and not empty. It is copied.
	Body        []byte
	ContentType string
	// EndToEnd marks a body that the clients have already encrypted.
	EndToEnd bool
	// SentAt is the sender's own time, if any. It does not affect retention.
	SentAt time.Time

	Class retention.Class
	// Policy names the tenant's policy for class retention.TenantCustom.
	Policy string
}

func (d *Draft) validate(maxBody int) error {
	switch {
	case len(d.Body) == 0:
		return input.Invalid("body", "is empty")
	case d.Policy != "" && d.Class != retention.TenantCustom:
		return input.Invalid("policy", "is named, but the class is not tenant_custom")
	case !d.SentAt.IsZero() && (d.SentAt.Year() < 1 || d.SentAt.Year() > 9999):
		return input.Invalid("SentAt", "is not within the years 1 to 9999")
	}
	return cmp.Or(
		input.ID("tenant", d.Tenant), input.ID("conversation", d.Conversation), input.ID("sender", d.Sender),
		input.Text("client id", d.ClientID, input.MaxID), input.Text("content type", d.ContentType, input.MaxID),
		input.Text("policy", d.Policy, input.MaxID), input.AtMost("body", len(d.Body), maxBody), d.Class.Validate(),
	)
}

// Message is a stored message. The caller owns it. Its times are in UTC, to the
// microsecond.
type Message struct {
	Seq         uint64
	ID          MessageID
	Sender      string
	ClientID    string
	Body        []byte
	ContentType string

	// CommittedAt never falls as Seq rises.
	CommittedAt time.Time
	// SentAt is the draft's, or else CommittedAt.
	SentAt time.Time
	// ExpiresAt is zero if the message does not expire.
	ExpiresAt time.Time

	Class    retention.Class
	EndToEnd bool
	// Duplicate is set by an append that found the message already stored. If
	// that message has expired since, only Seq is set beside it.
	Duplicate bool
}

// Status says what is at a seq.
type Status uint8

// The statuses. Expired and DeclaredLost are stored.
const (
	// Unused is a seq that has not been given out.
	Unused Status = iota
	// Live is a message that can be read.
	Live
	// Expired is a message whose lifetime is over.
	Expired
	// DeclaredLost is a message that an operator, or a failover, has given up.
	DeclaredLost
	// Erased is a message of a conversation that was erased.
	Erased
)

func (s Status) String() string {
	if names := []string{"unused", "live", "expired", "declared lost", "erased"}; int(s) < len(names) {
		return names[s]
	}
	return "unknown"
}
