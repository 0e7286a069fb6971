// Replay appends a chat log to a temporary store, reopens the store, reads it all
// back, compares, and erases the first conversation.
//
//	go run ./examples/replay FILE
//
// FILE has one JSON object a line, with the strings conversation, sender and body,
// and optionally client_id and sent_at (RFC 3339).
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/audit"
	"github.com/lethe/lethe/backend/embedded"
	"github.com/lethe/lethe/subject"
)

const tenant = "replay"

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: replay FILE")
	}
	if err := replayFile(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func replayFile(path string) (err error) {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "lethe-replay")
	if err == nil {
		err = errors.Join(replay(context.Background(), file, dir, log.New(os.Stdout, "", 0), log.Default()), os.RemoveAll(dir))
	}
	return errors.Join(err, file.Close())
}

// replay prints what happened to out, and how long it took to timings.
func replay(ctx context.Context, file io.Reader, dir string, out, timings *log.Logger) error {
	var sent *transcript
	err := withStore(ctx, dir, func(store *lethe.Store) (err error) {
		start := time.Now()
		if sent, err = appendLog(ctx, store, file); err != nil {
			return err
		}
		out.Printf("appended %d messages to %d conversations (%d repeats skipped)", sent.messages, len(sent.order), sent.repeats)
		timings.Printf("  in %v", time.Since(start).Round(time.Millisecond))
		return nil
	})
	if err != nil {
		return err
	}
	return withStore(ctx, dir, func(store *lethe.Store) error {
		start := time.Now()
		if err := sent.compare(ctx, store, sent.order); err != nil {
			return err
		}
		out.Printf("reopened the store: all %d messages came back intact (SHA-256 %x)", sent.messages, sent.digest())
		timings.Printf("  in %v", time.Since(start).Round(time.Millisecond))
		return eraseFirst(ctx, store, sent, out)
	})
}

func withStore(ctx context.Context, dir string, use func(*lethe.Store) error) error {
	be, err := embedded.Open(filepath.Join(dir, "data"), filepath.Join(dir, "keys"))
	if err != nil {
		return err
	}
	store, err := lethe.Open(ctx, be, lethe.Config{EnableErasure: true})
	if err != nil {
		return err
	}
	return errors.Join(use(store), store.Close())
}

func eraseFirst(ctx context.Context, store *lethe.Store, sent *transcript, out *log.Logger) error {
	first, others := sent.order[0], sent.order[1:]
	receipt, err := store.Deleter.Erase(ctx, subject.Conversation(tenant, first), audit.By{Actor: "replay", Reason: "example"})
	if err != nil {
		return err
	}
	out.Printf("erased %q: %s", first, receipt.State)
	for _, step := range receipt.Steps {
		if step.Count > 0 {
			out.Printf("  %s: %s (%d)", step.Data, step.Outcome, step.Count)
		} else {
			out.Printf("  %s: %s", step.Data, step.Outcome)
		}
	}
	if _, err := store.Messages.History(ctx, archive.Query{Tenant: tenant, Conversation: first}); !errors.Is(err, lethe.ErrErased) {
		return errors.Join(fmt.Errorf("conversation %q does not read as erased", first), err)
	}
	if err := sent.compare(ctx, store, others); err != nil {
		return err
	}
	out.Printf("it now reads as erased; the other %d conversations are intact", len(others))
	return nil
}
