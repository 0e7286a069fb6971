// Quickstart stores two messages, reads them, lets one expire, and erases the
// conversation, first against a legal hold.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/audit"
	"github.com/lethe/lethe/backend/embedded"
	"github.com/lethe/lethe/retention"
	"github.com/lethe/lethe/subject"
)

func main() {
	dir, err := os.MkdirTemp("", "lethe-quickstart")
	if err == nil {
		err = errors.Join(run(context.Background(), dir, os.Stdout), os.RemoveAll(dir))
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, dir string, out io.Writer) (err error) {
	be, err := embedded.Open(filepath.Join(dir, "data"), filepath.Join(dir, "keys"))
	if err != nil {
		return err
	}
	// A real program leaves Now unset. This one skips ahead to show expiry.
	var skipped atomic.Int64
	now := func() time.Time { return time.Now().Add(time.Duration(skipped.Load())) }
	store, err := lethe.Open(ctx, be, lethe.Config{EnableErasure: true, Now: now})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()

	_, err = store.Messages.AppendBatch(ctx, []archive.Draft{
		{Tenant: "acme", Conversation: "general", Sender: "alice", ClientID: "c-1", Body: []byte("hi")},
		{Tenant: "acme", Conversation: "general", Sender: "bob", ClientID: "c-2", Body: []byte("the door code is 4711"), Class: retention.Ephemeral24h},
	})
	if err != nil {
		return err
	}
	latest := archive.Query{Tenant: "acme", Conversation: "general"}
	show := func(title string) error {
		page, err := store.Messages.History(ctx, latest)
		if err != nil {
			return err
		}
		report := []byte(title + "\n")
		for _, m := range page.Messages {
			report = fmt.Appendf(report, "  %d %s: %s\n", m.Seq, m.Sender, m.Body)
		}
		_, err = out.Write(report)
		return err
	}
	if err := show("Today:"); err != nil {
		return err
	}
	skipped.Add(int64(25 * time.Hour))
	if err := show("A day later, the ephemeral message has expired:"); err != nil {
		return err
	}
	return erase(ctx, store, latest, out)
}

func erase(ctx context.Context, store *lethe.Store, latest archive.Query, out io.Writer) error {
	general := subject.Conversation("acme", "general")
	by := audit.By{Actor: "privacy-team", Reason: "case 17"}
	hold, err := store.Holds.Place(ctx, subject.User("acme", "alice"), by)
	if err != nil {
		return err
	}
	held, err := store.Deleter.Erase(ctx, general, by)
	if err != nil {
		return err
	}
	if err := store.Holds.Release(ctx, hold.ID, by); err != nil {
		return err
	}
	// The erasure would now run by itself. Asking again waits for it.
	if _, err := store.Deleter.Erase(ctx, general, by); err != nil {
		return err
	}
	// So would this, within a day.
	if err := store.MasterKeys.Rotate(ctx, "acme", by); err != nil {
		return err
	}
	receipt, err := store.Deleter.Await(ctx, held.ID)
	if err != nil {
		return err
	}
	_, readErr := store.Messages.History(ctx, latest)
	_, err = fmt.Fprintf(out, "Erasing while alice is under a hold: %s\nAfter the release: %s\nReading gives ErrErased: %t\n",
		held.State, receipt.State, errors.Is(readErr, lethe.ErrErased))
	return err
}
