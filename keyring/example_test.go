package keyring_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/lethe/lethe/backend/embedded"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/node"
	"github.com/lethe/lethe/subject"
)

// A keyring without the rest of Lethe seals a draft, and then destroys its key.
func Example() {
	check := func(err error) {
		if err != nil {
			log.Panic(err)
		}
	}
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "keyring")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()

	be, err := embedded.Open(filepath.Join(dir, "data"), filepath.Join(dir, "keys"))
	check(err)
	n, err := node.Start(ctx, be, node.Config{})
	check(err)
	defer func() { check(n.Close()) }()
	keys, err := keyring.Open(ctx, n, keyring.Config{})
	check(err)

	general := subject.Conversation("acme", "general")
	draft := keyring.Binding{Owner: general, Purpose: "drafts", Seq: 1}
	sealed, err := keys.Seal(ctx, nil, []byte("see you at noon"), draft)
	check(err)
	text, err := keys.Open(ctx, nil, sealed, draft)
	check(err)
	fmt.Println(string(text))

	_, err = keys.Open(ctx, nil, sealed, keyring.Binding{Owner: general, Purpose: "drafts", Seq: 2})
	fmt.Println("opens elsewhere:", !errors.Is(err, keyring.ErrTampered))

	token, err := keys.Token(ctx, general)
	check(err)
	check(keys.DestroyKey(ctx, "acme", token))
	_, err = keys.Open(ctx, nil, sealed, draft)
	fmt.Println("erased:", errors.Is(err, keyring.ErrErased))
	// Output:
	// see you at noon
	// opens elsewhere: false
	// erased: true
}
