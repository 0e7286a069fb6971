package archive

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/input"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/retention"
)

const defaultPage = 50

// Direction says which side of Query.From a page is on.
type Direction uint8

// The directions.
const (
	// Older is the messages before From, or the latest ones.
	Older Direction = iota
	// Newer is the messages after From, or the earliest ones.
	Newer
	// Around is the message at From with its neighbours on both sides.
	Around
)

// Query asks for a page of a conversation.
type Query struct {
	Tenant       string
	Conversation string
	Direction    Direction

	// From is exclusive, except for Around. 0 is the end at which Direction starts.
	From uint64
	// FromID, if set, is the id of the message at From. With it, a reader whose
	// last message was lost in a failover, and its seq given out again, gets
	// [ErrCursorLost] and does not skip the new messages.
	FromID MessageID

	// Limit is the most messages to return: 50 if 0, [MaxPage] at most.
	Limit int
}

// After returns the query for what follows page. After an Around page that is
// the Newer side.
func (q Query) After(page Page) Query {
	if q.Direction == Around {
		q.Direction = Newer
	}
	q.From, q.FromID = page.Next, page.NextID
	return q
}

// Page is a stretch of a conversation with no live message left out.
type Page struct {
	// Messages are in rising order of seq, whatever the direction.
	Messages []Message
	// More reports whether there are live messages beyond Next.
	More bool
	// Next and NextID are the From and FromID that continue. They are valid also
	// without More, so that a reader can ask again later.
	Next   uint64
	NextID MessageID
	// MoreOlder, for Around, reports whether there are live messages before these.
	MoreOlder bool
	// Head is the highest seq that has been given out.
	Head uint64
}

// History returns a page of live messages: the host's own view, with no check of
// who may see them. A page is whole or an error, such as a [RecordError]. A
// conversation that has never been written to has one empty page.
func (m *MessageStore) History(ctx context.Context, q Query) (Page, error) {
	if err := q.validate(); err != nil {
		return Page{}, err
	}
	conversation, err := m.k.lookup(ctx, q.Tenant, q.Conversation)
	if err != nil {
		return Page{}, err
	}
	return m.k.history(ctx, conversation, q, nil)
}

func (q *Query) validate() error {
	switch {
	case q.Direction > Around:
		return input.Invalid("direction", "is unknown")
	case q.Limit < 0:
		return input.Invalid("limit", "is negative")
	}
	q.Limit = cmp.Or(q.Limit, defaultPage)
	return input.AtMost("limit", q.Limit, MaxPage)
}

// history shows live messages, or with held what that covers, expired or not.
func (k *Keeper) history(ctx context.Context, conversation *keyring.Identity, q Query, held *cover) (Page, error) {
	if conversation == nil {
		if q.From != 0 && (q.Direction == Newer || q.FromID != MessageID{}) {
			return Page{}, ErrCursorLost
		}
		if q.Direction == Around {
			return Page{}, nil // what follows is the Newer side, from the start
		}
		return Page{Next: q.From}, nil
	}
	if q.Direction == Around && q.From != 0 {
		return k.around(ctx, conversation, q, held)
	}
	var page Page
	err := twice(func() error {
		p := k.newPager(conversation, q, held)
		err := p.run(ctx)
		page = p.page
		return err
	})
	if err != nil {
		return Page{}, err
	}
	if q.Direction == Around {
		page.More, page.MoreOlder = false, page.More
		page.standOnNewest()
	}
	return page, nil
}

// twice repeats a read that found a record missing. The hot tier, the ledger and
// the rows are read at three moments, and a rewrite between them looks like that.
func twice(read func() error) error {
	if err := read(); !errors.Is(err, errMissing) {
		return err
	}
	return read()
}

func (p *Page) standOnNewest() {
	if n := len(p.Messages); n > 0 {
		p.Next, p.NextID = p.Messages[n-1].Seq, p.Messages[n-1].ID
	}
}

