package messages

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/storetest"
)

const (
	tenant  = storetest.Tenant
	general = "general"
)

var by = storetest.By

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// draft is a message from alice whose client id is also its body.
func draft(conversation, id string) archive.Draft {
	return archive.Draft{Tenant: tenant, Conversation: conversation, Sender: "alice", ClientID: id, Body: []byte(id)}
}

func send(t *testing.T, store *lethe.Store, d archive.Draft) archive.Message {
	t.Helper()
	message, err := store.Messages.Append(t.Context(), d)
	require.NoError(t, err)
	return message
}

func latest(conversation string) archive.Query {
	return archive.Query{Tenant: tenant, Conversation: conversation}
}

func history(t *testing.T, store *lethe.Store, q archive.Query) archive.Page {
	t.Helper()
	page, err := store.Messages.History(t.Context(), q)
	require.NoError(t, err, "%+v", q)
	return page
}

func seqsOf(messages []archive.Message) []uint64 {
	seqs := []uint64{}
	for _, m := range messages {
		seqs = append(seqs, m.Seq)
	}
	return seqs
}

func statusesOf(t *testing.T, store *lethe.Store, conversation string, seqs ...uint64) (statuses []archive.Status) {
	t.Helper()
	slots, err := store.Messages.Get(t.Context(), tenant, conversation, seqs...)
	require.NoError(t, err)
	for i, slot := range slots {
		require.Equal(t, seqs[i], slot.Seq)
		statuses = append(statuses, slot.Status)
	}
	return statuses
}

func beforeEachWrite(fs vfs.FS, before func(errorfs.Op) error) vfs.FS {
	return errorfs.Wrap(fs, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind.ReadOrWrite() != errorfs.OpIsWrite {
			return nil
		}
		return before(op)
	}))
}

// fault is what the network does to one append.
type fault int

const (
	delivered fault = iota
	refused
	requestLost
	replyLost
)

// flakyLog is a real hot log behind a network that fails as it is told.
type flakyLog struct {
	backend.HotLog
	decide atomic.Pointer[func(backend.Append) fault]
	// last is the log of the latest append.
	last atomic.Pointer[backend.LogID]
}

func openFlaky(site *storetest.Site) (*lethe.Store, *flakyLog) {
	be := site.Backend()
	log := &flakyLog{HotLog: be.Hot}
	log.fail(func(backend.Append) fault { return delivered })
	be.Hot = log
	return site.OpenOn(be), log
}

func (f *flakyLog) fail(decide func(backend.Append) fault) { f.decide.Store(&decide) }

func (f *flakyLog) Append(ctx context.Context, appends []backend.Append) []backend.AppendResult {
	results := make([]backend.AppendResult, len(appends))
	var sent []backend.Append
	var places []int
	for i, a := range appends {
		f.last.Store(&a.Log)
		switch fault := (*f.decide.Load())(a); fault {
		case refused:
			results[i].Err = fmt.Errorf("%w: connection refused", backend.ErrUnavailable)
		case requestLost, replyLost:
			results[i].Err = fmt.Errorf("%w: timeout", backend.ErrOutcomeUnknown)
			if fault == requestLost {
				continue
			}
			fallthrough
		case delivered:
			sent, places = append(sent, a), append(places, i)
		}
	}
	for i, result := range f.HotLog.Append(ctx, sent) {
		if results[places[i]].Err == nil {
			results[places[i]] = result
		}
	}
	return results
}
