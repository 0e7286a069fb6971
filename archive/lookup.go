package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/input"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/retention"
	"github.com/lethe/lethe/subject"
)

// Slot is what stands at one seq.
type Slot struct {
	Seq    uint64
	Status Status
	// Message is set if Status is Live.
	Message Message
}

// Get returns a slot for each of up to [MaxPage] seqs, in the order given.
func (m *MessageStore) Get(ctx context.Context, tenant, conversation string, seqs ...uint64) ([]Slot, error) {
	if err := input.AtMost("seqs", len(seqs), MaxPage); err != nil {
		return nil, err
	}
	id, err := m.k.lookup(ctx, tenant, conversation)
	if err != nil {
		return nil, err
	}
	return m.k.get(ctx, id, seqs)
}

func (k *Keeper) get(ctx context.Context, conversation *keyring.Identity, seqs []uint64) ([]Slot, error) {
	slots, now := make([]Slot, len(seqs)), k.node.Now()
	var scans []*scan
	for i, seq := range seqs {
		slot := &slots[i]
		if slot.Seq = seq; conversation == nil || seq == 0 || seq > backend.MaxSeq {
			continue
		}
		if seq <= conversation.BaseSeq {
			slot.Status = Erased
		}
		scans = append(scans, &scan{log: logOf(conversation), seqs: only(seq), step: 1, now: now, visit: func(e *entry) error {
			if slot.Status = cmp.Or(e.gap, Expired); !e.isRecord() || e.expired(now) {
				return e.damage
			}
			o := opener{k: k, conversation: conversation}
			err := o.open(ctx, e, &slot.Message)
			if err == nil {
				slot.Status = Live
			} else if errors.Is(err, errKeyExpired) {
				return nil
			}
			return err
		}})
	}
	err := k.scanAll(ctx, scans, func(i int) error { return twice(func() error { return k.scan(ctx, scans[i]) }) })
	if err != nil {
		return nil, err
	}
	return slots, nil
}

// scanAll makes the first read of all scans in one round trip, then runs each.
func (k *Keeper) scanAll(ctx context.Context, scans []*scan, run func(i int) error) error {
	if len(scans) == 0 {
		return nil
	}
	reads := make([]backend.Read, len(scans))
	for i, s := range scans {
		reads[i] = s.firstRead()
	}
	slices, err := k.hot.Read(ctx, reads...)
	if err != nil {
		return err
	}
	return inParallel(len(scans), loadWorkers, func(i int) error {
		scans[i].first = &slices[i]
		return run(i)
	})
}

// inParallel calls work for each index, and returns the first error.
func inParallel(count, workers int, work func(i int) error) error {
	if count == 1 {
		return work(0)
	}
	var group errgroup.Group
	group.SetLimit(workers)
	for i := range count {
		group.Go(func() error { return work(i) })
	}
	return group.Wait()
}

// Head is where a conversation stands.
type Head struct {
	Conversation string
	// Seq is the highest seq that has been given out, or 0 once erased.
	Seq uint64
	// Preview is the newest live message. In its place stands a placeholder with
	// no message and the reason: Unused, Expired or Erased.
	Preview Slot
}

