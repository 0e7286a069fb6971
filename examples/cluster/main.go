// Cluster starts two writer processes on one Redis and one CQL cluster, with
// master keys in Vault, and then reads what they wrote to one conversation.
//
//	VAULT_TOKEN=... go run ./examples/cluster -redis 127.0.0.1:6379 -cql 127.0.0.1:9042 \
//		-vault http://127.0.0.1:8200 -create-in datacenter1
//
// Secrets come from the environment: VAULT_TOKEN and, where the servers want them,
// REDIS_USERNAME, REDIS_PASSWORD, CQL_USERNAME and CQL_PASSWORD.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/archive"
)

const tenant = "acme"

var writers = []string{"alice", "bob"}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:])
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("cluster", flag.ExitOnError)
	var s servers
	s.register(flags)
	count := flags.Int("messages", 100, "how many messages each writer sends")
	conversation := flags.String("conversation", rand.Text(), "the conversation to write to; a new one by default")
	writer := flags.String("writer", "", "be this one writer, and start no others")
	if err := flags.Parse(args); err != nil {
		return err
	}
	return s.withStore(ctx, func(store *lethe.Store) error {
		if *writer != "" {
			return write(ctx, store, *conversation, *writer, *count)
		}
		// The schema is there now, and must not be applied by several processes at once.
		if err := startWriters(ctx, append(args, "-create-in=", "-conversation", *conversation)); err != nil {
			return err
		}
		return report(ctx, store, *conversation)
	})
}

func startWriters(ctx context.Context, args []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, name := range writers {
		process := exec.CommandContext(ctx, self, append([]string{"-writer", name}, args...)...)
		process.Stderr = os.Stderr
		group.Go(process.Run)
	}
	return group.Wait()
}

func write(ctx context.Context, store *lethe.Store, conversation, sender string, count int) error {
	for i := range count {
		err := send(ctx, store, archive.Draft{
			Tenant: tenant, Conversation: conversation, Sender: sender,
			ClientID: rand.Text(), Body: fmt.Appendf(nil, "message %d", i),
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// send rides out a short outage. The draft's ClientID makes repeating it safe.
func send(ctx context.Context, store *lethe.Store, draft archive.Draft) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		_, err := store.Messages.Append(ctx, draft)
		if !lethe.Retryable(err) {
			return err
		}
		select {
		case <-ctx.Done():
			return errors.Join(err, ctx.Err())
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func report(ctx context.Context, store *lethe.Store, conversation string) error {
	sent := map[string]int{}
	query := archive.Query{Tenant: tenant, Conversation: conversation, Direction: archive.Newer}
	for more := true; more; {
		page, err := store.Messages.History(ctx, query)
		if err != nil {
			return err
		}
		for _, message := range page.Messages {
			sent[message.Sender]++
		}
		query, more = query.After(page), page.More
	}
	for _, name := range writers {
		fmt.Printf("%s: %d messages\n", name, sent[name])
	}
	fmt.Println("Last seq:", query.From)

	if err := store.Maintain(ctx); err != nil {
		return err
	}
	backlog, err := store.Messages.Backlog(ctx)
	if err == nil {
		fmt.Println("Conversations waiting for the archiver:", backlog.Conversations)
	}
	return err
}