func (k *Keeper) around(ctx context.Context, conversation *keyring.Identity, q Query, held *cover) (Page, error) {
	// Each side may have to make up for the other, but a record that is damaged
	// should fail only a page that would include it.
	side := func(direction Direction, from uint64, limit int) (Page, error) {
		return k.history(ctx, conversation, Query{Direction: direction, From: from, Limit: limit}, held)
	}
	older, err := k.history(ctx, conversation, Query{From: q.From, FromID: q.FromID, Limit: q.Limit / 2}, held)
	if err != nil {
		return Page{}, err
	}
	page, err := side(Newer, min(q.From-1, older.Head), q.Limit-len(older.Messages))
	if err != nil {
		return Page{}, err
	}
	if room := q.Limit - len(page.Messages); room > len(older.Messages) && older.More {
		if older, err = side(Older, q.From, room); err != nil {
			return Page{}, err
		}
	}
	page.Messages, page.MoreOlder = append(older.Messages, page.Messages...), older.More
	page.standOnNewest()
	return page, nil
}

// pager fills one page, in one direction.
type pager struct {
	scan
	opener
	query Query
	held  *cover
	page  Page
	ctx   context.Context
	// noLookahead stops at the limit, leaving page.More unset.
	noLookahead bool
}

func (k *Keeper) newPager(conversation *keyring.Identity, q Query, held *cover) *pager {
	p := &pager{
		opener: opener{k: k, conversation: conversation}, query: q, held: held,
		page: Page{Next: q.From, NextID: q.FromID},
		// One more than the limit tells whether there are more.
		scan: scan{log: logOf(conversation), seqs: everything, reverse: q.Direction != Newer, step: q.Limit + 1, now: k.node.Now()},
	}
	if from := min(q.From, backend.MaxSeq+1); from != 0 {
		standing := uint64(0)
		if q.FromID != (MessageID{}) {
			standing = 1
			p.step++
		}
		if p.reverse {
			p.seqs.Last = min(from-1+standing, backend.MaxSeq)
		} else {
			p.seqs.First = min(from+1-standing, backend.MaxSeq)
		}
	}
	if held != nil {
		p.wants = func(*run) bool { return true }
	}
	p.visit = p.add
	return p
}

func (p *pager) run(ctx context.Context) error {
	p.ctx = ctx
	if err := p.opener.k.scan(ctx, &p.scan); err != nil {
		return err
	}
	p.page.Head = p.state.Head
	if p.query.From > p.state.Head && (!p.reverse || p.query.FromID != MessageID{}) {
		return ErrCursorLost
	}
	if p.page.standOnNewest(); p.reverse {
		slices.Reverse(p.page.Messages)
	}
	return nil
}

func (p *pager) add(e *entry) error {
	if p.query.From != 0 && e.First == p.query.From && e.Last == e.First {
		if e.isRecord() && e.id != p.query.FromID {
			return ErrCursorLost
		}
		return nil
	}
	switch {
	case e.gap != Unused:
		return nil
	case e.damage == nil && p.held == nil && e.expired(p.now):
		return nil
	case e.damage == nil && p.held != nil && !p.held.covers(e.sender) && e.class != retention.ComplianceHold:
		return nil
	case len(p.page.Messages) == p.query.Limit:
		p.page.More = true
		return errStop
	case e.damage != nil:
		return e.damage
	}
	if p.page.Messages == nil {
		p.page.Messages = make([]Message, 0, min(uint64(p.query.Limit), p.state.Head-p.state.base))
	}
	n := len(p.page.Messages)
	p.page.Messages = p.page.Messages[:n+1]
	err := p.open(p.ctx, e, &p.page.Messages[n])
	if err != nil {
		if p.page.Messages = p.page.Messages[:n]; errors.Is(err, errKeyExpired) {
			return nil
		}
	} else if p.noLookahead && n+1 == p.query.Limit {
		return errStop
	}
	return err
}
