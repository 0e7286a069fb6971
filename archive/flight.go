package archive

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/keyring"
)

// flight is one call to the hot log. Its buffers are reused for the next.
type flight struct {
	busy  bool
	legs  []leg
	items []*item
	keys  map[backend.DedupKey]bool

	appends []backend.Append
	records []backend.Record
	marks   []backend.Mark
	sealed  []byte
}

// reset lets go of the items, which hold plaintext.
func (f *flight) reset() {
	clear(f.legs)
	clear(f.items)
	f.busy, f.legs, f.items = false, f.legs[:0], f.items[:0]
}

// errKeyNotCached sends a lane to fetch its key apart from the flight, so that
// one tenant's slow KMS delays no other tenant.
var errKeyNotCached = errors.New("the key is not cached")

// leg is one lane's part of a flight.
type leg struct {
	lane  *lane
	items []*item

	position *position
	after    uint64
	time     backend.Time
	sent     bool
	result   backend.AppendResult
}

// send seals a flight's records for the seqs that they should get, and appends
// them. A record that loses its seq to another node is sealed again next time.
func (k *Keeper) send(ctx context.Context, f *flight) {
	size := 0
	for _, it := range f.items {
		size += len(it.plaintext) + maxFraming
	}
	f.sealed, f.records = slices.Grow(f.sealed[:0], size), slices.Grow(f.records[:0], len(f.items))
	f.appends, f.marks = f.appends[:0], f.marks[:0]
	leased := k.node.Check(ctx)
	for i := range f.legs {
		g := &f.legs[i]
		if g.result.Err = leased; leased == nil {
			g.result.Err = k.load(ctx, f, g)
		}
	}
	if len(f.appends) == 0 {
		return
	}
	results := k.hot.Append(ctx, f.appends)
	for i := range f.legs {
		g := &f.legs[i]
		if g.result.Err != nil {
			continue
		}
		g.sent, g.result, results = true, results[0], results[1:]
		if g.result.Outcome == backend.Committed {
			g.position.set(g.after+uint64(len(g.items)), g.time)
		}
	}
}

func (p *position) set(head uint64, time backend.Time) {
	p.head.Store(int64(head))
	p.time.Store(int64(time))
}

func (k *Keeper) position(conversation *keyring.Identity) *position {
	p, ok := k.positions.Peek(conversation.Handle)
	if !ok {
		p = new(position)
		p.set(conversation.BaseSeq, 0)
		k.positions.Put(conversation.Handle, p)
	}
	return p
}

// load adds one leg's append to f.
func (k *Keeper) load(ctx context.Context, f *flight, g *leg) error {
	// The items may have waited, so their key is checked again just before its use.
	l := g.lane
	conversation := k.keys.Cached(l.conversation.Subject)
	if conversation == nil {
		if !l.detoured {
			return errKeyNotCached
		}
		var err error
		if conversation, err = k.keys.Lookup(ctx, l.conversation.Subject); err != nil {
			return err
		}
	}
	if conversation.Handle != l.conversation.Handle {
		return fmt.Errorf("%w: %v", keyring.ErrErased, conversation.Subject)
	}
	g.position, g.after, g.time = k.position(conversation), l.after, l.time
	if l.promised == 0 {
		g.after, g.time = uint64(g.position.head.Load()), backend.Time(g.position.time.Load())
	}
	if l.promised != len(g.items) {
		for _, it := range g.items {
			g.time = max(g.time, it.committed)
		}
	}
	log, records, marks := logOf(conversation).id, len(f.records), len(f.marks)
	if k.cold != nil {
		// By this node's clock: the log's time may be ahead, and must not delay this.
		f.marks = append(f.marks, backend.Mark{Queue: queueArchive, Log: log, Due: g.items[0].committed})
	}
	for i, it := range g.items {
		seq, u := g.after+uint64(i)+1, it.unsealed
		u.committed = g.time
		sealed, err := u.seal(ctx, f.sealed[len(f.sealed):], conversation, seq, false, 0)
		if err != nil {
			if errors.Is(err, keyring.ErrErased) && u.bucket != 0 {
				err = fmt.Errorf("%w: the message expired before it could be stored", backend.ErrUnavailable)
			}
			return err
		}
		f.sealed = f.sealed[:len(f.sealed)+len(sealed.Data)]
		f.records = append(f.records, backend.Record{Dedup: it.dedup, Data: sealed.Data})
		if k.cold == nil {
			f.marks = k.markSweep(f.marks, marks, log, seq, &u.header)
		}
	}
	f.appends = append(f.appends, backend.Append{
		Log: log, Writer: k.node.ID, After: g.after, Time: g.time,
		Records: f.records[records:], Marks: f.marks[marks:],
	})
	return nil
}

// reopen waits until a conversation has its key at hand and its log takes appends.
func (k *Keeper) reopen(ctx context.Context, conversation *keyring.Identity) error {
	if _, err := k.keys.Lookup(ctx, conversation.Subject); err != nil {
		return err
	}
	l := logOf(conversation)
	if err := k.settle(ctx, l); err != nil {
		return err
	}
	err := k.rules.AwaitGate(ctx, func() (backend.Gate, error) {
		s, err := k.state(ctx, l)
		if err == nil {
			k.position(conversation).set(s.Head, s.Time)
		}
		return s.Gate, err
	})
	if errors.Is(err, keyring.ErrErased) {
		return fmt.Errorf("%w: %v", keyring.ErrErased, conversation.Subject)
	}
	return err
}
