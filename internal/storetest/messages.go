package storetest

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/retention"
)

// Tenant is the tenant that these helpers use.
const Tenant = "acme"

// Send appends one message.
func Send(tb testing.TB, store *lethe.Store, conversation, sender, body string, class retention.Class) archive.Message {
	tb.Helper()
	message, err := store.Messages.Append(tb.Context(), archive.Draft{
		Tenant: Tenant, Conversation: conversation, Sender: sender, Body: []byte(body), Class: class,
	})
	require.NoError(tb, err)
	return message
}

// Fill appends count messages from alice, with bodies "message 0" and so on.
func Fill(tb testing.TB, store *lethe.Store, conversation string, count int, class func(i int) retention.Class) {
	tb.Helper()
	drafts := make([]archive.Draft, count)
	for i := range drafts {
		drafts[i] = archive.Draft{Tenant: Tenant, Conversation: conversation, Sender: "alice", Body: fmt.Appendf(nil, "message %d", i)}
		if class != nil {
			drafts[i].Class = class(i)
		}
	}
	_, err := store.Messages.AppendBatch(tb.Context(), drafts)
	require.NoError(tb, err)
}

// Read pages through a conversation in one direction, and returns all of it in
// rising order of seq.
func Read(tb testing.TB, store *lethe.Store, conversation string, direction archive.Direction, limit int) (all []archive.Message) {
	tb.Helper()
	for q := (archive.Query{Tenant: Tenant, Conversation: conversation, Direction: direction, Limit: limit}); ; {
		page, err := store.Messages.History(tb.Context(), q)
		require.NoError(tb, err)
		if direction == archive.Older {
			all = append(page.Messages, all...)
		} else {
			all = append(all, page.Messages...)
		}
		if q = q.After(page); !page.More {
			return all
		}
	}
}

// Bodies returns the bodies of a conversation's live messages.
func Bodies(tb testing.TB, store *lethe.Store, conversation string) (bodies []string) {
	tb.Helper()
	for _, message := range Read(tb, store, conversation, archive.Newer, archive.MaxPage) {
		bodies = append(bodies, string(message.Body))
	}
	return bodies
}
