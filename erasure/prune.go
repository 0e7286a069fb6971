package erasure

import (
	"context"
	"errors"
	"time"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/table"
	"github.com/lethe/lethe/keyring"
)

// Prune deletes the receipts of erasures that were closed before cutoff, unless
// their subject is held. The tombstones stay.
func (k *Keeper) Prune(ctx context.Context, cutoff time.Time) error {
	return k.eachJob(ctx, rowReceipt, func(id ReceiptID) error {
		doc, err := k.job(ctx, id)
		if err != nil {
			return err
		}
		j := &doc.Value
		if !j.settled() || !j.DestroyedAt.Before(cutoff) || !j.FinalAt.Before(cutoff) {
			return nil
		}
		return k.rules.PruneRecord(ctx, j.Tenant, j.Subject, string(id), func() error {
			changes := []backend.Change{doc.Delete()}
			last, err := table.Get(ctx, k.jobs.Table, jobKey(rowLast, j.Tenant, j.Token))
			if err != nil {
				return err
			}
			if ReceiptID(last) == id {
				changes = append(changes, j.removal(rowLast))
			}
			return k.jobs.Table.Swap(ctx, doc.Key.Partition, changes...)
		})
	})
}

func (k *Keeper) hasReceipt(ctx context.Context, _, id string) (bool, error) {
	_, err := k.job(ctx, ReceiptID(id))
	if errors.Is(err, keyring.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}
