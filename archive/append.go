package archive

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/input"
	"github.com/lethe/lethe/internal/random"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/retention"
	"github.com/lethe/lethe/subject"
)

const (
	// maxQueuedBytes is how much may wait for the hot tier before appends wait too.
	maxQueuedBytes = 64 << 20
	// loadWorkers is how many keys or rows one call reads or makes at once.
	loadWorkers = 64
)

// Append stores a message and returns it with its seq. The tenant, conversation
// and sender are made on first use.
//
// After a nil error the message is on disk. After backend.ErrOutcomeUnknown it
// may be: repeat the draft, with its ClientID, to find out. After any other error
// it is not, and backend.ErrUnavailable or keyring.ErrKMSUnavailable mean that a
// later try may succeed.
func (m *MessageStore) Append(ctx context.Context, draft Draft) (Message, error) {
	if err := draft.validate(m.k.config.MaxBody); err != nil {
		return Message{}, err
	}
	single := new(struct {
		call
		item [1]item
	})
	single.items = single.item[:]
	it := &single.item[0]
	if it.err = m.k.prepare(ctx, &draft, it); it.err == nil {
		m.k.commit(ctx, &single.call)
	}
	return m.k.finish(ctx, &draft, it)
}

// Result is what became of one draft of a batch.
type Result struct {
	Message Message
	Err     error
}

// AppendBatch appends up to [MaxBatch] drafts, to any conversations, keeping
// their order within each. If a draft is invalid, nothing is stored and there are
// no results. Otherwise each draft has a result as from Append. Either way the
// error is a [DraftError] for the first draft that failed.
//
// A batch is not atomic. When a draft fails, those after it in its conversation
// are not stored either, so that repeating the batch keeps the order; a
// [ClientIDError] alone holds up nothing.
func (m *MessageStore) AppendBatch(ctx context.Context, drafts []Draft) ([]Result, error) {
	k := m.k
	if err := input.AtMost("batch", len(drafts), MaxBatch); err != nil {
		return nil, err
	}
	if len(drafts) == 0 {
		return nil, k.node.Check(ctx)
	}
	for i := range drafts {
		if err := drafts[i].validate(k.config.MaxBody); err != nil {
			return nil, &DraftError{Index: i, Err: err}
		}
	}
	batch := &call{items: make([]item, len(drafts))}
	var loads errgroup.Group
	loads.SetLimit(loadWorkers)
	for i := range drafts {
		prepare := func() error {
			batch.items[i].err = k.prepare(ctx, &drafts[i], &batch.items[i])
			return nil
		}
		if k.warm(&drafts[i]) {
			_ = prepare()
		} else {
			loads.Go(prepare)
		}
	}
	_ = loads.Wait() // each error is in its item

	failed := map[subject.Subject]error{}
	for i := range drafts {
		it, conversation := &batch.items[i], subject.Conversation(drafts[i].Tenant, drafts[i].Conversation)
		if earlier := failed[conversation]; earlier != nil {
			it.err = earlier
		} else if it.err != nil {
			failed[conversation] = it.err
		}
	}
	k.commit(ctx, batch)

	results := make([]Result, len(drafts))
	for i := range drafts {
		finish := func() error {
			results[i].Message, results[i].Err = k.finish(ctx, &drafts[i], &batch.items[i])
			return nil
		}
		if batch.items[i].duplicate {
			loads.Go(finish)
		} else {
			_ = finish()
		}
	}
	_ = loads.Wait()
	for i, result := range results {
		if result.Err != nil {
			return results, &DraftError{Index: i, Err: result.Err}
		}
	}
	return results, nil
}

// warm reports whether preparing d is likely to need no storage.
func (k *Keeper) warm(d *Draft) bool {
	conversation := k.keys.Cached(subject.Conversation(d.Tenant, d.Conversation))
	sender := k.keys.Cached(subject.User(d.Tenant, d.Sender))
	if conversation == nil || sender == nil {
		return false
	}
	_, ok := k.indexed.Peek(indexEntry{conversation.Handle, sender.Handle})
	return ok
}

