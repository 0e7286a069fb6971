package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/lethe/lethe/audit"
	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/input"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/retention"
	"github.com/lethe/lethe/subject"
)

// Compliance is what a compliance team does with stored messages. Each call
// that reads or changes a message is recorded in the audit log.
type Compliance struct{ k *Keeper }

// History is MessageStore.History for the messages that are held, expired or
// not: those under a legal hold and those of class compliance_hold.
func (c *Compliance) History(ctx context.Context, q Query, by audit.By) (page Page, err error) {
	k, s := c.k, subject.Conversation(q.Tenant, q.Conversation)
	if err := cmp.Or(q.validate(), s.Validate(), by.Validate()); err != nil {
		return Page{}, err
	}
	event := audit.Event{Action: audit.ComplianceRead, Tenant: q.Tenant, Subject: k.audit.Hash(s), By: by}
	err = k.audit.Do(ctx, event, func(event *audit.Event) error {
		conversation, err := k.lookup(ctx, q.Tenant, q.Conversation)
		held := &cover{}
		if conversation != nil {
			held, err = k.cover(ctx, logOf(conversation).id)
		}
		if err != nil {
			return err
		}
		page, err = k.history(ctx, conversation, q, held)
		if n := len(page.Messages); n > 0 {
			event.Counts = map[string]int64{
				"messages": int64(n), "first_seq": int64(page.Messages[0].Seq), "last_seq": int64(page.Messages[n-1].Seq),
			}
		}
		return err
	})
	if err != nil {
		return Page{}, err
	}
	return page, nil
}

// Conversations calls visit with the id of each conversation in which a standing
// hold may cover messages, and stops at visit's first error.
func (c *Compliance) Conversations(ctx context.Context, id retention.HoldID, by audit.By, visit func(conversation string) error) error {
	k := c.k
	if err := by.Validate(); err != nil {
		return err
	}
	hold, err := k.rules.Holds.Get(ctx, id)
	if err != nil {
		return err
	}
	if !hold.EndedAt.IsZero() {
		return input.Invalid("hold", "has ended")
	}
	event := audit.Event{Action: audit.ComplianceRead, Tenant: hold.Subject.Tenant(), Subject: k.audit.Hash(hold.Subject), By: by, Ref: string(id)}
	return k.audit.Do(ctx, event, func(*audit.Event) error {
		return k.eachConversation(ctx, hold.Subject, func(conversation *keyring.Identity) error { return visit(conversation.Subject.ID()) })
	})
}

// eachConversation visits, one by one, the living conversations in a subject's scope.
func (k *Keeper) eachConversation(ctx context.Context, s subject.Subject, visit func(*keyring.Identity) error) error {
	id, err := k.keys.Existing(ctx, s)
	if err != nil {
		return err
	}
	return k.eachInScope(ctx, id, nil, func(conversations []keyring.Handle) error {
		for _, handle := range conversations {
			conversation, err := k.keys.ByHandle(ctx, id.Tenant, handle)
			if errors.Is(err, keyring.ErrErased) {
				continue
			}
			if err == nil {
				err = visit(conversation)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// DeclareLost gives up the record that a [RecordError] named, so that pages and
// the archiver get past it. It refuses a record that can be read.
func (c *Compliance) DeclareLost(ctx context.Context, tenant, conversation string, seq uint64, by audit.By) error {
	k, s := c.k, subject.Conversation(tenant, conversation)
	if err := by.Validate(); err != nil {
		return err
	}
	id, err := k.keys.Lookup(ctx, s)
	if err != nil {
		return err
	}
	event := audit.Event{
		Action: audit.RecordDeclaredLost, Tenant: tenant, Subject: k.audit.Hash(s), By: by, Counts: map[string]int64{"seq": int64(seq)},
	}
	return k.audit.Do(ctx, event, func(*audit.Event) error {
		declared := false
		err := k.rewrite(ctx, rewriter{log: logOf(id), seqs: overlap(only(seq), everything), repairs: true, change: func(e *entry) (backend.Entry, error) {
			if declared = e.gap == DeclaredLost; e.gap != Unused {
				return backend.Entry{}, nil
			}
			damage, err := k.damageOf(ctx, id, e)
			if errors.Is(damage, backend.ErrNewerFormat) || errors.Is(damage, keyring.ErrUnknownKey) {
				err = fmt.Errorf("the record may be whole, and readable with a newer version or newer keys: %w", damage)
			}
			if declared = damage != nil; err != nil || !declared {
				return backend.Entry{}, err
			}
			return encodeGap(only(seq), DeclaredLost), nil
		}})
		if err == nil && !declared {
			return input.Invalid("seq", "has no lost or damaged record")
		}
		return err
	})
}

// damageOf returns the RecordError that an entry causes, if any.
func (k *Keeper) damageOf(ctx context.Context, conversation *keyring.Identity, e *entry) (damage, err error) {
	if e.damage != nil {
		return e.damage, nil
	}
	if k.cold != nil {
		rows, err := k.cold.Fetch(ctx, logOf(conversation).id, e.SeqRange)
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			if row.ID != e.id {
				return &RecordError{Seq: e.First, Err: ErrSeqConflict}, nil
			}
		}
	}
	switch _, err := k.decrypt(ctx, conversation, e); {
	case errors.Is(err, ErrLost):
		return err, nil
	case errors.Is(err, errKeyExpired):
		return nil, nil
	default:
		return nil, err
	}
}
