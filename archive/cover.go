package archive

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/retention"
)

// cover is the holds that bear on one conversation.
type cover struct {
	whole   []retention.HoldID
	senders map[keyring.Handle][]retention.HoldID
}

func (c *cover) covers(sender keyring.Handle) bool {
	return len(c.whole) > 0 || len(c.senders[sender]) > 0
}

// keeps reports whether a record has a TTL that a hold must take off.
func (c *cover) keeps(h *header) bool { return h.expiry != 0 && c.covers(h.sender) }

func (c *cover) none() bool { return len(c.whole) == 0 && len(c.senders) == 0 }

func (c *cover) holdsOn(sender keyring.Handle) []retention.HoldID {
	return distinct(slices.Concat(c.whole, c.senders[sender]))
}

func (c *cover) holds() []retention.HoldID {
	return distinct(slices.Concat(append(slices.Collect(maps.Values(c.senders)), c.whole)...))
}

// includes reports whether c has every hold that other has.
func (c *cover) includes(other *cover) bool {
	own := c.holds()
	return len(distinct(slices.Concat(own, other.holds()))) == len(own)
}

func distinct(ids []retention.HoldID) []retention.HoldID {
	slices.Sort(ids)
	return slices.Compact(ids)
}

// cover returns the holds on a conversation, as they were at most a lease ago.
func (k *Keeper) cover(ctx context.Context, log backend.LogID) (*cover, error) {
	tenant, err := k.keys.TenantName(ctx, log.Tenant)
	if err != nil {
		return nil, err
	}
	holding, err := k.rules.Holding(ctx, tenant)
	if err != nil {
		return nil, err
	}
	return k.coverUnder(ctx, log, holding)
}

func (k *Keeper) coverUnder(ctx context.Context, log backend.LogID, holding *retention.Holding) (*cover, error) {
	c := &cover{whole: slices.Concat(holding.Tenant, holding.Conversations[log.Conversation])}
	if len(holding.Users) == 0 {
		return c, nil
	}
	users, err := k.participants(ctx, log.Conversation, slices.Collect(maps.Keys(holding.Users)))
	if err != nil || len(users) == 0 {
		return c, err
	}
	c.senders = map[keyring.Handle][]retention.HoldID{}
	for _, user := range users {
		c.senders[user] = holding.Users[user]
	}
	conversation, err := k.keys.ByHandle(ctx, log.Tenant, log.Conversation)
	if errors.Is(err, keyring.ErrErased) {
		return &cover{}, nil
	}
	if err == nil && retention.KindOf(conversation) == retention.Direct {
		c.whole = c.holds()
	}
	return c, err
}
