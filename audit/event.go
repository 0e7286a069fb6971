package audit

import (
	"cmp"
	"slices"
	"strings"

	"github.com/lethe/lethe/internal/input"
)

// Action says what an entry is about. Its values are stored.
type Action string

// What the other parts of Lethe record.
const (
	ErasureRequested   Action = "erasure.requested"
	ErasureAccepted    Action = "erasure.accepted"
	ErasureRun         Action = "erasure.run"
	ErasureCompleted   Action = "erasure.completed"
	ErasureFinal       Action = "erasure.final"
	KeyDestroyed       Action = "key.destroyed"
	MasterKeyRotated   Action = "master_key.rotated"
	MasterKeyRetired   Action = "master_key.retired"
	KeyBackupRecorded  Action = "key_backup.recorded"
	SubjectRevived     Action = "subject.revived"
	HoldPlaced         Action = "hold.placed"
	HoldReleased       Action = "hold.released"
	PolicyChanged      Action = "policy.changed"
	RetentionRun       Action = "retention.run"
	ComplianceRead     Action = "compliance.read"
	ComplianceExport   Action = "compliance.export"
	RecordDeclaredLost Action = "record.declared_lost"
)

// What the log records by itself.
const (
	EntriesPruned     Action = "audit.pruned"
	SigningKeyRotated Action = "audit.key_rotated"
	EvidenceAnchored  Action = "evidence.anchored"
)

// HostAction returns the action under which an [Operation] is recorded. None of
// Lethe's own actions has this form.
func HostAction(name string) Action { return Action("host." + name) }

// A class is a group of actions with one retention.
type class string

const (
	ordinaryClass  class = "ordinary"
	caseClass      class = "case"
	permanentClass class = "permanent" // needed to verify the log
)

// classes has the actions that [Keeper.Record] takes.
var classes = map[Action]class{
	ErasureRequested: caseClass, ErasureAccepted: caseClass, ErasureRun: caseClass,
	ErasureCompleted: caseClass, ErasureFinal: caseClass,
	HoldPlaced: caseClass, HoldReleased: caseClass, RetentionRun: caseClass,

	KeyDestroyed: ordinaryClass, MasterKeyRotated: ordinaryClass, MasterKeyRetired: ordinaryClass,
	KeyBackupRecorded: ordinaryClass, SubjectRevived: ordinaryClass, PolicyChanged: ordinaryClass,
	ComplianceRead: ordinaryClass, ComplianceExport: ordinaryClass, RecordDeclaredLost: ordinaryClass,
}

func (a Action) class() class {
	if a == EntriesPruned || a == SigningKeyRotated {
		return permanentClass
	}
	return cmp.Or(classes[a], ordinaryClass)
}

// Result says how far an action got. Its values are stored.
type Result string

// The results. A destructive act is recorded as Intended before it begins.
const (
	Intended Result = "intended"
	Done     Result = "done"
	Deferred Result = "deferred"
	Failed   Result = "failed"
)

const (
	maxCounts    = 64
	maxNameBytes = 64
)

// Event is something that happened, or is about to. All but By is published as
// it stands, so no other field may hold personal data.
type Event struct {
	Action   Action
	Tenant   string // empty for the whole store
	Subject  Hash   // zero for none
	By       By     // zero when Lethe acts by itself
	Result   Result
	Ref      string // the id of a hold, receipt or run
	PolicyID string
	Counts   map[string]int64 // at most 64, with names of at most 64 bytes
}

func (e Event) validate() error {
	if !slices.Contains([]Result{Intended, Done, Deferred, Failed}, e.Result) {
		return input.Invalid("result", "is not one of the four results")
	}
	err := cmp.Or(
		input.Text("tenant", e.Tenant, input.MaxID),
		input.Text("ref", e.Ref, input.MaxID),
		input.Text("policy id", e.PolicyID, input.MaxID),
		input.AtMost("counts", len(e.Counts), maxCounts),
	)
	for name := range e.Counts {
		err = cmp.Or(err, input.Text("count name", name, maxNameBytes))
	}
	if e.By != (By{}) {
		err = cmp.Or(err, e.By.Validate())
	}
	return err
}

func validateOperationName(name string) error {
	if name == "" || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789_.-") != "" {
		return input.Invalid("operation name", "must be made of a-z, 0-9, '_', '.' and '-'")
	}
	return input.AtMost("operation name", len(name), maxNameBytes)
}
