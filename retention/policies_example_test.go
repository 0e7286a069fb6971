package retention_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/audit"
	"github.com/lethe/lethe/internal/examplestore"
	"github.com/lethe/lethe/retention"
)

func ExamplePolicies_Set() {
	ctx, store := context.Background(), examplestore.Open() // its clock stands at 2030-01-01
	defer store.Remove()
	by := audit.By{Actor: "records-team", Reason: "yearly review"}

	for scope, policy := range map[retention.Scope]retention.Policy{
		retention.ForTenant("acme"):                {Lifetime: 2557 * retention.Day, Purpose: "business records"},
		retention.ForConversation("acme", "lunch"): {Lifetime: 7 * retention.Day, Purpose: "small talk"},
	} {
		if _, err := store.Policies.Set(ctx, scope, policy, by); err != nil {
			log.Panic(err)
		}
	}

	// The most specific policy wins.
	for _, conversation := range []string{"sales", "lunch"} {
		message, err := store.Messages.Append(ctx, archive.Draft{Tenant: "acme", Conversation: conversation, Sender: "alice", Body: []byte("hi")})
		if err != nil {
			log.Panic(err)
		}
		why, err := store.Messages.Explain(ctx, "acme", conversation, message.Seq)
		if err != nil {
			log.Panic(err)
		}
		fmt.Printf("%s: %s, by the %s policy for %s\n", conversation, why.ExpiresAt.Format(time.DateOnly), why.Policy.Level, why.Policy.Purpose)
	}
	// Output:
	// sales: 2037-01-01, by the tenant policy for business records
	// lunch: 2030-01-08, by the conversation policy for small talk
}

func ExampleNamed() {
	ctx, store := context.Background(), examplestore.Open() // its clock stands at 2030-01-01
	defer store.Remove()

	temporary := retention.Policy{Lifetime: 72 * time.Hour, TimeBucketKeys: true}
	_, err := store.Policies.Set(ctx, retention.Named("acme", "temporary"), temporary, audit.By{Actor: "records-team", Reason: "uploads"})
	if err != nil {
		log.Panic(err)
	}
	message, err := store.Messages.Append(ctx, archive.Draft{
		Tenant: "acme", Conversation: "support", Sender: "alice", Body: []byte("my passport scan"),
		Class: retention.TenantCustom, Policy: "temporary",
	})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(message.ExpiresAt.Format(time.DateOnly))
	// Output: 2030-01-04
}