// prepare does all that an append needs but a seq.
func (k *Keeper) prepare(ctx context.Context, d *Draft, it *item) error {
	err := k.prepareItem(ctx, d, it)
	if errors.Is(err, backend.ErrOutcomeUnknown) {
		// That is about a key or an index row. The message itself was not sent.
		return notStored(err)
	}
	return err
}

func (k *Keeper) prepareItem(ctx context.Context, d *Draft, it *item) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	if it.conversation, err = k.keys.Ensure(ctx, subject.Conversation(d.Tenant, d.Conversation)); err != nil {
		return err
	}
	sender, err := k.keys.Ensure(ctx, subject.User(d.Tenant, d.Sender))
	if err != nil {
		return err
	}
	if sender.Tenant != it.conversation.Tenant {
		return fmt.Errorf("%w: tenant %q", keyring.ErrErased, d.Tenant)
	}
	if err := k.index(ctx, it.conversation, sender.Handle, d.Class == retention.ComplianceHold); err != nil {
		return err
	}
	now, err := k.node.TrustedNow()
	if err != nil {
		return err
	}
	decision, err := k.rules.Decide(ctx, it.conversation, d.Class, d.Policy, now)
	if err != nil {
		return err
	}
	it.header = header{
		id: random.ID(), sender: sender.Handle, kind: kindMessage, class: d.Class,
		generation: it.conversation.Generation, committed: now,
	}
	if d.EndToEnd {
		it.flags |= flagEndToEnd
	}
	if !d.SentAt.IsZero() {
		it.flags, it.sent = it.flags|flagSentAt, backend.TimeOf(d.SentAt)
	}
	// Without a client id, the record's own id still catches a driver's resend.
	if it.dedup = backend.DedupKey(it.id); d.ClientID != "" {
		it.dedup = it.conversation.Hash(sender.Handle, d.ClientID)
	}
	it.plaintext = appendContent(make([]byte, 0, len(d.ContentType)+len(d.ClientID)+len(d.Policy)+len(d.Body)+6), d)
	return it.retain(ctx, it.conversation, decision, now)
}

// commit waits for room in the queue, then for the outcome of each item.
func (k *Keeper) commit(ctx context.Context, c *call) {
	size := 0
	for i := range c.items {
		size += len(c.items[i].plaintext) + maxFraming
	}
	weight := int64(min(size, maxQueuedBytes))
	if err := k.queued.Acquire(ctx, weight); err != nil {
		for i := range c.items {
			c.items[i].err = err
		}
		return
	}
	defer k.queued.Release(weight)
	k.committer.submit(ctx, c)
}

// finish turns an item's outcome into what the caller gets.
func (k *Keeper) finish(ctx context.Context, d *Draft, it *item) (m Message, err error) {
	if it.err != nil {
		return m, it.err
	}
	if d.Class == retention.ComplianceHold {
		// An erasure that froze the tenant meanwhile may not have seen this message.
		if err := k.rules.Writable(ctx, d.Tenant); err != nil {
			return m, unknown(err)
		}
		if _, err := k.keys.Lookup(ctx, it.conversation.Subject); err != nil {
			return m, unknown(err)
		}
	}
	if it.duplicate {
		return k.original(ctx, d, it)
	}
	m = Message{Sender: d.Sender, ClientID: d.ClientID, ContentType: d.ContentType, Body: it.plaintext[len(it.plaintext)-len(d.Body):]}
	it.describe(it.seq, &m)
	return m, nil
}

// original returns the message that a duplicate repeats. It compares the bodies
// themselves: a stored hash of a short body would outlive the body's key.
func (k *Keeper) original(ctx context.Context, d *Draft, it *item) (Message, error) {
	slots, err := k.get(ctx, it.conversation, []uint64{it.seq})
	if err != nil {
		return Message{}, unknown(err)
	}
	m := slots[0].Message
	switch status := slots[0].Status; {
	case status == Unused:
		return Message{}, unknown(errors.New("the hot tier lost writes during the append"))
	case status == DeclaredLost:
		return Message{}, &ClientIDError{Seq: it.seq}
	case status == Live && (!bytes.Equal(m.Body, d.Body) || m.ContentType != d.ContentType):
		return Message{}, &ClientIDError{Seq: it.seq}
	}
	m.Seq, m.Duplicate = it.seq, m.ID != it.id
	return m, nil
}
