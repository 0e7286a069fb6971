package audit

import (
	"cmp"
	"context"
	"time"

	"github.com/lethe/lethe/internal/input"
	"github.com/lethe/lethe/subject"
)

const (
	defaultPage = 100
	maxPage     = 1000
)

// Entry is a recorded event. Its By is empty when it comes from a proof.
type Entry struct {
	Event
	Index     int64 // from 0, without gaps
	Time      time.Time
	ActorHash Hash // the hash of the user By.Actor in Tenant
	TraceID   string
	Digest    Hash // of the document, for EvidenceAnchored
}

// Query selects entries. Zero fields match everything.
type Query struct {
	// Subject finds the entries about it and, for a user, those that they acted
	// in. It uses an index; the other filters read through the log.
	Subject subject.Subject
	Tenant  string
	Action  Action
	Ref     string

	From  int64 // the first index to consider
	Limit int   // at most 1,000; the default is 100
}

// Page is the result of a Query, in rising order of index.
type Page struct {
	Entries []Entry
	More    bool  // whether later entries match
	Next    int64 // the From that continues after this page
}

// Entries returns the entries that match and have not been pruned.
func (l *Log) Entries(ctx context.Context, q Query) (Page, error) {
	if q.From < 0 || q.Limit < 0 {
		return Page{}, input.Invalid("query", "has a negative From or Limit")
	}
	if err := cmp.Or(input.AtMost("limit", q.Limit, maxPage), validateOptional(q.Subject)); err != nil {
		return Page{}, err
	}
	size, err := l.Size(ctx)
	if err != nil {
		return Page{}, err
	}
	about := l.Hash(q.Subject)
	blocks := l.storage.blocks(ctx, q.From, size)
	if about != (Hash{}) && q.From < size {
		blocks = l.storage.blocksAbout(ctx, about, q.From, size)
	}
	page := Page{Next: max(size, q.From)}
	for b, err := range blocks {
		if err != nil {
			return Page{}, err
		}
		for index := max(b.start, q.From); index < b.end(); index++ {
			r := b.record(index)
			if r.pruned() {
				continue
			}
			f, err := parseLeaf(r.leaf)
			if err != nil {
				return Page{}, err
			}
			if !q.matches(f, about) {
				continue
			}
			if len(page.Entries) == cmp.Or(q.Limit, defaultPage) {
				page.More, page.Next = true, index
				return page, nil
			}
			entry := f.entry(index)
			if entry.By, err = l.openText(ctx, f, r.sealed); err != nil {
				return Page{}, err
			}
			page.Entries = append(page.Entries, entry)
		}
	}
	return page, nil
}

func (q Query) matches(f leaf, about Hash) bool {
	return (about == Hash{} || about == f.Subject || about == f.Actor) &&
		(q.Tenant == "" || q.Tenant == f.Tenant) &&
		(q.Action == "" || q.Action == f.Action) &&
		(q.Ref == "" || q.Ref == f.Ref)
}
