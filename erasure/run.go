package erasure

import (
	"context"
	"errors"
	"slices"

	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/audit"
	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/keyring/kms"
	"github.com/lethe/lethe/retention"
	"github.com/lethe/lethe/subject"
)

// Resume runs the erasures that were interrupted, and the deferred ones whose
// obstacles have gone.
func (k *Keeper) Resume(ctx context.Context) error {
	if !k.config.EnableErasure {
		return nil
	}
	return k.eachJob(ctx, rowOpen, func(id ReceiptID) error { return k.run(ctx, id) })
}

// run takes an erasure as far as it can go. Each step can be repeated, so any
// node can take over at any point.
func (k *Keeper) run(ctx context.Context, id ReceiptID) error {
	return k.node.Exclusive(ctx, "erasure "+string(id), func(ctx context.Context) error {
		doc, err := k.job(ctx, id)
		if err != nil {
			return err
		}
		j := &doc.Value
		if j.State == Destroyed || j.State == Final {
			return nil
		}
		if _, err := k.node.TrustedNow(); err != nil {
			return err
		}
		if j.Kind == subject.KindTenant {
			return k.eraseTenant(ctx, j)
		}
		return k.eraseConversation(ctx, j)
	})
}

// gate is how one kind of subject is fenced.
type gate struct {
	// freeze makes writes wait. It reports closed if the subject is past that.
	freeze func() (closed bool, err error)
	// shut closes the gate for good, unless the freeze did not last.
	shut func() (closed bool, err error)
	// thaw undoes freeze, if there was one.
	thaw func(context.Context) (closed bool, err error)
}

// decide defers or accepts an erasure. It looks for obstacles once before any
// fence, so that a deferred erasure disturbs no writer, and again behind the
// freeze, where the answer cannot change but through the control row.
func (k *Keeper) decide(ctx context.Context, j *job, target *keyring.Identity, g gate) (accepted bool, err error) {
	for {
		obstacles, err := k.obstacles(ctx, target)
		if err == nil && obstacles.None() {
			if accepted, err = g.freeze(); err == nil && !accepted {
				accepted, obstacles, err = k.accept(ctx, j, target, g)
			}
		}
		if !accepted && (err != nil || !obstacles.None()) {
			// Writers must not be left waiting, whatever became of the caller.
			thawing, cancel := context.WithTimeout(context.WithoutCancel(ctx), k.node.JobLease())
			closed, failed := k.withdraw(thawing, j, g)
			cancel()
			if closed && failed == nil {
				// An earlier try closed the gate, behind which nothing can be read.
				return true, k.markAccepted(ctx, j)
			}
			if err = errors.Join(err, failed); err != nil {
				return false, err
			}
			return false, k.markDeferred(ctx, j, obstacles)
		}
		if err != nil {
			return false, err
		}
		if accepted {
			return true, k.markAccepted(ctx, j)
		}
	}
}

func (k *Keeper) accept(ctx context.Context, j *job, target *keyring.Identity, g gate) (closed bool, obstacles archive.Obstacles, err error) {
	if err := k.audit.Record(ctx, j.event(audit.ErasureAccepted, audit.Intended)); err != nil {
		return false, obstacles, err
	}
	accepted, err := k.rules.Accept(ctx, j.Tenant, j.Token, string(j.ID), func(holding *retention.Holding) (bool, error) {
		obstacles, err = k.messages.Obstacles(ctx, target, holding)
		return obstacles.None(), err
	})
	if accepted {
		closed, err = g.shut()
	}
	return closed, obstacles, err
}

func (k *Keeper) withdraw(ctx context.Context, j *job, g gate) (closed bool, err error) {
	if closed, err = g.thaw(ctx); err != nil || closed {
		return closed, err
	}
	return false, k.rules.Lift(ctx, j.Tenant, j.Token)
}

func (k *Keeper) markDeferred(ctx context.Context, j *job, obstacles archive.Obstacles) error {
	if j.State == Deferred && j.DeferredBy.ComplianceHold == obstacles.ComplianceHold && slices.Equal(j.DeferredBy.Holds, obstacles.Holds) {
		return nil
	}
	event := j.event(audit.ErasureRun, audit.Deferred)
	event.Counts = map[string]int64{"holds": int64(len(obstacles.Holds))}
	if err := k.audit.Record(ctx, event); err != nil {
		return err
	}
	return k.update(ctx, j, func(j *job) []backend.Change {
		if j.State == Requested || j.State == Deferred {
			j.State, j.DeferredBy = Deferred, obstacles
		}
		return nil
	})
}

func (k *Keeper) markAccepted(ctx context.Context, j *job) error {
	if j.State == Running {
		return nil
	}
	if err := k.audit.Record(ctx, j.event(audit.ErasureAccepted, audit.Done)); err != nil {
		return err
	}
	return k.update(ctx, j, func(j *job) []backend.Change {
		if j.State == Requested || j.State == Deferred {
			j.State, j.DeferredBy, j.AcceptedAt = Running, archive.Obstacles{}, k.node.Now().UTC()
			j.FinalBy = j.AcceptedAt.Add(finalWithin)
		}
		return nil
	})
}

// record adds steps to the receipt, keeping the counts of an earlier try.
func (k *Keeper) record(ctx context.Context, j *job, steps ...Step) error {
	return k.update(ctx, j, func(j *job) []backend.Change {
		j.addSteps(steps)
		return nil
	})
}

func (j *job) addSteps(steps []Step) {
	for _, step := range steps {
		if i := slices.IndexFunc(j.Steps, func(known Step) bool { return known.Data == step.Data }); i >= 0 {
			j.Steps[i].Count = max(j.Steps[i].Count, step.Count)
		} else {
			j.Steps = append(j.Steps, step)
		}
	}
}

// complete closes an erasure whose keys and data are gone. With master 0, so is
// the master key.
func (k *Keeper) complete(ctx context.Context, j *job, master uint64, steps ...Step) error {
	custody := k.keys.Custody()
	final := master == 0 && custody != kms.CustodySharedRoot
	if err := k.audit.Record(ctx, j.event(audit.ErasureCompleted, audit.Done)); err != nil {
		return err
	}
	if final {
		if err := k.audit.Record(ctx, j.event(audit.ErasureFinal, audit.Done)); err != nil {
			return err
		}
	}
	return k.update(ctx, j, func(j *job) []backend.Change {
		if j.State != Running {
			return nil
		}
		j.addSteps(steps)
		j.State, j.DestroyedAt, j.Master = Destroyed, k.node.Now().UTC(), master
		j.Custody, j.Caveat = custody, caveats[custody]
		if final {
			j.State, j.FinalAt = Final, j.DestroyedAt
		}
		if j.settled() {
			return []backend.Change{j.removal(rowOpen)}
		}
		return []backend.Change{j.removal(rowOpen), j.pointer(rowWaiting)}
	})
}

// auditStep is on every receipt.
var auditStep = Step{
	Data: "audit entries, receipts, ended holds and retention runs", Outcome: Retained,
	Note: "kept as evidence for their own retention; they name the subject by a keyed hash, and hold the reasons that were given",
}

func purgeSteps(purged archive.Purged) []Step {
	return []Step{
		{Data: "message records", Outcome: Deleted, Count: purged.Seqs, Note: "counts every seq that was used; copies in backups remain as ciphertext"},
		{Data: "previews", Outcome: Replaced, Count: purged.Conversations, Note: "by a placeholder"},
		{Data: "participant index", Outcome: Deleted, Count: purged.IndexRows},
		{Data: "dedup entries", Outcome: Retained, Note: "keyed hashes, which expire by themselves"},
	}
}
