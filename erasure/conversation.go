package erasure

import (
	"context"
	"errors"

	"github.com/lethe/lethe/audit"
	"github.com/lethe/lethe/keyring"
)

// eraseConversation fences, destroys the key, deletes the data, and last destroys
// the link by which the data is found.
func (k *Keeper) eraseConversation(ctx context.Context, j *job) error {
	err := k.destroyConversation(ctx, j)
	if !errors.Is(err, keyring.ErrErased) {
		return err
	}
	tenant, failed := k.keys.Tenant(ctx, j.Tenant)
	if failed != nil || !tenant.Erased && tenant.Handle == j.TenantHandle {
		return errors.Join(err, failed)
	}
	// The tenant's erasure came first, though it may not have got far.
	if err := k.markAccepted(ctx, j); err != nil {
		return err
	}
	if err := k.keys.DestroyTenant(ctx, j.Tenant, j.TenantHandle); err != nil {
		return err
	}
	return k.complete(ctx, j, 0, Step{Data: "conversation key", Outcome: KeyDestroyed, Note: "with its tenant's master key"}, auditStep)
}

func (k *Keeper) destroyConversation(ctx context.Context, j *job) error {
	tenant, err := k.keys.Tenant(ctx, j.Tenant)
	if err != nil {
		return err
	}
	if tenant.Erased || tenant.Handle != j.TenantHandle {
		return keyring.ErrErased
	}
	var head uint64
	switch target, err := k.keys.ByToken(ctx, j.Tenant, j.Token); {
	case errors.Is(err, keyring.ErrErased) && j.State == Running:
		// Only the bookkeeping is left.
	case err != nil:
		return err
	case target.Generation != j.Generation:
		return errors.New("lethe: the conversation is not the one whose erasure was requested")
	default:
		if j.State != Running {
			if accepted, err := k.decide(ctx, j, target, k.conversationGate(ctx, target)); err != nil || !accepted {
				return err
			}
		}
		if head, err = k.destroyAndPurge(ctx, j, target); err != nil {
			return err
		}
	}
	master, err := k.keys.DestroyLink(ctx, j.Tenant, j.Token, head)
	if err != nil {
		return err
	}
	if err := k.rules.Lift(ctx, j.Tenant, j.Token); err != nil {
		return err
	}
	return k.complete(ctx, j, master, Step{Data: "link from the id to its handle", Outcome: KeyDestroyed, Count: 1}, auditStep)
}

func (k *Keeper) conversationGate(ctx context.Context, target *keyring.Identity) gate {
	var head uint64
	return gate{
		freeze: func() (closed bool, err error) {
			head, closed, err = k.messages.Freeze(ctx, target)
			return closed, err
		},
		shut: func() (bool, error) { return k.messages.Close(ctx, target, head) },
		thaw: func(ctx context.Context) (bool, error) { return k.messages.Thaw(ctx, target) },
	}
}

func (k *Keeper) destroyAndPurge(ctx context.Context, j *job, target *keyring.Identity) (head uint64, err error) {
	err = k.audit.Do(ctx, j.event(audit.KeyDestroyed, ""), func(*audit.Event) error {
		return k.keys.DestroyKey(ctx, j.Tenant, j.Token)
	})
	if err != nil {
		return 0, err
	}
	if err := k.record(ctx, j, Step{Data: "conversation key", Outcome: KeyDestroyed, Count: 1}); err != nil {
		return 0, err
	}
	err = k.audit.Do(ctx, j.event(audit.ErasureRun, ""), func(event *audit.Event) error {
		purged, err := k.messages.Purge(ctx, target)
		if err != nil {
			return err
		}
		head, event.Counts = purged.Head, map[string]int64{"seqs": purged.Seqs}
		return k.record(ctx, j, purgeSteps(purged)...)
	})
	return head, err
}
