package archive

import (
	"context"
	"errors"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/table"
	"github.com/lethe/lethe/keyring"
)

// settle makes a log fit for use: one that the hot tier doubts, because it may
// have lost writes, or one that has yet to start after an earlier generation.
//
// The log's version is read before anything durable and checked by the edit, so
// an erasure or a further loss in between makes it start over.
func (k *Keeper) settle(ctx context.Context, l conversationLog) error {
	return table.Retry(ctx, func() error {
		slices, err := k.hot.Read(ctx, backend.Read{Log: l.id})
		if err != nil || !slices[0].State.Doubted && slices[0].State.Head >= l.base {
			return err
		}
		s, err := l.snapshot(slices[0].State)
		if err != nil {
			return err
		}
		var change backend.Edit
		if s.Doubted {
			if err := k.settleGate(ctx, &s); err != nil {
				return err
			}
		}
		if k.cold != nil {
			if change, err = k.settleHistory(ctx, &s); err != nil {
				return err
			}
		}
		if s.Gate == backend.GateErased {
			change = backend.Edit{Remove: []backend.SeqRange{everything}}
		}
		return k.edit(ctx, &s, change)
	})
}

// settleGate puts back a fence that the hot tier may have lost.
func (k *Keeper) settleGate(ctx context.Context, s *snapshot) error {
	conversation, err := k.keys.ByHandle(ctx, s.log.Tenant, s.log.Conversation)
	accepted := false
	if err == nil {
		// In this order, because an erasure leaves the control row after its key is gone.
		accepted, err = k.rules.Accepted(ctx, conversation.Subject.Tenant(), conversation.Token)
	}
	if err == nil {
		_, err = k.keys.Reread(ctx, conversation)
	}
	switch {
	case errors.Is(err, keyring.ErrErased):
		s.Gate = backend.GateErased
		return nil
	case err != nil:
		return err
	case accepted:
		s.Gate = max(s.Gate, backend.GateFrozen)
	}
	s.base = conversation.BaseSeq
	return nil
}

// settleHistory raises s to all that the cold tier has, so that no seq in it is
// given out again.
func (k *Keeper) settleHistory(ctx context.Context, s *snapshot) (change backend.Edit, err error) {
	ledger, err := k.readLedger(ctx, s.log)
	if err != nil {
		return change, err
	}
	s.Head, s.archived, s.floor = max(s.Head, s.base), max(s.archived, s.base), max(s.floor, s.base)
	behind := s.Head < ledger.seq || s.rewrites < ledger.rewrites
	if !behind && s.Gate != backend.GateErased {
		if behind, err = k.diverged(ctx, s.log, backend.SeqRange{First: s.archived + 1, Last: ledger.seq}); err != nil {
			return change, err
		}
	}
	if behind {
		// The hot tier is behind, so its copies of archived records may be stale.
		s.Head, s.Time = max(s.Head, ledger.seq), max(s.Time, ledger.time)
		s.archived = max(s.archived, ledger.seq)
		s.floor, s.rewrites, s.dirty = s.archived, max(s.rewrites, ledger.rewrites), nil
		change.Remove = []backend.SeqRange{{First: 1, Last: max(s.floor, 1)}}
	}
	if s.Gate == backend.GateErased {
		return change, nil
	}
	if change.Put, err = k.adopt(ctx, s, max(ledger.seq, s.base)+archiveBatch); err != nil {
		return change, err
	}
	if s.Head > s.base {
		change.Marks = []backend.Mark{{Queue: queueArchive, Log: s.log, Due: k.node.Now()}}
	}
	if ledger.seq != 0 {
		change.Marks = append(change.Marks, backend.Mark{Queue: queueReview, Log: s.log, Tag: allBuckets, Due: k.node.Now()})
	}
	return change, nil
}

// diverged reports whether the tiers have different records at one of seqs, as
// they do when a server comes back from before an earlier loss.
func (k *Keeper) diverged(ctx context.Context, log backend.LogID, seqs backend.SeqRange) (bool, error) {
	for left := range byBucket(seqs) {
		rows, err := k.cold.Fetch(ctx, log, left)
		if err != nil {
			return false, err
		}
		archived := make(map[uint64][16]byte, len(rows))
		for _, row := range rows {
			archived[row.Seq] = row.ID
		}
		for more := true; more; {
			slices, err := k.hot.Read(ctx, backend.Read{Log: log, Range: left, Limit: backend.BucketSeqs})
			if err != nil {
				return false, err
			}
			for _, stored := range slices[0].Entries {
				var e entry
				e.parse(stored)
				if id, ok := archived[stored.Seq]; ok && e.isRecord() && e.id != id {
					return true, nil
				}
				left.First = stored.Seq + 1
			}
			more = slices[0].More
		}
	}
	return false, nil
}

// adopt takes back the rows above s's head that an archiver wrote and did not
// live to enter in the ledger. Seqs between them are lost for good.
func (k *Keeper) adopt(ctx context.Context, s *snapshot, through uint64) (adopted []backend.Entry, err error) {
	for seqs := range byBucket(backend.SeqRange{First: s.Head + 1, Last: through}) {
		rows, err := k.cold.Fetch(ctx, s.log, seqs)
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			if row.Seq <= s.Head {
				continue
			}
			if row.Seq > s.Head+1 {
				adopted = append(adopted, encodeGap(backend.SeqRange{First: s.Head + 1, Last: row.Seq - 1}, DeclaredLost))
			}
			var e entry
			stored := backend.Entry{Seq: row.Seq, Data: row.Data}
			e.parse(stored)
			adopted, s.Head, s.Time = append(adopted, stored), row.Seq, max(s.Time, e.committed)
		}
	}
	return adopted, nil
}
