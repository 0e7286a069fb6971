package keyring

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/input"
	"github.com/lethe/lethe/internal/random"
	"github.com/lethe/lethe/subject"
)

const (
	// maxVersions bounds the row that holds all versions of a key.
	maxVersions = 4096

	// wearLimit is how many sampled seals wear a key out. Each seal is sampled
	// with chance wearLimit/RotateAfter and only samples are stored, so the count
	// spans nodes, restarts and evictions at almost no cost. The chance that 16
	// times RotateAfter seals give fewer samples than this is below 2^-1000.
	wearLimit = 64
)

// Rotate gives a tenant or conversation a new key for all that is sealed from
// now on. Earlier versions stay, so nothing is encrypted again.
func (k *Keyring) Rotate(ctx context.Context, owner subject.Subject) error {
	id, err := k.owner(ctx, &Binding{Owner: owner, Purpose: "rotation"}, false)
	if err != nil {
		return err
	}
	return k.updateIdentity(ctx, owner.Tenant(), id.Token, true, func(stored *Identity) error {
		if stored.Handle != id.Handle {
			return fmt.Errorf("%w: %v", ErrErased, owner)
		}
		if err := input.AtMost("number of key versions", int(stored.version())+1, maxVersions); err != nil {
			return err
		}
		return stored.rotate()
	})
}

func (id *Identity) rotate() error {
	if id.KeyDestroyed() {
		return ErrErased
	}
	id.keys, id.wear = slices.Concat(id.keys, random.Bytes(keySize)), 0
	return nil
}

// wearRule is how seals are sampled for one value of RotateAfter.
type wearRule struct {
	chance  uint64 // a seal is sampled if a random number is at most this
	limit   uint64 // the samples that wear a key out
	backlog uint64 // the samples that stand for maxRotateAfter seals
}

func newWearRule(rotateAfter uint64) wearRule {
	limit := min(wearLimit, rotateAfter)
	return wearRule{chance: math.MaxUint64 / rotateAfter * limit, limit: limit, backlog: maxRotateAfter / rotateAfter * limit}
}

var slowestWear = newWearRule(maxRotateAfter)

// countSeal samples a seal, and stores samples in the background. It refuses to
// go on with a key whose wear could not be stored for too long.
func (id *Identity) countSeal() error {
	rule := &id.ring.wear
	if id.version() >= maxVersions {
		rule = &slowestWear // or a low RotateAfter would grow the row without bound
	}
	if id.unstored.Load() >= rule.backlog {
		id.storeWear(rule.limit)
		return fmt.Errorf("%w: the key of %v is worn out and could not be rotated", backend.ErrUnavailable, id.Subject)
	}
	if rand.Uint64() <= rule.chance {
		id.unstored.Add(1)
		id.storeWear(rule.limit)
	}
	return nil
}

func (id *Identity) storeWear(limit uint64) {
	if !id.storing.CompareAndSwap(false, true) {
		return
	}
	k := id.ring
	k.node.Go(func(ctx context.Context) {
		defer id.storing.Store(false)
		for samples := id.unstored.Load(); samples > 0; samples = id.unstored.Add(-samples) {
			err := k.updateIdentity(ctx, id.Subject.Tenant(), id.Token, false, func(stored *Identity) error {
				if stored.Handle != id.Handle || stored.version() != id.version() {
					return nil
				}
				if stored.wear += samples; stored.wear < limit {
					return nil
				}
				return stored.rotate()
			})
			if err != nil {
				if ctx.Err() == nil && !k.node.Closed() && !errors.Is(err, ErrErased) {
					k.node.Logger.WarnContext(ctx, "lethe: could not record a key's wear", "owner", id.Subject, "error", err)
				}
				return
			}
		}
	})
}
