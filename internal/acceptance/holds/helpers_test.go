package holds

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/audit"
	"github.com/lethe/lethe/erasure"
	"github.com/lethe/lethe/internal/storetest"
	"github.com/lethe/lethe/retention"
	"github.com/lethe/lethe/subject"
)

const (
	tenant = storetest.Tenant
	day    = retention.Day
)

var (
	by   = storetest.By
	acme = subject.Tenant(tenant)
)

func conversation(id string) subject.Subject { return subject.Conversation(tenant, id) }
func user(id string) subject.Subject         { return subject.User(tenant, id) }

// world is one node, with a tap on its backend.
type world struct {
	*lethe.Store
	*tap
	t    *testing.T
	ctx  context.Context //nolint:containedctx // the test's own
	site *storetest.Site
}

func open(t *testing.T, site *storetest.Site) *world {
	be := site.Backend()
	tap := newTap(be)
	return &world{Store: site.OpenOn(be), tap: tap, t: t, ctx: t.Context(), site: site}
}

// each runs a test on both backends, beside the other tests: most of their time
// goes to waiting out leases.
func each(t *testing.T, test func(*testing.T, *world)) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, site *storetest.Site) { test(t, open(t, site)) })
}

func (w *world) tiered() bool { return w.site.Redis != nil }

// restart closes the node and opens another.
func (w *world) restart() *world {
	require.NoError(w.t, w.Close())
	return open(w.t, w.site)
}

// peer is a second node where the backend allows one.
func (w *world) peer() *world {
	if w.tiered() {
		return open(w.t, w.site)
	}
	return w
}

func (w *world) advance(d time.Duration) {
	w.t.Helper()
	w.site.Advance(w.Store, d)
}

func (w *world) send(conversation, sender, body string, class retention.Class) archive.Message {
	w.t.Helper()
	return storetest.Send(w.t, w.Store, conversation, sender, body, class)
}

func (w *world) try(s subject.Subject, class retention.Class) error {
	_, err := w.Messages.Append(w.ctx, draftIn(s, class))
	return err
}

// draftIn is a message for a conversation, or for a tenant's "general".
func draftIn(s subject.Subject, class retention.Class) archive.Draft {
	d := archive.Draft{Tenant: s.Tenant(), Conversation: s.ID(), Sender: "alice", Body: []byte("hi"), Class: class}
	if d.Conversation == "" {
		d.Conversation = "general"
	}
	return d
}

func (w *world) read(s subject.Subject) (archive.Page, error) {
	return w.Messages.History(w.ctx, archive.Query{Tenant: s.Tenant(), Conversation: draftIn(s, 0).Conversation, Limit: archive.MaxPage})
}

func (w *world) live(conversation string) []string {
	w.t.Helper()
	return storetest.Bodies(w.t, w.Store, conversation)
}

// held returns the bodies in a conversation's compliance view.
func (w *world) held(conversation string) (bodies []string) {
	w.t.Helper()
	q := archive.Query{Tenant: tenant, Conversation: conversation, Direction: archive.Newer, Limit: archive.MaxPage}
	for {
		page, err := w.Compliance.History(w.ctx, q, by)
		require.NoError(w.t, err)
		for _, m := range page.Messages {
			bodies = append(bodies, string(m.Body))
		}
		if q = q.After(page); !page.More {
			return bodies
		}
	}
}

func (w *world) place(s subject.Subject, options ...retention.HoldOption) retention.HoldID {
	w.t.Helper()
	hold, err := w.Holds.Place(w.ctx, s, by, options...)
	require.NoError(w.t, err)
	return hold.ID
}

func (w *world) hold(id retention.HoldID) retention.Hold {
	w.t.Helper()
	hold, err := w.Holds.Get(w.ctx, id)
	require.NoError(w.t, err)
	return hold
}

func (w *world) release(id retention.HoldID) {
	w.t.Helper()
	require.NoError(w.t, w.Holds.Release(w.ctx, id, by))
}

func (w *world) erase(s subject.Subject) erasure.Receipt {
	w.t.Helper()
	receipt, err := w.Deleter.Erase(w.ctx, s, by)
	require.NoError(w.t, err)
	return receipt
}

func (w *world) receipt(id erasure.ReceiptID) erasure.Receipt {
	w.t.Helper()
	receipt, err := w.Deleter.Receipt(w.ctx, id)
	require.NoError(w.t, err)
	return receipt
}

func destroyed(r erasure.Receipt) bool {
	return r.State == erasure.Destroyed || r.State == erasure.Final
}

func (w *world) requireErased(s subject.Subject) {
	w.t.Helper()
	_, err := w.read(s)
	require.ErrorIs(w.t, err, lethe.ErrErased)
	require.ErrorIs(w.t, w.try(s, retention.Default), lethe.ErrErased)
}

func (w *world) setPolicy(scope retention.Scope, lifetime time.Duration) retention.Policy {
	w.t.Helper()
	policy, err := w.Policies.Set(w.ctx, scope, retention.Policy{Lifetime: lifetime, Purpose: "support"}, by)
	require.NoError(w.t, err)
	return policy
}

func (w *world) preview(s subject.Subject, mode archive.Mode) archive.Plan {
	w.t.Helper()
	plan, err := w.Compliance.Preview(w.ctx, s, mode)
	require.NoError(w.t, err)
	return plan
}

func (w *world) apply(s subject.Subject, mode archive.Mode) archive.Run {
	w.t.Helper()
	run, err := w.Compliance.Apply(w.ctx, w.preview(s, mode), by)
	require.NoError(w.t, err)
	return run
}

func (w *world) patrol() archive.Report {
	w.t.Helper()
	report, err := w.Compliance.Patrol(w.ctx)
	require.NoError(w.t, err)
	return report
}

func (w *world) entries(q audit.Query) []audit.Entry {
	w.t.Helper()
	q.Limit = 1000
	page, err := w.Audit.Entries(w.ctx, q)
	require.NoError(w.t, err)
	return page.Entries
}

// trail returns "action result" for each entry that matches.
func (w *world) trail(q audit.Query) (lines []string) {
	w.t.Helper()
	for _, e := range w.entries(q) {
		lines = append(lines, fmt.Sprint(e.Action, " ", e.Result))
	}
	return lines
}
