package retention_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/audit"
	"github.com/lethe/lethe/backend/embedded"
	"github.com/lethe/lethe/lethetest"
	"github.com/lethe/lethe/retention"
	"github.com/lethe/lethe/subject"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func ExampleHolds() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "lethe")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()
	be, err := embedded.Open(filepath.Join(dir, "data"), filepath.Join(dir, "keys"))
	check(err)
	clock := lethetest.NewClock()
	store, err := lethe.Open(ctx, be, lethe.Config{EnableErasure: true, Now: clock.Now, ManualMaintenance: true})
	check(err)
	defer func() { check(store.Close()) }()

	_, err = store.Messages.Append(ctx, archive.Draft{Tenant: "acme", Conversation: "general", Sender: "alice", Body: []byte("hi")})
	check(err)
	by := audit.By{Actor: "legal", Reason: "preservation notice"}
	hold, err := store.Holds.Place(ctx, subject.User("acme", "alice"), by, retention.Case("2030-17"))
	check(err)

	clock.Advance(365 * retention.Day)
	check(store.Maintain(ctx))
	query := archive.Query{Tenant: "acme", Conversation: "general"}
	ordinary, err := store.Messages.History(ctx, query)
	check(err)
	held, err := store.Compliance.History(ctx, query, by)
	check(err)
	fmt.Println("live:", len(ordinary.Messages), "held:", len(held.Messages))

	receipt, err := store.Deleter.Erase(ctx, subject.Conversation("acme", "general"), by)
	check(err)
	fmt.Println("under the hold:", receipt.State)

	check(store.Holds.Release(ctx, hold.ID, by))
	check(store.Maintain(ctx))
	receipt, err = store.Deleter.Receipt(ctx, receipt.ID)
	check(err)
	fmt.Println("after it:", receipt.State)
	// Output:
	// live: 0 held: 1
	// under the hold: deferred
	// after it: destroyed
}
