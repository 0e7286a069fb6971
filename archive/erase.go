package archive

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/table"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/retention"
	"github.com/lethe/lethe/subject"
)

// Obstacles is what stands in the way of erasing a conversation or tenant.
type Obstacles struct {
	Holds []retention.HoldID
	// ComplianceHold is set if a message of class compliance_hold is in scope.
	ComplianceHold bool
}

// None reports whether the way is clear.
func (o Obstacles) None() bool { return len(o.Holds) == 0 && !o.ComplianceHold }

// Obstacles looks for what defers an erasure. The answer is final only while the
// conversation or tenant is frozen.
func (k *Keeper) Obstacles(ctx context.Context, target *keyring.Identity, holding *retention.Holding) (o Obstacles, err error) {
	pinned := pinnedConversations(target.Tenant)
	if target.Subject.Kind() == subject.KindConversation {
		l := logOf(target)
		held, err := k.coverUnder(ctx, l.id, holding)
		if err != nil {
			return o, err
		}
		o.Holds = held.holds()
		pin, err := table.Get(ctx, k.data, pinned.key(target.Handle))
		if err == nil && pin != nil {
			o.ComplianceHold, err = k.hasComplianceHold(ctx, l)
		}
		return o, err
	}
	o.Holds = holding.All
	var found atomic.Bool
	err = k.eachPage(ctx, pinned, nil, func(conversations []keyring.Handle) error {
		err := eachLog(target.Tenant, conversations, func(l conversationLog) error {
			has, err := k.hasComplianceHold(ctx, l)
			if has {
				// Restored data may have records of a conversation that was erased since.
				if _, err = k.keys.ByHandle(ctx, l.id.Tenant, l.id.Conversation); err == nil {
					found.Store(true)
				}
			}
			return err
		})
		if found.Load() {
			return errStop
		}
		return err
	})
	if o.ComplianceHold = found.Load(); o.ComplianceHold {
		return o, nil
	}
	return o, err
}

// hasComplianceHold fails on a lost record, since that might have been one.
func (k *Keeper) hasComplianceHold(ctx context.Context, l conversationLog) (bool, error) {
	var found uint64
	var damage error
	s := scan{log: l, step: 1, now: k.node.Now(), wants: func(r *run) bool { return r.until == 0 }}
	s.visit = func(e *entry) error {
		if e.damage != nil {
			damage = e.damage
		} else if e.isRecord() && e.class == retention.ComplianceHold {
			found = e.First
			return errStop
		}
		return nil
	}
	// A deferred erasure asks again and again, so start where the last answer was.
	hint, _ := k.pins.Peek(l.id.Conversation)
	for _, s.seqs = range []backend.SeqRange{overlap(only(hint), everything), everything} {
		if err := k.scan(ctx, &s); err != nil {
			return false, err
		}
		if found != 0 {
			k.pins.Put(l.id.Conversation, found)
			return true, nil
		}
	}
	return false, damage
}

// moveGate changes a log's state until that wins, and returns the result.
func (k *Keeper) moveGate(ctx context.Context, l conversationLog, move func(*snapshot) (backend.Edit, bool)) (s snapshot, err error) {
	err = table.Retry(ctx, func() error {
		if s, err = k.state(ctx, l); err != nil {
			return err
		}
		if change, needed := move(&s); needed {
			return k.edit(ctx, &s, change)
		}
		return nil
	})
	return s, err
}

// Freeze makes appends to a conversation wait, and returns its head. It reports
// closed if the conversation is past that, and fenced for good.
func (k *Keeper) Freeze(ctx context.Context, conversation *keyring.Identity) (head uint64, closed bool, err error) {
	for {
		// Appends do not change the version, so only a read after the edit has the head.
		wasOpen := false
		s, err := k.moveGate(ctx, logOf(conversation), func(s *snapshot) (backend.Edit, bool) {
			wasOpen, s.Gate = s.Gate == backend.GateOpen, max(s.Gate, backend.GateFrozen)
			return backend.Edit{}, wasOpen
		})
		if err != nil || !wasOpen {
			return s.Head, s.Gate == backend.GateErased, err
		}
	}
}

