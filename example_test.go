package lethe_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/audit"
	"github.com/lethe/lethe/backend/embedded"
	"github.com/lethe/lethe/subject"
)

//nolint:errcheck // the README's deferred Close
func readme(ctx context.Context) error {
	be, err := embedded.Open("data", "keys")
	if err != nil {
		return err
	}
	store, err := lethe.Open(ctx, be, lethe.Config{EnableErasure: true})
	if err != nil {
		return err
	}
	defer store.Close()

	_, err = store.Messages.Append(ctx, archive.Draft{
		Tenant: "acme", Conversation: "general", Sender: "alice", ClientID: "c-1", Body: []byte("hi"),
	})
	if err != nil {
		return err
	}
	page, err := store.Messages.History(ctx, archive.Query{Tenant: "acme", Conversation: "general"})
	if err != nil {
		return err
	}
	fmt.Printf("%s: %s\n", page.Messages[0].Sender, page.Messages[0].Body)

	by := audit.By{Actor: "privacy-team", Reason: "case 17"}
	receipt, err := store.Deleter.Erase(ctx, subject.Conversation("acme", "general"), by)
	if err != nil {
		return err
	}
	fmt.Println(receipt.State)
	return nil
}

func Example() {
	home, _ := os.Getwd()
	dir, _ := os.MkdirTemp("", "lethe-example")
	defer func() { _, _ = os.Chdir(home), os.RemoveAll(dir) }()
	if err := os.Chdir(dir); err != nil {
		panic(err)
	}
	if err := readme(context.Background()); err != nil {
		panic(err)
	}
	// Output:
	// alice: hi
	// destroyed
}

func TestReadmeCodeIsTheExample(t *testing.T) {
	page, err := os.ReadFile("README.md")
	require.NoError(t, err)
	source, err := os.ReadFile("example_test.go")
	require.NoError(t, err)
	_, code, found := strings.Cut(string(page), "```go\n")
	require.True(t, found)
	code, _, _ = strings.Cut(code, "```")
	require.Contains(t, strings.ReplaceAll(string(source), "\n\t", "\n"), code)
}
