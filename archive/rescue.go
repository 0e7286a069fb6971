package archive

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/retention"
	"github.com/lethe/lethe/subject"
)

// horizons order a rescue. Each pass takes what expires within its horizon, so
// that what is nearest to its end is safe first.
var horizons = []time.Duration{0, time.Hour, retention.Day, 7 * retention.Day, 2 * retention.MaxLifetime}

// saveEvery is how often a long pass over one page of conversations reports progress.
const saveEvery = 2 * time.Second

// RescueTime implements retention.Storage.
func (k *Keeper) RescueTime() time.Duration {
	if k.cold == nil {
		return defaultGrace / 4
	}
	return k.config.Grace / 4
}

// eachInScope visits the conversations in which a subject may have messages.
func (k *Keeper) eachInScope(ctx context.Context, id *keyring.Identity, cursor []byte, visit func([]keyring.Handle) error) error {
	switch id.Subject.Kind() {
	case subject.KindTenant:
		return k.eachPage(ctx, tenantConversations(id.Tenant), cursor, visit)
	case subject.KindUser:
		return k.eachPage(ctx, userConversations(id.Handle), cursor, visit)
	}
	if len(cursor) > 0 {
		return nil
	}
	return visit([]keyring.Handle{id.Handle})
}

// eachLog calls work for conversations of one tenant, in parallel, passing over
// those that have been erased.
func eachLog(tenant keyring.Handle, conversations []keyring.Handle, work func(conversationLog) error) error {
	return inParallel(len(conversations), queueWorkers/4, func(i int) error {
		err := work(conversationLog{id: backend.LogID{Tenant: tenant, Conversation: conversations[i]}})
		if errors.Is(err, keyring.ErrErased) {
			return nil
		}
		return err
	})
}

// Reconsider implements retention.Storage. Its cursor is the number of the pass,
// then the last conversation that the pass has finished.
func (k *Keeper) Reconsider(ctx context.Context, held *keyring.Identity, ended bool, progress *retention.Progress, save func() error) error {
	if k.cold == nil && !ended {
		return nil // nothing has a TTL, and the sweeper asks before it removes
	}
	last := len(horizons) - 1
	if progress.Cursor == nil {
		if progress.Cursor = []byte{0}; ended {
			progress.Cursor[0] = byte(last)
		}
	}
	var mu sync.Mutex
	saved := time.Now()
	count := func(messages int) error {
		mu.Lock()
		defer mu.Unlock()
		if progress.Messages += int64(messages); time.Since(saved) < saveEvery {
			return nil
		}
		saved = time.Now()
		return save()
	}
	// Damage in one conversation holds the cursor back, but not the work on the others.
	var damage atomic.Pointer[error]
	from := progress.Cursor[1:]
	for pass := int(progress.Cursor[0]); pass <= last; pass, from = pass+1, nil {
		horizon := min(k.node.Now().Add(horizons[pass]), backend.MaxSeq)
		err := k.eachInScope(ctx, held, from, func(conversations []keyring.Handle) error {
			err := eachLog(held.Tenant, conversations, func(l conversationLog) (err error) {
				if ended {
					err = k.letGo(ctx, l, count)
				} else {
					err = k.align(ctx, l, everything, horizon, count)
				}
				if found := err; errors.Is(found, ErrLost) {
					damage.Store(&found)
					return nil
				}
				return err
			})
			if err != nil || damage.Load() != nil {
				return err
			}
			if pass == last {
				progress.Conversations += int64(len(conversations))
			}
			progress.Cursor = append([]byte{byte(pass)}, conversations[len(conversations)-1][:]...)
			return count(0)
		})
		if err != nil {
			return err
		}
		if damage.Load() == nil {
			progress.Cursor = []byte{byte(pass + 1)}
		}
	}
	if err := damage.Load(); err != nil {
		return *err
	}
	return nil
}