// Thaw undoes Freeze. It reports closed if it is too late for that.
func (k *Keeper) Thaw(ctx context.Context, conversation *keyring.Identity) (closed bool, err error) {
	s, err := k.moveGate(ctx, logOf(conversation), func(s *snapshot) (backend.Edit, bool) {
		frozen := s.Gate == backend.GateFrozen
		if frozen {
			s.Gate = backend.GateOpen
		}
		return backend.Edit{}, frozen
	})
	return s.Gate == backend.GateErased, err
}

// Closed reports whether a conversation is fenced for good.
func (k *Keeper) Closed(ctx context.Context, conversation *keyring.Identity) (bool, error) {
	s, err := k.state(ctx, logOf(conversation))
	return s.Gate == backend.GateErased, err
}

// Close fences a conversation for good, if it has stayed frozen at head.
func (k *Keeper) Close(ctx context.Context, conversation *keyring.Identity, head uint64) (closed bool, err error) {
	s, err := k.moveGate(ctx, logOf(conversation), func(s *snapshot) (backend.Edit, bool) {
		intact := s.Gate == backend.GateFrozen && s.Head == head
		if intact {
			s.Gate = backend.GateErased
		}
		return backend.Edit{}, intact
	})
	return s.Gate == backend.GateErased, err
}

// Purged counts what a purge found.
type Purged struct {
	Conversations int64
	// Seqs is how many seqs the conversations had used.
	Seqs int64
	// IndexRows is how many links to participants were deleted.
	IndexRows int64
	// Head is the last seq of a single conversation.
	Head uint64
}

// Purge deletes the records of a conversation whose key has been destroyed.
func (k *Keeper) Purge(ctx context.Context, conversation *keyring.Identity) (Purged, error) {
	return k.purge(ctx, logOf(conversation))
}

// PurgeTenant deletes the records of a tenant whose keys have been destroyed.
func (k *Keeper) PurgeTenant(ctx context.Context, tenant keyring.Handle) (total Purged, err error) {
	var mu sync.Mutex
	err = k.eachPage(ctx, tenantConversations(tenant), nil, func(conversations []keyring.Handle) error {
		return inParallel(len(conversations), queueWorkers, func(i int) error {
			purged, err := k.purge(ctx, conversationLog{id: backend.LogID{Tenant: tenant, Conversation: conversations[i]}})
			mu.Lock()
			defer mu.Unlock()
			total.Conversations++
			total.Seqs += purged.Seqs
			total.IndexRows += purged.IndexRows
			return err
		})
	})
	return total, err
}

func (k *Keeper) purge(ctx context.Context, l conversationLog) (Purged, error) {
	var s snapshot
	// The second time fixes the head, which appends could move until the first.
	for range 2 {
		var err error
		s, err = k.moveGate(ctx, l, func(s *snapshot) (backend.Edit, bool) {
			s.Gate = backend.GateErased
			return backend.Edit{Remove: []backend.SeqRange{everything}}, true
		})
		if err != nil {
			return Purged{}, err
		}
	}
	if k.cold != nil {
		if err := k.dropCold(ctx, &s); err != nil {
			return Purged{}, err
		}
	}
	rows, err := k.unindex(ctx, l.id)
	return Purged{Conversations: 1, Seqs: int64(s.Head - s.base), IndexRows: int64(rows), Head: s.Head}, err
}

// dropCold closes the ledger to the archiver, then drops every bucket that it
// could have written.
func (k *Keeper) dropCold(ctx context.Context, s *snapshot) error {
	err := table.Retry(ctx, func() error {
		ledger, err := k.readLedger(ctx, s.log)
		if err != nil {
			return err
		}
		s.Head = max(s.Head, ledger.seq)
		ledger.seq, ledger.time, ledger.erased = s.Head, 0, true
		return k.writeLedger(ctx, ledger)
	})
	if err != nil {
		return err
	}
	first, last := bucketOf(s.base), bucketOf(s.Head+archiveBatch)
	err = inParallel(int(last-first+1), queueWorkers, func(i int) error { return k.cold.Drop(ctx, s.log, first+uint64(i)) })
	_, failed := table.Clear(ctx, k.data, table.Prefix(ledgerPartition(s.log), ledgerBucket))
	return errors.Join(err, failed)
}
