package retention

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/lethe/lethe/internal/input"
	"github.com/lethe/lethe/subject"
)

const (
	// Forever is the lifetime of what does not expire.
	Forever time.Duration = math.MaxInt64
	// Day is 24 hours.
	Day = 24 * time.Hour
	// MaxLifetime is the longest lifetime short of Forever: a century.
	MaxLifetime = 36525 * Day
	// MaxBucketedLifetime is the longest lifetime that can have time-bucket keys.
	MaxBucketedLifetime = 7 * Day

	maxPolicyText = 1024
)

// PolicyID names one version of a policy. It is 0 where no policy applied.
type PolicyID uint64

func (id PolicyID) String() string {
	if id == 0 {
		return ""
	}
	return fmt.Sprintf("%012x", uint64(id))
}

// Policy is a lifetime and the grounds for it.
type Policy struct {
	// Lifetime is from one second to MaxLifetime, or Forever.
	Lifetime time.Duration
	// TimeBucketKeys destroys each message's key within an hour of its expiry.
	// Only a named policy of up to MaxBucketedLifetime may ask for it.
	TimeBucketKeys bool

	Purpose    string
	LegalBasis string
	Owner      string
	Approval   string

	// Set fills in the rest.
	ID    PolicyID
	Level Level
	Kind  Kind   // for LevelKind
	Name  string // for LevelNamed
	SetAt time.Time
}

// Level says what a policy is attached to.
type Level string

// The levels.
const (
	LevelTenant       Level = "tenant"
	LevelKind         Level = "kind"
	LevelConversation Level = "conversation"
	LevelNamed        Level = "named"
)

// Scope is the place of a policy.
type Scope struct {
	level Level
	owner subject.Subject
	kind  Kind
	name  string
}

// ForTenant is the scope of all of a tenant's [Default] messages.
func ForTenant(tenant string) Scope { return Scope{level: LevelTenant, owner: subject.Tenant(tenant)} }

// ForKind is the scope of the [Default] messages in one kind of conversation.
func ForKind(tenant string, kind Kind) Scope {
	return Scope{level: LevelKind, owner: subject.Tenant(tenant), kind: kind}
}

// ForConversation is the scope of a conversation's [Default] messages.
func ForConversation(tenant, conversation string) Scope {
	return Scope{level: LevelConversation, owner: subject.Conversation(tenant, conversation)}
}

// Named is the scope of the [TenantCustom] messages that give this name.
func Named(tenant, name string) Scope {
	return Scope{level: LevelNamed, owner: subject.Tenant(tenant), name: name}
}

func (s Scope) validate() error {
	err := s.owner.Validate()
	switch {
	case s.level == LevelNamed:
		return cmp.Or(err, input.ID("policy name", s.name))
	case s.level == LevelKind && s.kind == Unspecified:
		return input.Invalid("kind", "is unspecified")
	}
	return cmp.Or(err, s.kind.Validate())
}

func validLifetime(field string, lifetime time.Duration) error {
	if lifetime < time.Second || lifetime > MaxLifetime && lifetime != Forever {
		return input.Invalid(field, "must be from one second to 100 years, or retention.Forever")
	}
	return nil
}

func (p *Policy) validate(scope Scope) error {
	if p.TimeBucketKeys && (scope.level != LevelNamed || p.Lifetime > MaxBucketedLifetime) {
		return input.Invalid("TimeBucketKeys", "needs a named policy of at most 7 days")
	}
	return cmp.Or(
		validLifetime("lifetime", p.Lifetime),
		input.Text("purpose", p.Purpose, maxPolicyText), input.Text("legal basis", p.LegalBasis, maxPolicyText),
		input.Text("owner", p.Owner, maxPolicyText), input.Text("approval", p.Approval, maxPolicyText),
	)
}