// Heads returns the head of each of up to [MaxPage] conversations, in the order
// given. Previews are read on demand, and stored nowhere. An error about one
// conversation, such as a [RecordError], gives its place in the list.
func (m *MessageStore) Heads(ctx context.Context, tenant string, conversations ...string) ([]Head, error) {
	k := m.k
	if err := cmp.Or(input.ID("tenant", tenant), input.AtMost("conversations", len(conversations), MaxPage)); err != nil {
		return nil, err
	}
	if len(conversations) == 0 {
		return nil, k.node.Check(ctx)
	}
	heads, ids := make([]Head, len(conversations)), make([]*keyring.Identity, len(conversations))
	orErased := func(i int, err error) error {
		switch {
		case errors.Is(err, keyring.ErrErased):
			heads[i] = Head{Conversation: conversations[i], Preview: Slot{Status: Erased}}
		case err != nil:
			return fmt.Errorf("conversation %d: %w", i, err)
		}
		return nil
	}
	err := inParallel(len(heads), loadWorkers, func(i int) (err error) {
		heads[i].Conversation = conversations[i]
		ids[i], err = k.lookup(ctx, tenant, conversations[i])
		return orErased(i, err)
	})
	if err != nil {
		return nil, err
	}
	var (
		scans  []*scan
		pagers []*pager
		asked  []int
	)
	for i, id := range ids {
		if id != nil {
			p := k.newPager(id, Query{Limit: 1}, nil)
			p.step, p.noLookahead = 1, true
			scans, pagers, asked = append(scans, &p.scan), append(pagers, p), append(asked, i)
		}
	}
	err = k.scanAll(ctx, scans, func(i int) error {
		p, head := pagers[i], &heads[asked[i]]
		err := twice(func() error { return p.run(ctx) })
		switch head.Seq = p.page.Head; {
		case len(p.page.Messages) > 0:
			head.Preview = Slot{Seq: p.page.Next, Status: Live, Message: p.page.Messages[0]}
		case head.Seq > p.state.base:
			head.Preview.Status = Expired
		case head.Seq > 0:
			head.Preview.Status = Erased
		}
		return orErased(asked[i], err)
	})
	if err != nil {
		return nil, err
	}
	return heads, nil
}

// firstLive returns the header of the first live record in seqs, if there is one.
func (k *Keeper) firstLive(ctx context.Context, l conversationLog, seqs backend.SeqRange) (seq uint64, h header, state snapshot, err error) {
	s := scan{log: l, seqs: seqs, step: 1, now: k.node.Now()}
	s.visit = func(e *entry) error {
		if !e.isRecord() || e.expired(s.now) {
			return e.damage
		}
		seq, h = e.First, e.header
		return errStop
	}
	err = twice(func() error { return k.scan(ctx, &s) })
	return seq, h, s.state, err
}

// SeqAt returns the seq of the first live message committed at or after t. If
// there is none, it returns the seq that the next message will get.
func (m *MessageStore) SeqAt(ctx context.Context, tenant, conversation string, t time.Time) (uint64, error) {
	id, err := m.k.lookup(ctx, tenant, conversation)
	if err != nil {
		return 0, err
	}
	if id == nil {
		return 1, nil
	}
	t = t.Truncate(time.Microsecond)
	_, _, state, err := m.k.firstLive(ctx, logOf(id), backend.SeqRange{First: 1})
	found, left := state.Head+1, backend.SeqRange{First: state.base + 1, Last: state.Head}
	for err == nil && !empty(left) {
		middle := left.First + (left.Last-left.First)/2
		var seq uint64
		var h header
		switch seq, h, _, err = m.k.firstLive(ctx, logOf(id), backend.SeqRange{First: middle, Last: left.Last}); {
		case seq == 0:
			left.Last = middle - 1
		case h.committed.UTC().Before(t):
			left.First = seq + 1
		default:
			found, left.Last = seq, middle-1
		}
	}
	if err != nil {
		return 0, err
	}
	return found, nil
}

// Explain says why a live message expires when it does. For any other seq it
// fails with keyring.ErrNotFound, and Get says why there is no message.
func (m *MessageStore) Explain(ctx context.Context, tenant, conversation string, seq uint64) (retention.Explanation, error) {
	k := m.k
	id, err := k.keys.Lookup(ctx, subject.Conversation(tenant, conversation))
	if err != nil {
		return retention.Explanation{}, err
	}
	found, h, _, err := k.firstLive(ctx, logOf(id), overlap(only(seq), everything))
	if err == nil && found == 0 {
		err = fmt.Errorf("%w: no live message at seq %d", keyring.ErrNotFound, seq)
	}
	if err != nil {
		return retention.Explanation{}, err
	}
	held, err := k.cover(ctx, logOf(id).id)
	if err != nil {
		return retention.Explanation{}, err
	}
	explanation := retention.Explanation{Class: h.class, ExpiresAt: h.expiry.UTC(), Holds: held.holdsOn(h.sender)}
	if h.policy != 0 {
		policy, err := k.rules.Policies.Version(ctx, tenant, h.policy)
		if err != nil {
			return retention.Explanation{}, err
		}
		explanation.Policy = &policy
	}
	return explanation, nil
}