// align makes the TTLs of records that expire by horizon agree with the holds.
func (k *Keeper) align(ctx context.Context, l conversationLog, seqs backend.SeqRange, horizon backend.Time, stored func(int) error) error {
	var held *cover
	// A row that outlived the longest TTL gets one when that has become possible.
	overdue := func(r *run) bool {
		return r.untimed && !r.kept && r.until.Add(k.config.Grace).Sub(k.node.Now()) < k.cold.MaxTTL()
	}
	untimed := map[uint64]bool{}
	err := k.eachBucket(ctx, l.id, seqs, false, func(b *bucketRuns) error {
		for _, r := range b.runs {
			untimed[b.bucket] = untimed[b.bucket] || overdue(&r) && r.until <= horizon
		}
		return nil
	})
	if err != nil {
		return err
	}
	return k.rewrite(ctx, rewriter{
		log: l, seqs: seqs, stored: stored,
		begin: func() (err error) {
			held, err = k.cover(ctx, l.id)
			return err
		},
		wants: func(r *run) bool {
			agrees := r.kept && len(held.whole) > 0 || !r.kept && held.none()
			return r.until != 0 && r.until <= roundUp(horizon, k.config.Grace/2) && (!agrees || overdue(r))
		},
		change: func(e *entry) (backend.Entry, error) {
			if !e.isRecord() || e.expiry == 0 || e.expiry > horizon {
				return backend.Entry{}, nil // a lost record must not stop the rescue of the others
			}
			if keep := held.keeps(&e.header); keep != e.kept || !keep && untimed[bucketOf(e.First)] {
				return e.restamp(keep), nil
			}
			return backend.Entry{}, nil
		},
	})
}

// recheckHolds rescues a conversation that has just come under standing holds.
func (k *Keeper) recheckHolds(ctx context.Context, l conversationLog) error {
	held, err := k.cover(ctx, l.id)
	if err != nil || held.none() || k.cold == nil {
		return err
	}
	return k.align(ctx, l, everything, backend.MaxSeq, nil)
}

// rescueJoined rescues a direct conversation that a held user has joined, which
// the hold's own rescue may not have known of.
func (k *Keeper) rescueJoined(ctx context.Context, conversation *keyring.Identity, user keyring.Handle) error {
	if k.cold == nil || retention.KindOf(conversation) != retention.Direct {
		return nil
	}
	holding, err := k.rules.Holding(ctx, conversation.Subject.Tenant())
	if err != nil || len(holding.Users[user]) == 0 {
		return err
	}
	return k.recheckHolds(ctx, logOf(conversation))
}

// letGo hands what a hold kept in a conversation back to expiry.
func (k *Keeper) letGo(ctx context.Context, l conversationLog, stored func(int) error) error {
	held, err := k.cover(ctx, l.id)
	if err != nil || len(held.whole) > 0 {
		return err
	}
	if k.cold != nil {
		if err := k.align(ctx, l, everything, backend.MaxSeq, stored); err != nil {
			return err
		}
	}
	var marks []backend.Mark
	flush := func() error {
		if len(marks) == 0 {
			return nil
		}
		defer func() { marks = nil }()
		return k.hot.Finish(ctx, k.node.ID, nil, marks)
	}
	needed := map[uint64]bool{}
	s := scan{log: l, seqs: everything, step: maxScanStep, now: k.node.Now(), wants: func(r *run) bool { return r.kept }}
	s.visit = func(e *entry) error {
		switch {
		case !e.isRecord():
		case held.covers(e.sender):
			needed[keyring.BucketOf(e.ciphertext)] = true
		case e.expired(s.now) && e.First > s.state.floor:
			marks = addMark(marks, 0, backend.Mark{Queue: queueSweep, Log: l.id, Tag: e.First / sweepBlock, Due: s.now})
		}
		if len(marks) < claimMarks {
			return nil
		}
		return flush()
	}
	if err := errors.Join(k.scan(ctx, &s), flush()); err != nil {
		return err
	}
	return k.dropEscrow(ctx, l, held, needed)
}
