package erasure_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/audit"
	"github.com/lethe/lethe/backend/embedded"
	"github.com/lethe/lethe/erasure"
	"github.com/lethe/lethe/subject"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func ExampleDeleter_Erase() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "lethe")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()
	be, err := embedded.Open(filepath.Join(dir, "data"), filepath.Join(dir, "keys"))
	check(err)
	store, err := lethe.Open(ctx, be, lethe.Config{EnableErasure: true})
	check(err)
	defer func() { check(store.Close()) }()

	_, err = store.Messages.Append(ctx, archive.Draft{Tenant: "acme", Conversation: "general", Sender: "alice", Body: []byte("hi")})
	check(err)

	by := audit.By{Actor: "privacy-team", Reason: "case 17"}
	receipt, err := store.Deleter.Erase(ctx, subject.Conversation("acme", "general"), by)
	check(err)
	fmt.Printf("%s: %s\n", receipt.Steps[0].Data, receipt.Steps[0].Outcome)

	_, err = store.Messages.History(ctx, archive.Query{Tenant: "acme", Conversation: "general"})
	fmt.Println("erased:", errors.Is(err, lethe.ErrErased))

	// Without this call, the master key is rotated within a day.
	check(store.MasterKeys.Rotate(ctx, "acme", by))
	receipt, err = store.Deleter.Await(ctx, receipt.ID)
	check(err)
	fmt.Println("final:", receipt.State == erasure.Final)
	// Output:
	// conversation key: key destroyed
	// erased: true
	// final: true
}
