package erasure

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/audit"
	"github.com/lethe/lethe/internal/input"
	"github.com/lethe/lethe/internal/table"
	"github.com/lethe/lethe/keyring/kms"
	"github.com/lethe/lethe/node"
	"github.com/lethe/lethe/retention"
	"github.com/lethe/lethe/subject"
)

// finalWithin is the promise for making a destruction final.
const finalWithin = 7 * retention.Day

// ReceiptID names an erasure within a store.
type ReceiptID string

// State is how far an erasure has got.
type State string

// The states, in order.
const (
	// Requested is recorded, and neither deferred nor accepted yet.
	Requested State = "requested"
	// Deferred waits for the obstacles on the receipt to go. Nothing is fenced.
	Deferred State = "deferred"
	// Running is accepted: the subject is fenced, and its data may still exist.
	Running State = "running"
	// Destroyed means that the keys are gone from the store and from every node.
	// Old copies of the wrapped keys, which linger in database files and backups,
	// could still be opened with the tenant's master key.
	Destroyed State = "destroyed"
	// Final means that this master key has been destroyed too.
	Final State = "final"
)

// Outcome is what a step did.
type Outcome string

// The outcomes.
const (
	KeyDestroyed Outcome = "key destroyed"
	Deleted      Outcome = "deleted"
	Replaced     Outcome = "replaced"
	Retained     Outcome = "retained"
)

// Step is one kind of data, and what has become of it.
type Step struct {
	Data    string
	Outcome Outcome
	// Count is what the step found. It is lower if the step ran more than once.
	Count int64  `json:",omitzero"`
	Note  string `json:",omitzero"`
}

// Receipt says what an erasure has done so far, and no more. It names a
// conversation only as the audit log does.
type Receipt struct {
	ID      ReceiptID
	Tenant  string
	Kind    subject.Kind
	Subject audit.Hash
	// Existed is false if the id was not in use. It is erased all the same, so that
	// no late write can bring it into being.
	Existed bool

	State State
	// DeferredBy is set in state Deferred.
	DeferredBy archive.Obstacles `json:",omitzero"`
	Steps      []Step            `json:",omitempty"`

	RequestedAt time.Time
	AcceptedAt  time.Time `json:",omitzero"`
	DestroyedAt time.Time `json:",omitzero"`
	FinalAt     time.Time `json:",omitzero"`
	// FinalBy is the deadline for state Final, and Overdue is set past it.
	FinalBy time.Time `json:",omitzero"`
	Overdue bool      `json:",omitzero"`

	// Custody is where the master keys lived, and Caveat what can therefore still
	// defeat the erasure. With kms.CustodySharedRoot it never becomes final.
	Custody kms.Custody `json:",omitzero"`
	Caveat  string      `json:",omitzero"`
}

var caveats = map[kms.Custody]string{
	kms.CustodyLocal:      "an earlier copy of the key directory holds the master keys, and still opens what was erased",
	kms.CustodySharedRoot: "the KMS has one root key for all tenants, so an earlier copy of the wrapped keys still opens what was erased",
}

// settled reports whether the receipt will change no more.
func (r *Receipt) settled() bool {
	return r.State == Final || r.State == Destroyed && r.Custody == kms.CustodySharedRoot
}

func (k *Keeper) receiptOf(j job) Receipt {
	j.Overdue = j.State != Final && !j.FinalBy.IsZero() && k.node.Now().UTC().After(j.FinalBy)
	return j.Receipt
}

// Receipt returns an erasure's receipt as it stands, or fails with keyring.ErrNotFound.
func (d *Deleter) Receipt(ctx context.Context, id ReceiptID) (Receipt, error) {
	doc, err := d.k.job(ctx, id)
	if err != nil {
		return Receipt{}, err
	}
	return d.k.receiptOf(doc.Value), nil
}

// Receipts returns a tenant's receipts, oldest first.
func (d *Deleter) Receipts(ctx context.Context, tenant string) (receipts []Receipt, err error) {
	if err := input.ID("tenant", tenant); err != nil {
		return nil, err
	}
	span := table.Prefix(jobPartition(shardOf(tenant)), rowReceipt+tenantTag(tenant))
	err = d.k.jobs.Each(ctx, span, func(doc *table.Document[job]) error {
		if doc.Value.Tenant == tenant {
			receipts = append(receipts, d.k.receiptOf(doc.Value))
		}
		return nil
	})
	slices.SortStableFunc(receipts, func(a, b Receipt) int { return a.RequestedAt.Compare(b.RequestedAt) })
	return receipts, err
}

// Await waits until an erasure is final. It fails at once, with the receipt,
// when that has become impossible.
func (d *Deleter) Await(ctx context.Context, id ReceiptID) (Receipt, error) {
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 5*time.Second) {
		receipt, err := d.Receipt(ctx, id)
		switch {
		case err != nil || receipt.State == Final:
			return receipt, err
		case receipt.settled():
			return receipt, fmt.Errorf("%w: %s", ErrNeverFinal, receipt.Caveat)
		}
		if err := node.Sleep(ctx, pause); err != nil {
			return receipt, err
		}
	}
}
