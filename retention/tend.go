package retention

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lethe/lethe/audit"
	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/table"
	"github.com/lethe/lethe/keyring"
)

// Storage is whatever keeps the things that holds cover.
type Storage interface {
	// Reconsider brings what is stored for a subject into line with the holds
	// that stand now, after one was placed or, if ended is set, has ended. It goes
	// on from progress, and calls save as it goes.
	Reconsider(ctx context.Context, held *keyring.Identity, ended bool, progress *Progress, save func() error) error

	// RescueTime is how long a rescue may take before it calls for an alarm.
	RescueTime() time.Duration
}

// turn is how long one hold is worked on before the others are looked at, so that
// a large rescue or cleanup cannot use up a newer hold's grace.
const turn = time.Minute

// Tend does what holds have due: it rescues stored messages for new holds, ends
// holds whose date has come, and cleans up after ended ones.
func (r *Rules) Tend(ctx context.Context, storage Storage) error {
	for {
		// All rescues come before any cleanup, since only they race a TTL.
		unfinished, err := r.tendAll(ctx, storage, false)
		if !unfinished {
			var failed error
			unfinished, failed = r.tendAll(ctx, storage, true)
			err = errors.Join(err, failed)
		}
		if !unfinished || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
	}
}

// tendAll gives a turn to each rescue, or to each cleanup.
func (r *Rules) tendAll(ctx context.Context, storage Storage, cleanup bool) (unfinished bool, failures error) {
	err := r.eachTenantWithHolds(ctx, func(tenant string) error {
		rules, _, err := r.read(ctx, tenant)
		if err != nil {
			failures = errors.Join(failures, err)
			return nil
		}
		for _, open := range rules.Holds {
			if stands := open.stands(r.node.Now()); stands == cleanup || stands && open.Rescued {
				continue
			}
			if err := r.tend(ctx, storage, tenant, open.ID, cleanup); errors.Is(err, errTurnOver) {
				unfinished = true
			} else {
				failures = errors.Join(failures, err)
			}
		}
		return ctx.Err()
	})
	return unfinished, errors.Join(failures, err)
}

func (r *Rules) eachTenantWithHolds(ctx context.Context, visit func(tenant string) error) error {
	return table.Each(ctx, r.holds.Table, backend.Span{Partition: tenantsWithHolds}, func(row backend.Row) error {
		return visit(row.Name)
	})
}

// Reasons to stop a pass, which are not failures.
var (
	errEnded    = errors.New("the hold has ended")
	errTurnOver = errors.New("the hold's turn is over")
)

func (r *Rules) tend(ctx context.Context, storage Storage, tenant string, id HoldID, cleanup bool) error {
	doc, err := r.holds.Get(ctx, holdKey(tenant, id))
	if err != nil {
		return err
	}
	record := doc.Value
	progress := record.Rescue
	if cleanup {
		progress = record.Cleanup
	}
	save := func() (ended error) {
		err := r.updateHold(ctx, tenant, id, func(open *openHold, stored *holdRecord) {
			switch {
			case cleanup:
				stored.Cleanup = progress
			case open.Ended:
				ended = errEnded
			default:
				stored.Rescue, open.Rescued = progress, progress.Done
				stored.Alarm = !progress.Done && r.node.Now().UTC().Sub(stored.PlacedAt) > storage.RescueTime()
				record.Alarm = stored.Alarm
			}
		})
		if record.Alarm {
			r.node.Logger.ErrorContext(ctx, "lethe: a hold's rescue is late, and rows may expire before it reaches them",
				"hold", id, "tenant", tenant, "messages", progress.Messages)
		}
		return errors.Join(err, ended)
	}
	if cleanup && record.EndedAt.IsZero() {
		err = r.end(ctx, record, audit.By{})
	} else if progress.Cursor == nil {
		// The call that changed the hold may have died before telling anyone.
		err = r.node.Announce(ctx, rulesNotice(tenant))
	}
	if err == nil {
		began, from := r.node.Now(), string(progress.Cursor)
		err = r.reconsider(ctx, storage, record, cleanup, &progress, func() error {
			// A turn lasts until the cursor has moved, or the next would only repeat it.
			if err := save(); err != nil || r.node.Now().Sub(began) < turn || string(progress.Cursor) == from {
				return err
			}
			return errTurnOver
		})
	}
	progress.Done = err == nil
	if failed := save(); failed != nil && errors.Is(err, errTurnOver) {
		err = failed
	} else {
		err = errors.Join(err, failed)
	}
	if err != nil && !errors.Is(err, errEnded) {
		return fmt.Errorf("hold %s: %w", id, err)
	}
	return nil
}

func (r *Rules) reconsider(ctx context.Context, storage Storage, record holdRecord, ended bool, progress *Progress, save func() error) error {
	held, err := r.keys.ByToken(ctx, record.Tenant, record.Token)
	if ended && gone(err) {
		return nil
	}
	if err != nil {
		return err
	}
	return storage.Reconsider(ctx, held, ended, progress, save)
}

// LateRescues returns the standing holds whose rescue has taken longer than limit.
func (r *Rules) LateRescues(ctx context.Context, limit time.Duration) (late []HoldID, err error) {
	err = r.eachHold(ctx, func(doc *table.Document[holdRecord]) error {
		if hold := doc.Value; hold.EndedAt.IsZero() && !hold.Rescue.Done && r.node.Now().UTC().Sub(hold.PlacedAt) > limit {
			late = append(late, hold.ID)
		}
		return nil
	})
	return late, err
}
