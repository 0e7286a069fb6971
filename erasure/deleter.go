// Package erasure erases conversations and tenants by destroying their keys, and
// says in a [Receipt] how far that has got.
//
// Programs use the [Deleter] and [MasterKeys] in lethe.Store. [Open] makes them
// without the rest of Lethe.
package erasure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/audit"
	"github.com/lethe/lethe/internal/input"
	"github.com/lethe/lethe/internal/table"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/node"
	"github.com/lethe/lethe/retention"
	"github.com/lethe/lethe/subject"
)

var (
	// ErrDisabled means that a call would destroy data, and EnableErasure is not set.
	ErrDisabled = archive.ErrErasureDisabled

	// ErrNeverFinal means that the KMS cannot destroy a tenant's master keys.
	ErrNeverFinal = errors.New("lethe: the erasure cannot become final")

	// ErrKeyBackupNeeded means that old master keys stay, because retiring them
	// would void the newest recorded backup of the wrapped keys.
	ErrKeyBackupNeeded = errors.New("lethe: back up the keys and call RecordKeyBackup, or set WaiveKeyBackup")
)

const defaultRotateEvery = 90 * retention.Day

// Config configures erasure.
type Config struct {
	// EnableErasure allows Erase, and the retiring of keys in an outside KMS.
	// lethe.Open sets it from its own configuration.
	EnableErasure bool
	// RotateEvery is how often a master key is rotated when nothing has been
	// destroyed under it. The default is 90 days, the minimum one day.
	RotateEvery time.Duration
	// WaiveKeyBackup retires keys in an outside KMS without waiting for a newer
	// backup of the wrapped keys. Older backups then cannot be restored.
	WaiveKeyBackup bool
}

// Keeper is erasure as the root package sees it, with its background work.
type Keeper struct {
	Deleter    *Deleter
	MasterKeys *MasterKeys

	node     *node.Node
	keys     *keyring.Custodian
	rules    *retention.Rules
	messages *archive.Keeper
	audit    *audit.Keeper
	jobs     table.Documents[job]
	config   Config
}

// Deleter erases subjects. It is safe for concurrent use.
type Deleter struct{ k *Keeper }

// Open returns the erasure of a keyring's store.
func Open(keys *keyring.Custodian, rules *retention.Rules, messages *archive.Keeper, log *audit.Keeper, config Config) (*Keeper, error) {
	if config.RotateEvery = cmp.Or(config.RotateEvery, defaultRotateEvery); config.RotateEvery < retention.Day {
		return nil, input.Invalid("RotateEvery", "is shorter than a day")
	}
	k := &Keeper{
		node: keys.Node(), keys: keys, rules: rules, messages: messages, audit: log, config: config,
		jobs: table.Documents[job]{Table: keys.Node().Backend.Keys, Sealer: keys},
	}
	k.Deleter, k.MasterKeys = &Deleter{k}, &MasterKeys{k}
	log.KeepCases(k.hasReceipt)
	return k, nil
}

func erasable(s subject.Subject) error {
	if err := s.Validate(); err != nil || s.Kind() != subject.KindUser {
		return err
	}
	return fmt.Errorf("lethe: only a conversation or a tenant can be erased: %w", errors.ErrUnsupported)
}

// Erase erases a conversation or a tenant. When its receipt says [Destroyed], no
// node can read or write the subject, nor can any earlier copy of the messages be
// opened with today's keys.
//
// A hold or a compliance_hold message defers the erasure. That is no error: the
// receipt says so, nothing is fenced, and the erasure runs by itself later. After
// an error that comes with a receipt, the erasure goes on in the background too.
// Erasing a subject again returns the same receipt.
func (d *Deleter) Erase(ctx context.Context, s subject.Subject, by audit.By) (Receipt, error) {
	k := d.k
	if err := cmp.Or(erasable(s), by.Validate()); err != nil {
		return Receipt{}, err
	}
	if !k.config.EnableErasure {
		return Receipt{}, ErrDisabled
	}
	id, err := k.request(ctx, s, by)
	if err != nil {
		return Receipt{}, err
	}
	failure := k.run(ctx, id)
	receipt, err := d.Receipt(context.WithoutCancel(ctx), id)
	return receipt, cmp.Or(failure, err)
}

// Preview says what Erase would do now. It works without EnableErasure.
type Preview struct {
	// Exists is false if there is nothing to erase, which may mean a mistyped id.
	Exists bool
	archive.Obstacles
}

// Preview looks at a subject without changing anything.
func (d *Deleter) Preview(ctx context.Context, s subject.Subject) (Preview, error) {
	k := d.k
	if err := erasable(s); err != nil {
		return Preview{}, err
	}
	target, err := k.keys.Existing(ctx, s)
	if absent(err) {
		return Preview{}, nil
	}
	if err != nil {
		return Preview{}, err
	}
	obstacles, err := k.obstacles(ctx, target)
	return Preview{Exists: true, Obstacles: obstacles}, err
}

func (k *Keeper) obstacles(ctx context.Context, target *keyring.Identity) (archive.Obstacles, error) {
	holding, err := k.rules.StoredHolding(ctx, target.Subject.Tenant())
	if err != nil {
		return archive.Obstacles{}, err
	}
	return k.messages.Obstacles(ctx, target, holding)
}

// Revive makes an erased id usable again, as a new generation with new keys and
// none of the old data. A conversation's seq goes on from where it stopped. A
// revived tenant is a new tenant, whose conversations start at 1.
func (d *Deleter) Revive(ctx context.Context, s subject.Subject, by audit.By) error {
	k := d.k
	if err := cmp.Or(erasable(s), by.Validate()); err != nil {
		return err
	}
	token := retention.WholeTenant
	if s.Kind() != subject.KindTenant {
		var err error
		if token, err = k.keys.Token(ctx, s); err != nil {
			return err
		}
	}
	open, err := table.Get(ctx, k.jobs.Table, jobKey(rowOpen, s.Tenant(), token))
	if err != nil {
		return err
	}
	if open != nil {
		return input.Invalid(s.Kind().String(), "has an erasure that is not complete")
	}
	event := audit.Event{Action: audit.SubjectRevived, Tenant: s.Tenant(), Subject: k.audit.Hash(s), By: by}
	return k.audit.Do(ctx, event, func(*audit.Event) error { return k.keys.Revive(ctx, s) })
}
