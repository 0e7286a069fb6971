package messages

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/random"
	"github.com/lethe/lethe/internal/storetest"
	"github.com/lethe/lethe/retention"
)

// damage replaces the entry at a seq of the log that was written last, or with
// nil removes it. The change gets all entries.
func (f *flakyLog) damage(t *testing.T, seq uint64, change func(entries []backend.Entry) []byte) {
	log := *f.last.Load()
	read, err := f.Read(t.Context(), backend.Read{Log: log, Range: backend.SeqRange{First: 1, Last: backend.MaxSeq}, Limit: 100})
	require.NoError(t, err)
	edit := backend.Edit{
		Log: log, Expect: read[0].State.Version, Version: random.Token(), Notes: read[0].State.Notes,
		Remove: []backend.SeqRange{{First: seq, Last: seq}},
	}
	if data := change(read[0].Entries); data != nil {
		edit.Put = []backend.Entry{{Seq: seq, Data: data}}
	}
	require.NoError(t, f.Edit(t.Context(), edit))
}

func requireLost(t *testing.T, err error, seq uint64) {
	t.Helper()
	var lost *archive.RecordError
	require.ErrorAs(t, err, &lost)
	require.ErrorIs(t, err, lethe.ErrLost)
	require.Equal(t, seq, lost.Seq)
}

func TestDamagedRecordFailsItsPageUntilDeclaredLost(t *testing.T) {
	harms := map[string]func(own, neighbour []byte) []byte{
		"missing":     func(_, _ []byte) []byte { return nil },
		"garbage":     func(_, _ []byte) []byte { return []byte("garbage") },
		"cut short":   func(own, _ []byte) []byte { return own[:len(own)-1] },
		"format byte": func(own, _ []byte) []byte { return slices.Concat([]byte{own[0] | 2}, own[1:]) },
		"misplaced":   func(_, neighbour []byte) []byte { return neighbour },
	}
	ctx := t.Context()
	store, log := openFlaky(storetest.Embedded(t))
	for name, harm := range harms {
		for _, seq := range []uint64{1, 3, 5} {
			conversation := name + string(rune('0'+seq))
			storetest.Fill(t, store, conversation, 5, nil)
			require.ErrorIs(t, store.Compliance.DeclareLost(ctx, tenant, conversation, seq, by), lethe.ErrInvalid)
			log.damage(t, seq, func(entries []backend.Entry) []byte { return harm(entries[seq-1].Data, entries[1].Data) })

			all := []uint64{1, 2, 3, 4, 5}
			for i := range 3 * 6 * 3 {
				q := archive.Query{Tenant: tenant, Conversation: conversation, Direction: archive.Direction(i % 3), From: uint64(i / 3 % 6), Limit: 1 + i/18}
				page, err := store.Messages.History(ctx, q)
				if want, _, _ := modelPage(all, q); slices.Contains(want, seq) {
					requireLost(t, err, seq)
					require.Zero(t, page)
				} else {
					require.NoError(t, err, "%+v", q)
					require.Equal(t, want, seqsOf(page.Messages), "%+v", q)
				}
			}
			_, err := store.Messages.Get(ctx, tenant, conversation, 2, seq)
			requireLost(t, err, seq)
			_, err = store.Messages.Explain(ctx, tenant, conversation, seq)
			requireLost(t, err, seq)
			if _, err = store.Messages.Heads(ctx, tenant, "never", conversation); seq == 5 {
				requireLost(t, err, seq)
				require.ErrorContains(t, err, "conversation 1")
			} else {
				require.NoError(t, err)
			}

			for range 2 {
				require.NoError(t, store.Compliance.DeclareLost(ctx, tenant, conversation, seq, by), name)
			}
			require.Equal(t, []archive.Status{archive.DeclaredLost}, statusesOf(t, store, conversation, seq))
			requirePages(t, store, conversation, slices.Delete(all, int(seq-1), int(seq)), 5)
			require.Equal(t, uint64(6), send(t, store, draft(conversation, "next")).Seq)
		}
	}
}

func TestRecordFromAnotherConversationIsTampered(t *testing.T) {
	site := storetest.Embedded(t)
	store, log := openFlaky(site)
	var foreign []byte
	send(t, store, draft("other", "secret"))
	log.damage(t, 1, func(entries []backend.Entry) []byte {
		foreign = entries[0].Data
		return foreign
	})
	send(t, store, draft(general, "own"))
	log.damage(t, 1, func([]backend.Entry) []byte { return foreign })

	_, err := store.Messages.History(t.Context(), latest(general))
	requireLost(t, err, 1)
	require.ErrorIs(t, err, lethe.ErrTampered)
	_, err = store.Messages.Append(t.Context(), draft(general, "own"))
	require.ErrorIs(t, err, lethe.ErrLost)

	require.NoError(t, store.Compliance.DeclareLost(t.Context(), tenant, general, 1, by))
	site.Advance(store, 60*retention.Day)
	require.Equal(t, []archive.Status{archive.DeclaredLost}, statusesOf(t, store, general, 1))
}
