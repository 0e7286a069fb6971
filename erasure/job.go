package erasure

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/lethe/lethe/audit"
	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/random"
	"github.com/lethe/lethe/internal/table"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/retention"
	"github.com/lethe/lethe/subject"
)

// job is an erasure as it is stored, beside the keys. It never has the handle of
// a conversation, which with the token would undo the pseudonym.
type job struct {
	Receipt
	By audit.By
	// Token is retention.WholeTenant for a tenant.
	Token        keyring.Token
	TenantHandle keyring.Handle
	Generation   uint64
	// Master is the newest master key version that opens what was destroyed.
	Master uint64 `json:",omitzero"`
}

// A job's rows share a partition, so that they change together. All but the
// receipt hold the receipt's id.
const (
	rowReceipt = "r" // by id: the job
	rowLast    = "l" // by subject: its latest erasure
	rowOpen    = "o" // by subject: an erasure that is not complete
	rowWaiting = "w" // by id: an erasure that is complete and not final

	jobShards = 16
)

// tenantTag starts each of a tenant's receipt ids, and so places and groups them.
func tenantTag(tenant string) string {
	sum := sha256.Sum256([]byte(tenant))
	return hex.EncodeToString(sum[:4])
}

func shardOf(tenant string) byte { return tenantTag(tenant)[0] }

func jobPartition(shard byte) string { return "erasures/" + string([]byte{shard}) }

func jobKey(row, tenant string, token keyring.Token) backend.Key {
	return backend.Key{Partition: jobPartition(shardOf(tenant)), Name: row + string(token[:]) + tenant}
}

func (j *job) pointer(row string) backend.Change {
	if row == rowWaiting {
		return backend.Change{Name: row + string(j.ID), New: []byte(j.ID)}
	}
	return backend.Change{Name: jobKey(row, j.Tenant, j.Token).Name, New: []byte(j.ID)}
}

func (j *job) removal(row string) backend.Change {
	return backend.Change{Name: j.pointer(row).Name, Old: []byte(j.ID)}
}

func (j *job) event(action audit.Action, result audit.Result) audit.Event {
	return audit.Event{Action: action, Tenant: j.Tenant, Subject: j.Subject, By: j.By, Ref: string(j.ID), Result: result}
}

func (k *Keeper) job(ctx context.Context, id ReceiptID) (*table.Document[job], error) {
	if _, err := hex.DecodeString(string(id)); err == nil && len(id) == 32 {
		doc, err := k.jobs.Get(ctx, backend.Key{Partition: jobPartition(id[0]), Name: rowReceipt + string(id)})
		if err != nil || doc.Exists() {
			return doc, err
		}
	}
	return nil, fmt.Errorf("%w: no such receipt", keyring.ErrNotFound)
}

// update changes a job, with the pointer rows that change returns.
func (k *Keeper) update(ctx context.Context, j *job, change func(*job) []backend.Change) error {
	return table.Retry(ctx, func() error {
		doc, err := k.job(ctx, j.ID)
		if err != nil {
			return err
		}
		pointers := change(&doc.Value)
		if err := k.jobs.Save(ctx, doc, pointers...); err != nil {
			return err
		}
		*j = doc.Value
		return nil
	})
}

// eachJob visits the jobs that one kind of row points to. One that fails does not
// stop the others.
func (k *Keeper) eachJob(ctx context.Context, row string, visit func(ReceiptID) error) (failures error) {
	for _, shard := range []byte("0123456789abcdef")[:jobShards] {
		err := table.Each(ctx, k.jobs.Table, table.Prefix(jobPartition(shard), row), func(pointer backend.Row) error {
			id := ReceiptID(pointer.Value)
			if row == rowReceipt {
				id = ReceiptID(pointer.Name[len(row):])
			}
			if err := visit(id); err != nil {
				failures = errors.Join(failures, fmt.Errorf("erasure %s: %w", id, err))
			}
			return ctx.Err()
		})
		if err != nil {
			return errors.Join(failures, err)
		}
	}
	return failures
}

// request returns the erasure of a subject's present generation, recording it if
// it is new.
func (k *Keeper) request(ctx context.Context, s subject.Subject, by audit.By) (id ReceiptID, err error) {
	now, err := k.node.TrustedNow()
	if err != nil {
		return "", err
	}
	if _, err = k.keys.Existing(ctx, s); err != nil && !absent(err) {
		return "", err
	}
	j := job{By: by, Receipt: Receipt{
		ID: ReceiptID(tenantTag(s.Tenant()) + hex.EncodeToString(random.Bytes(12))), Tenant: s.Tenant(), Kind: s.Kind(),
		Subject: k.audit.Hash(s), Existed: err == nil, State: Requested, RequestedAt: now.UTC(),
	}}
	recorded := false
	err = table.Retry(ctx, func() error {
		target, err := k.keys.Ensure(ctx, s)
		if errors.Is(err, keyring.ErrErased) {
			id, err = k.lastErasure(ctx, s)
			return err
		}
		if err != nil {
			return err
		}
		if j.TenantHandle, j.Generation = target.Tenant, target.Generation; s.Kind() != subject.KindTenant {
			j.Token = target.Token
		}
		pointers, err := k.jobs.Table.Get(ctx, jobKey(rowOpen, j.Tenant, j.Token), jobKey(rowLast, j.Tenant, j.Token))
		if err != nil {
			return err
		}
		if id = ReceiptID(pointers[0]); id != "" {
			return nil
		}
		// An erasure that ended before the pointers were read has left its tombstone.
		if _, err := k.keys.Reread(ctx, target); err != nil {
			if errors.Is(err, keyring.ErrErased) {
				id, err = k.lastErasure(ctx, s)
			}
			return err
		}
		if !recorded {
			if err := k.audit.Record(ctx, j.event(audit.ErasureRequested, audit.Intended)); err != nil {
				return err
			}
			recorded = true
		}
		last := j.pointer(rowLast)
		id, last.Old = j.ID, pointers[1]
		doc := &table.Document[job]{Key: backend.Key{Partition: jobPartition(id[0]), Name: rowReceipt + string(id)}, Value: j}
		return k.jobs.Save(ctx, doc, j.pointer(rowOpen), last)
	})
	return id, err
}

func absent(err error) bool {
	return errors.Is(err, keyring.ErrNotFound) || errors.Is(err, keyring.ErrErased)
}

// lastErasure finds the erasure of a subject that is erased, itself or with its tenant.
func (k *Keeper) lastErasure(ctx context.Context, s subject.Subject) (ReceiptID, error) {
	token := retention.WholeTenant
	if s.Kind() != subject.KindTenant {
		own, err := k.keys.Token(ctx, s)
		if err == nil {
			token = own
		} else if !errors.Is(err, keyring.ErrErased) {
			return "", err
		}
	}
	id, err := table.Get(ctx, k.jobs.Table, jobKey(rowLast, s.Tenant(), token))
	if err == nil && id == nil {
		err = fmt.Errorf("%w: %v, so long ago that its receipt has been pruned", keyring.ErrErased, s)
	}
	return ReceiptID(id), err
}
