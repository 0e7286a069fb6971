package erasure

import (
	"context"
	"errors"
	"time"

	"github.com/lethe/lethe/audit"
	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/input"
	"github.com/lethe/lethe/internal/table"
	"github.com/lethe/lethe/internal/wire"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/keyring/kms"
	"github.com/lethe/lethe/retention"
	"github.com/lethe/lethe/subject"
)

// MasterKeys rotates tenants' master keys, which is what makes destruction final:
// the living keys move to a new version, and the old one, which still opens
// lingering copies of destroyed keys, is retired.
//
// That happens by itself, at most daily, after any destruction.
type MasterKeys struct{ k *Keeper }

// MasterKeyStatus describes a tenant's master key.
type MasterKeyStatus struct {
	Custody kms.Custody
	// KMSKey is the name under which the KMS knows the tenant.
	KMSKey kms.Name
	// Oldest and Newest are the versions that exist. They differ during a rotation.
	Oldest, Newest uint64
	RotatedAt      time.Time
	// RewrappedAt is when the older versions fell out of use. Until they are
	// retired, it is the time after which a key backup must have begun.
	RewrappedAt time.Time
	// DestroyedAt is the earliest destruction that is not final, and Overdue is set
	// when that is more than 7 days ago.
	DestroyedAt time.Time
	Overdue     bool
}

// Status returns the state of a tenant's master key.
func (m *MasterKeys) Status(ctx context.Context, tenant string) (MasterKeyStatus, error) {
	status, err := m.k.livingTenant(ctx, tenant)
	if err != nil {
		return MasterKeyStatus{}, err
	}
	return MasterKeyStatus{
		Custody: m.k.keys.Custody(), KMSKey: status.KMSKey, Oldest: status.Oldest, Newest: status.Newest,
		RotatedAt: status.Rotated.UTC(), RewrappedAt: status.Rewrapped.UTC(), DestroyedAt: status.Destroyed.UTC(),
		Overdue: status.Destroyed != 0 && m.k.node.Now() > status.Destroyed.Add(finalWithin),
	}, nil
}

func (k *Keeper) livingTenant(ctx context.Context, tenant string) (keyring.TenantStatus, error) {
	status, err := k.keys.Tenant(ctx, tenant)
	if err == nil && status.Erased {
		err = keyring.ErrErased
	}
	return status, err
}

// Rotate rotates a tenant's master key now, making its erasures so far final.
//
// In an outside KMS the last step, retirement, fails with [ErrDisabled] or
// [ErrKeyBackupNeeded] until it is allowed, and then happens by itself. If that
// step is all that remains of an earlier rotation, Rotate takes it, and rotates
// again only if something has been destroyed since.
func (m *MasterKeys) Rotate(ctx context.Context, tenant string, by audit.By) error {
	if err := by.Validate(); err != nil {
		return err
	}
	k := m.k
	// Starting afresh would call for a newer backup than the one that was just made.
	finishing := false
	err := k.rotate(ctx, tenant, by, func(status keyring.TenantStatus) bool {
		finishing = status.Rewrapped != 0 && k.mayRetire(ctx, status) == nil
		return !finishing
	})
	if err == nil && finishing {
		err = k.rotate(ctx, tenant, by, func(status keyring.TenantStatus) bool { return status.Destroyed != 0 })
	}
	return errors.Join(err, k.finalize(ctx))
}

var keyBackupKey = backend.Key{Partition: "store", Name: "key-backup"}

// RecordKeyBackup notes that a backup of the wrapped keys, begun at the given
// time, has finished. Master key versions that it does not need may then be retired.
func (m *MasterKeys) RecordKeyBackup(ctx context.Context, began time.Time, by audit.By) error {
	k := m.k
	if err := by.Validate(); err != nil {
		return err
	}
	if began.UnixMicro() <= 0 || backend.TimeOf(began) > k.node.Now() {
		return input.Invalid("the start of the backup", "is not in the past")
	}
	event := audit.Event{Action: audit.KeyBackupRecorded, By: by, Counts: map[string]int64{"began_unix": began.Unix()}}
	return k.audit.Do(ctx, event, func(*audit.Event) error {
		return table.Update(ctx, k.jobs.Table, keyBackupKey, func(old []byte) ([]byte, error) {
			return []byte(max(string(old), wire.Ordered(uint64(backend.TimeOf(began))))), nil
		})
	})
}

