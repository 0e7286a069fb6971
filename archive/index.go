package archive

import (
	"context"
	"slices"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/table"
	"github.com/lethe/lethe/keyring"
)

// The index says where to look. Its rows are written before the messages that
// they point to, so it may say too much but never too little. They hold handles.

// indexShards is how many partitions a tenant's lists of conversations take.
const indexShards = 16

// indexEntry is a user who takes part in a conversation. The zero user stands
// for a compliance_hold message.
type indexEntry struct{ conversation, user keyring.Handle }

// conversationList names the partitions of a list of conversations, in order.
type conversationList []string

func sharded(prefix string, tenant keyring.Handle) (list conversationList) {
	for shard := range byte(indexShards) {
		list = append(list, prefix+string(tenant[:])+string([]byte{shard}))
	}
	return list
}

func tenantConversations(tenant keyring.Handle) conversationList {
	return sharded("conversations/", tenant)
}

func pinnedConversations(tenant keyring.Handle) conversationList { return sharded("pinned/", tenant) }

func userConversations(user keyring.Handle) conversationList {
	return conversationList{"joined/" + string(user[:])}
}

// key places a conversation so that the list as a whole is in order of handle.
func (list conversationList) key(conversation keyring.Handle) backend.Key {
	return backend.Key{Partition: list[int(conversation[0])*len(list)/256], Name: string(conversation[:])}
}

func participantKey(conversation, user keyring.Handle) backend.Key {
	return backend.Key{Partition: "participants/" + string(conversation[:]), Name: string(user[:])}
}

// index enters a participant, and with pinned a compliance_hold message.
func (k *Keeper) index(ctx context.Context, conversation *keyring.Identity, user keyring.Handle, pinned bool) error {
	tenant, handle := conversation.Tenant, conversation.Handle
	if _, ok := k.indexed.Peek(indexEntry{handle, user}); !ok {
		_, err := k.indexed.Get(ctx, indexEntry{handle, user}, func() (none struct{}, err error) {
			err = k.enter(ctx, participantKey(handle, user), userConversations(user).key(handle), tenantConversations(tenant).key(handle))
			if err != nil {
				return none, err
			}
			return none, k.rescueJoined(ctx, conversation, user)
		})
		if err != nil {
			return err
		}
	}
	if !pinned {
		return nil
	}
	_, err := k.indexed.Get(ctx, indexEntry{conversation: handle}, func() (none struct{}, err error) {
		return none, k.enter(ctx, pinnedConversations(tenant).key(handle))
	})
	return err
}

// enter writes those of the rows that are missing.
func (k *Keeper) enter(ctx context.Context, keys ...backend.Key) error {
	values, err := k.data.Get(ctx, keys...)
	var rows []backend.Row
	for i, value := range values {
		if value == nil {
			rows = append(rows, backend.Row{Key: keys[i], Value: []byte{1}})
		}
	}
	if err != nil || len(rows) == 0 {
		return err
	}
	return k.data.Put(ctx, rows...)
}

// eachPage visits a list's conversations in order, a page at a time, starting
// after the handle in cursor.
func (k *Keeper) eachPage(ctx context.Context, list conversationList, cursor []byte, visit func([]keyring.Handle) error) error {
	from := ""
	if len(cursor) == len(keyring.Handle{}) {
		key := list.key(keyring.Handle(cursor))
		list, from = list[slices.Index(list, key.Partition):], key.Name+"\x00"
	}
	for _, partition := range list {
		for rows, err := range table.Pages(ctx, k.data, backend.Span{Partition: partition, From: from}) {
			if err != nil {
				return err
			}
			if err := visit(handlesOf(rows)); err != nil {
				return err
			}
		}
	}
	return nil
}

func handlesOf(rows []backend.Row) []keyring.Handle {
	handles := make([]keyring.Handle, len(rows))
	for i, row := range rows {
		copy(handles[i][:], row.Name)
	}
	return handles
}

// participants returns those of users who take part in a conversation.
func (k *Keeper) participants(ctx context.Context, conversation keyring.Handle, users []keyring.Handle) ([]keyring.Handle, error) {
	keys := make([]backend.Key, len(users))
	for i, user := range users {
		keys[i] = participantKey(conversation, user)
	}
	values, err := k.data.Get(ctx, keys...)
	var found []keyring.Handle
	for i, value := range values {
		if value != nil {
			found = append(found, users[i])
		}
	}
	return found, err
}

// unindex removes a conversation, its place in the tenant's list last.
func (k *Keeper) unindex(ctx context.Context, log backend.LogID) (removed int, err error) {
	span := backend.Span{Partition: participantKey(log.Conversation, keyring.Handle{}).Partition}
	for rows, err := range table.Pages(ctx, k.data, span) {
		if err != nil {
			return removed, err
		}
		joined := make([]backend.Row, len(rows))
		for i, user := range handlesOf(rows) {
			joined[i].Key, rows[i].Value = userConversations(user).key(log.Conversation), nil
		}
		if err := k.data.Put(ctx, joined...); err != nil {
			return removed, err
		}
		if err := k.data.Put(ctx, rows...); err != nil {
			return removed, err
		}
		removed += len(rows)
	}
	if err := k.data.Put(ctx, backend.Row{Key: pinnedConversations(log.Tenant).key(log.Conversation)}); err != nil {
		return removed, err
	}
	return removed, k.data.Put(ctx, backend.Row{Key: tenantConversations(log.Tenant).key(log.Conversation)})
}
