package archive_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/internal/examplestore"
	"github.com/lethe/lethe/retention"
)

func ExampleMessageStore_Append() {
	ctx, store := context.Background(), examplestore.Open()
	defer store.Remove()

	draft := archive.Draft{Tenant: "acme", Conversation: "general", Sender: "alice", ClientID: "c-1", Body: []byte("hi")}
	for range 2 { // the client id makes a retry safe
		message, err := store.Messages.Append(ctx, draft)
		if err != nil {
			log.Panic(err)
		}
		fmt.Println(message.Seq, message.Duplicate)
	}

	draft.Body = []byte("something else")
	_, err := store.Messages.Append(ctx, draft)
	fmt.Println(errors.Is(err, lethe.ErrClientIDReused))
	// Output:
	// 1 false
	// 1 true
	// true
}

func ExampleMessageStore_History() {
	ctx, store := context.Background(), examplestore.Open()
	defer store.Remove()

	var drafts []archive.Draft
	for _, body := range []string{"a", "b", "c", "d", "e"} {
		drafts = append(drafts, archive.Draft{Tenant: "acme", Conversation: "general", Sender: "alice", Body: []byte(body)})
	}
	if _, err := store.Messages.AppendBatch(ctx, drafts); err != nil {
		log.Panic(err)
	}

	// Scroll back from the latest page.
	query := archive.Query{Tenant: "acme", Conversation: "general", Limit: 2}
	for more := true; more; {
		page, err := store.Messages.History(ctx, query)
		if err != nil {
			log.Panic(err)
		}
		var bodies []string
		for _, message := range page.Messages {
			bodies = append(bodies, string(message.Body))
		}
		fmt.Println(bodies)
		query, more = query.After(page), page.More
	}
	// Output:
	// [d e]
	// [b c]
	// [a]
}

func ExampleMessageStore_Get() {
	ctx, store := context.Background(), examplestore.Open()
	defer store.Remove()

	draft := archive.Draft{Tenant: "acme", Conversation: "general", Sender: "alice", Body: []byte("hi")}
	for _, draft.Class = range []retention.Class{retention.Default, retention.Ephemeral24h} {
		if _, err := store.Messages.Append(ctx, draft); err != nil {
			log.Panic(err)
		}
	}
	store.Clock.Advance(retention.Day)

	slots, err := store.Messages.Get(ctx, "acme", "general", 1, 2, 3)
	if err != nil {
		log.Panic(err)
	}
	for _, slot := range slots {
		fmt.Println(slot.Seq, slot.Status)
	}
	// Output:
	// 1 live
	// 2 expired
	// 3 unused
}