// RotateDue starts the rotations that are due, finishes those under way, and
// marks the erasures that they make final.
func (k *Keeper) RotateDue(ctx context.Context) error {
	now, err := k.node.TrustedNow()
	if err != nil {
		return err
	}
	due := func(status keyring.TenantStatus) bool {
		age := now.Sub(status.Rotated)
		// A retirement that is not allowed does not stop the schedule.
		return status.Oldest == status.Newest && status.Destroyed != 0 && age >= retention.Day ||
			age >= k.config.RotateEvery && (status.Oldest == status.Newest || k.mayRetire(ctx, status) != nil)
	}
	err = k.keys.EachTenant(ctx, func(status keyring.TenantStatus) error {
		if status.Oldest == status.Newest && !due(status) {
			return nil
		}
		err := k.rotate(ctx, status.Name, audit.By{}, due)
		if errors.Is(err, ErrDisabled) || errors.Is(err, ErrKeyBackupNeeded) {
			return nil // the status and the receipts show it as overdue
		}
		return err
	})
	return errors.Join(err, k.finalize(ctx))
}

func (k *Keeper) rotate(ctx context.Context, tenant string, by audit.By, start func(keyring.TenantStatus) bool) error {
	if err := input.ID("tenant", tenant); err != nil {
		return err
	}
	return k.node.Exclusive(ctx, "rotation "+tenant, func(ctx context.Context) error {
		status, err := k.livingTenant(ctx, tenant)
		if err != nil {
			return err
		}
		event := audit.Event{Action: audit.MasterKeyRotated, Tenant: tenant, Subject: k.audit.Hash(subject.Tenant(tenant)), By: by}
		if starts := start(status); starts || status.Oldest != status.Newest && status.Rewrapped == 0 {
			err := k.audit.Do(ctx, event, func(event *audit.Event) error {
				if starts {
					if err := k.keys.RotateMaster(ctx, tenant, status.Newest); err != nil {
						return err
					}
				}
				moved, err := k.keys.Rewrap(ctx, tenant)
				event.Counts = map[string]int64{"rewrapped": int64(moved)}
				return err
			})
			if err != nil {
				return err
			}
			if status, err = k.livingTenant(ctx, tenant); err != nil {
				return err
			}
		}
		if status.Oldest == status.Newest || status.Rewrapped == 0 {
			return nil
		}
		if err := k.mayRetire(ctx, status); err != nil {
			return err
		}
		event.Action, event.Counts = audit.MasterKeyRetired, map[string]int64{"through_version": int64(status.Newest - 1)}
		return k.audit.Do(ctx, event, func(*audit.Event) error { return k.keys.RetireMasters(ctx, status) })
	})
}

// mayRetire guards key backups. Local master keys are in them, and a shared root
// key is never retired, so only the third kind of custody can void one.
func (k *Keeper) mayRetire(ctx context.Context, status keyring.TenantStatus) error {
	if k.keys.Custody() != kms.CustodyPerTenant {
		return nil
	}
	if !k.config.EnableErasure {
		return ErrDisabled
	}
	backup, err := table.Get(ctx, k.jobs.Table, keyBackupKey)
	if err == nil && !k.config.WaiveKeyBackup && backend.Time(wire.ParseOrdered(string(backup))) < status.Rewrapped {
		return ErrKeyBackupNeeded
	}
	return err
}

// finalize marks the erasures whose master key version is gone.
func (k *Keeper) finalize(ctx context.Context) error {
	return k.eachJob(ctx, rowWaiting, func(id ReceiptID) error {
		doc, err := k.job(ctx, id)
		if err != nil {
			return err
		}
		j := &doc.Value
		status, err := k.keys.Tenant(ctx, j.Tenant)
		switch {
		case err != nil:
			return err
		case status.Erased || status.Handle != j.TenantHandle:
			// The tombstone is written before the KMS is called.
			if err := k.keys.DestroyTenant(ctx, j.Tenant, j.TenantHandle); err != nil {
				return err
			}
		case status.Oldest <= j.Master:
			return nil
		}
		if err := k.audit.Record(ctx, j.event(audit.ErasureFinal, audit.Done)); err != nil {
			return err
		}
		return k.update(ctx, j, func(j *job) []backend.Change {
			if j.State == Final {
				return nil
			}
			j.State, j.FinalAt = Final, k.node.Now().UTC()
			return []backend.Change{j.removal(rowWaiting)}
		})
	})
}
