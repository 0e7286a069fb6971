package archive

import (
	"cmp"
	"context"
	"fmt"

	"github.com/lethe/lethe/internal/input"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/retention"
	"github.com/lethe/lethe/subject"
)

// Conversation describes a conversation.
type Conversation struct {
	Tenant string
	ID     string
	// Kind selects the policy by kind that governs its messages.
	Kind retention.Kind
	// Region is kept for the host. It has no effect on storage.
	Region string
}

// Create gives a conversation its kind and region, making it if it is new. Each
// can be set once; setting the same again is no error.
//
// A hold on a user covers all of their direct conversations. Naming participants
// makes it cover one to which they have not yet written.
func (m *MessageStore) Create(ctx context.Context, c Conversation, participants ...string) error {
	k, s := m.k, subject.Conversation(c.Tenant, c.ID)
	err := cmp.Or(s.Validate(), c.Kind.Validate(), input.Text("region", c.Region, input.MaxID),
		input.AtMost("participants", len(participants), MaxPage))
	for _, user := range participants {
		err = cmp.Or(err, input.ID("participant", user))
	}
	if err != nil {
		return err
	}
	if err := k.rules.Writable(ctx, c.Tenant); err != nil {
		return err
	}
	kind := []byte{byte(c.Kind)}
	if c.Kind == retention.Unspecified {
		kind = nil
	}
	err = k.keys.SetAttributes(ctx, s, func(attributes *keyring.Attributes) error {
		return cmp.Or(
			setOnce("kind", &attributes[keyring.AttributeKind], kind),
			setOnce("region", &attributes[keyring.AttributeRegion], []byte(c.Region)),
		)
	})
	if err != nil {
		return err
	}
	conversation, err := k.keys.Lookup(ctx, s)
	if err != nil {
		return err
	}
	for _, user := range participants {
		id, err := k.keys.Ensure(ctx, subject.User(c.Tenant, user))
		if err == nil {
			err = k.index(ctx, conversation, id.Handle, false)
		}
		if err != nil {
			return err
		}
	}
	if c.Kind == retention.Direct || retention.KindOf(conversation) == retention.Direct {
		return k.recheckHolds(ctx, logOf(conversation))
	}
	return nil
}

func setOnce(field string, stored *[]byte, value []byte) error {
	if len(value) == 0 {
		return nil
	}
	if len(*stored) != 0 && string(*stored) != string(value) {
		return input.Invalid(field, "differs from the one that the conversation already has")
	}
	*stored = value
	return nil
}

// Conversation returns a conversation's kind and region, or fails with
// keyring.ErrNotFound.
func (m *MessageStore) Conversation(ctx context.Context, tenant, id string) (Conversation, error) {
	conversation, err := m.k.keys.Lookup(ctx, subject.Conversation(tenant, id))
	if err != nil {
		return Conversation{}, fmt.Errorf("describing a conversation: %w", err)
	}
	return Conversation{tenant, id, retention.KindOf(conversation), string(conversation.Attributes[keyring.AttributeRegion])}, nil
}
