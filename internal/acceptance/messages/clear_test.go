package messages

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/audit"
	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/storetest"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/retention"
	"github.com/lethe/lethe/subject"
)

// useEverything passes marked text through each call that stores something, and
// returns the errors and records that a host might log.
func useEverything(t *testing.T, site *storetest.Site, store *lethe.Store, checkpoint func()) (said []any) {
	ctx, room, user := t.Context(), "room "+marker, "user "+marker
	actor, conversation := audit.By{Actor: user, Reason: "case 17"}, subject.Conversation(tenant, room)
	must := func(result any, err error) {
		t.Helper()
		require.NoError(t, err)
		said = append(said, result)
	}
	refused := func(_ any, err error) {
		t.Helper()
		require.Error(t, err)
		said = append(said, err)
	}
	must(nil, store.Messages.Create(ctx, archive.Conversation{Tenant: tenant, ID: room, Kind: retention.Direct}, user, "peer "+marker))
	must(store.Policies.Set(ctx, retention.ForConversation(tenant, room), retention.Policy{Lifetime: sevenYears}, actor))
	_, err := store.Policies.Set(ctx, retention.ForTenant(tenant), retention.Policy{Lifetime: sevenYears, Owner: user, Approval: user}, actor)
	require.NoError(t, err)
	d := archive.Draft{Tenant: tenant, Conversation: room, Sender: user, ContentType: marker, Body: bytes.Repeat([]byte(marker), 500)}
	for class := range retention.Class(4) {
		d.Class, d.ClientID = class, marker+class.String()
		send(t, store, d)
	}
	send(t, store, with(d, func(d *archive.Draft) { d.Conversation = "another " + marker }))
	refused(store.Messages.Append(ctx, with(d, otherBody)))
	refused(store.Messages.Append(ctx, with(d, func(d *archive.Draft) { d.Sender = marker + "\xff" })))
	refused(store.Messages.AppendBatch(ctx, []archive.Draft{with(d, func(d *archive.Draft) { d.Conversation = strings.Repeat(marker, 99) })}))
	refused(store.Messages.Explain(ctx, tenant, "no "+marker, 1))
	refused(store.Messages.Conversation(ctx, tenant, "no "+marker))
	refused(store.Keys.Open(ctx, nil, []byte(marker), keyring.Binding{Owner: conversation, Purpose: "notes"}))
	must(nil, store.Keys.Rotate(ctx, conversation))

	var holds []retention.HoldID
	for _, s := range []subject.Subject{subject.User(tenant, user), conversation} {
		hold, err := store.Holds.Place(ctx, s, actor)
		require.NoError(t, err)
		holds = append(holds, hold.ID)
	}
	site.Advance(store, 2*retention.Day)
	_, err = store.Compliance.History(ctx, latest(room), actor)
	require.NoError(t, err)
	must(store.Deleter.Erase(ctx, conversation, actor))
	checkpoint()

	for _, id := range holds {
		must(nil, store.Holds.Release(ctx, id, actor))
	}
	plan, err := store.Compliance.Preview(ctx, conversation, archive.EndComplianceHold)
	require.NoError(t, err)
	_, err = store.Compliance.Apply(ctx, plan, actor)
	require.NoError(t, err)
	site.Advance(store, 2*retention.Day)
	refused(store.Messages.Append(ctx, d))
	refused(store.Messages.History(ctx, latest(room)))
	must(nil, store.Deleter.Revive(ctx, conversation, actor))
	must(nil, store.MasterKeys.Rotate(ctx, tenant, actor))
	must(store.Deleter.Receipts(ctx, tenant))
	page, err := store.Audit.Entries(ctx, audit.Query{Limit: 1000})
	for i := range page.Entries {
		page.Entries[i].By.Actor = "" // stored sealed, and opened for the reader of the log
	}
	must(page, err)
	return said
}

func TestNothingIsStoredInTheClear(t *testing.T) {
	storetest.Each(t, func(t *testing.T, site *storetest.Site) {
		var logged bytes.Buffer
		site.Config.Logger = slog.New(slog.NewJSONHandler(&logged, &slog.HandlerOptions{Level: slog.LevelDebug}))
		requireNothing := func() {
			inFiles, inRows := scan(t, site)
			require.Empty(t, inFiles)
			require.Empty(t, inRows)
		}
		store := site.Open()
		said := useEverything(t, site, store, requireNothing)
		requireNothing() // with Pebble's write-ahead logs, which have every version of a row
		require.NoError(t, store.Close())
		requireNothing()

		var inText sightings
		for _, value := range said {
			text := fmt.Sprintf("%+v %#v", value, value)
			inText.look(text, []byte(text))
		}
		inText.look(logged.String(), logged.Bytes())
		require.Empty(t, inText)

		plant(t, site.Backend())
		inFiles, inRows := scan(t, site)
		require.Len(t, inRows, 3, "the scan misses what was planted")
		require.True(t, site.Redis != nil || len(inFiles) >= 2, "the scan misses what was planted")
	})
}

// plant stores the marker in the clear three times, in three ways.
func plant(t *testing.T, be *backend.Backend) {
	ctx, encoded := t.Context(), base64.StdEncoding.EncodeToString([]byte("x"+marker+"yz"))
	require.NoError(t, be.Data.Put(ctx, backend.Row{Key: backend.Key{Partition: "planted", Name: marker}, Value: []byte{1}}))
	require.NoError(t, be.Keys.Put(ctx, backend.Row{Key: backend.Key{Partition: "planted", Name: "n"}, Value: []byte(encoded)}))
	read, err := be.Hot.Read(ctx, backend.Read{})
	require.NoError(t, err)
	require.NoError(t, be.Hot.Edit(ctx, backend.Edit{
		Expect: read[0].State.Version, Version: 1, Head: 1, Put: []backend.Entry{{Seq: 1, Data: []byte(strings.Repeat("a", 500) + marker)}},
	}))
	require.NoError(t, be.Close())
}
