package tiers

import (
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"testing"

	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/storetest"
	"github.com/lethe/lethe/retention"
)

func (r *rig) removeHot(log backend.LogID, seq uint64) {
	r.t.Helper()
	r.editHot(log, backend.Edit{Remove: []backend.SeqRange{{First: seq, Last: seq}}})
}

// requirePagesFail expects an error from the pages that would include seq.
func (r *rig) requirePagesFail(conversation string, seq uint64) (err error) {
	r.t.Helper()
	for _, direction := range append(directions, archive.Around) {
		var page archive.Page
		page, err = r.page(conversation, direction, 0, 100)
		requireLost(r.t, err, seq)
		require.Empty(r.t, page.Messages)
	}
	return err
}

func (r *rig) declareLost(conversation string, seq uint64) {
	r.t.Helper()
	require.NoError(r.t, r.Compliance.DeclareLost(r.t.Context(), tenant, conversation, seq, by))
}

// fillAroundSurvivor appends 21 messages, of which only the 11th outlives a day.
func (r *rig) fillAroundSurvivor(conversation string) backend.LogID {
	r.fill(conversation, 10, retention.Ephemeral24h)
	r.fill(conversation, 1, retention.Default)
	return r.fill(conversation, 10, retention.Ephemeral24h)
}

func without(seqs []uint64, lost uint64) []uint64 {
	return slices.DeleteFunc(seqs, func(seq uint64) bool { return seq == lost })
}

func TestLostRecordFailsThePage(t *testing.T) {
	storetest.Each(t, func(t *testing.T, site *storetest.Site) {
		r := open(t, site)
		tiered := r.be.Cold != nil

		// In the hot tier: the first record, one in the middle and the last.
		for conversation, seq := range map[string]uint64{"first": 1, "middle": 5, "last": 9} {
			log := r.fill(conversation, 9, retention.Default)
			r.removeHot(log, seq)
			require.Error(t, r.requirePagesFail(conversation, seq))
			if tiered {
				requireLost(t, r.Maintain(t.Context()), seq)
				require.Len(t, r.coldRows(log, 1, 9), int(seq-1), "the archiver stops before it")
			}
			require.Error(t, r.Compliance.DeclareLost(t.Context(), tenant, conversation, 2, by), "that one is not lost")
			r.declareLost(conversation, seq)
			r.advance(0)
			require.Zero(t, r.backlog())
			r.requireSeqs(conversation, without(span(1, 9), seq))
		}

		// Between neighbours that have expired, before and after they are swept.
		r.removeHot(r.fillAroundSurvivor("sparse"), 11)
		site.Clock.Advance(3 * day)
		require.Error(t, r.requirePagesFail("sparse", 11))
		require.Equal(t, tiered, r.Maintain(t.Context()) != nil)
		require.Error(t, r.requirePagesFail("sparse", 11))
		r.declareLost("sparse", 11)
		r.advance(8 * day)
		r.requireSeqs("sparse", nil)
		r.requireSeqs("middle", without(span(1, 9), 5))
		if tiered {
			lostInColdTier(t, r)
		}
	})
}

func lostInColdTier(t *testing.T, r *rig) {
	dense, sparse := r.fill("cold", 9, retention.Default), r.fillAroundSurvivor("cold sparse")
	damaged := r.fill("damaged", 3, retention.Default)
	// Archived this late, the short-lived rows have a TTL of one second.
	r.advance(8 * day)
	require.Eventually(t, func() bool { return len(r.ttls(sparse)) == 1 }, patience, pollEvery)
	require.Empty(t, r.hotSeqs(dense))
	r.requireSeqs("cold sparse", []uint64{11})

	r.deleteRow(dense, 5)
	r.deleteRow(sparse, 11)
	row := r.coldRows(damaged, 2, 2)[0]
	row.Data[len(row.Data)/2] ^= 1
	row.Revision++
	require.NoError(t, r.be.Cold.Write(t.Context(), damaged, []backend.ColdRow{row}))

	page, err := r.page("cold", archive.Newer, 0, 4)
	require.NoError(t, err, "a page that ends before the record is whole")
	require.True(t, page.More)
	for conversation, seq := range map[string]uint64{"cold": 5, "cold sparse": 11, "damaged": 2} {
		require.Error(t, r.requirePagesFail(conversation, seq))
		r.declareLost(conversation, seq)
	}
	r.advance(day)
	r.requireSeqs("cold", without(span(1, 9), 5))
	r.requireSeqs("cold sparse", nil)
	r.requireSeqs("damaged", []uint64{1, 3})
}

func TestColdTierMakesUpForHotLosses(t *testing.T) {
	r := open(t, storetest.Tiered(t))
	log := r.fill("general", 9, retention.Default)
	r.advance(0)
	r.fill("general", 2, retention.Default)
	r.editHot(log, backend.Edit{
		Remove: []backend.SeqRange{{First: 2, Last: 3}, {First: 9, Last: 9}},
		Put:    []backend.Entry{{Seq: 6, Data: []byte{1, 2, 3, 4, 5, 6, 7}}},
	})
	r.requireSeqs("general", span(1, 11))
	require.Error(t, r.Compliance.DeclareLost(t.Context(), tenant, "general", 2, by), "a record with a good copy is not lost")

	r.removeHot(log, 10)
	require.Error(t, r.requirePagesFail("general", 10))
}

func TestConflictingSeqIsRefused(t *testing.T) {
	site := storetest.Tiered(t)
	r, ctx := open(t, site), t.Context()
	// A record of another conversation is a well-formed rival for the same seq.
	rivals := r.fill("rivals", 5, retention.Default)
	r.advance(0)
	rival := r.coldRows(rivals, 3, 3)[0]
	requireConflict := func(err error) {
		t.Helper()
		requireLost(t, err, 3)
		require.ErrorIs(t, err, archive.ErrSeqConflict)
	}

	// In one batch: Redis has both.
	log := r.fill("one batch", 5, retention.Default)
	client := r.redis()
	keys, err := client.Keys(ctx, "*").Result()
	require.NoError(t, err)
	suffix := "e" + string(log.Tenant[:]) + string(log.Conversation[:])
	key := keys[slices.IndexFunc(keys, func(key string) bool { return strings.HasSuffix(key, suffix) })]
	member := append(binary.BigEndian.AppendUint64(nil, math.Float64bits(3)), rival.Data...)
	require.NoError(t, client.ZAdd(ctx, key, goredis.Z{Score: 3, Member: member}).Err())
	site.Clock.Advance(8 * day)
	requireConflict(r.Maintain(ctx))
	requireConflict(r.requirePagesFail("one batch", 3))
	require.Equal(t, []uint64{3, 3, 4, 5}, r.hotSeqs(log))
	require.Len(t, r.coldRows(log, 1, 5), 2)
	r.declareLost("one batch", 3)
	r.advance(0)
	r.requireSeqs("one batch", []uint64{1, 2, 4, 5})

	// In two: the hot tier forgets that the seq is archived, and has another record there.
	log = r.fill("two batches", 5, retention.Default)
	unarchived := r.readHot(log).State.Notes
	r.advance(0)
	original := r.coldRows(log, 3, 3)
	require.NoError(t, r.be.Hot.Edit(ctx, backend.Edit{
		Log: log, Expect: r.readHot(log).State.Version, Version: 1, Notes: unarchived,
		Put: []backend.Entry{{Seq: 3, Data: rival.Data}},
	}))
	r.fill("two batches", 1, retention.Default)
	site.Clock.Advance(8 * day)
	requireConflict(r.Maintain(ctx))
	require.Equal(t, original, r.coldRows(log, 3, 3))
	require.Equal(t, rival.Data, r.readHot(log).Entries[2].Data)
	r.declareLost("two batches", 3)
	r.advance(0)
	r.requireSeqs("two batches", []uint64{1, 2, 4, 5, 6})

	// In two that cannot see each other: the rival's write lands last.
	log = r.fill("unseen", 5, retention.Default)
	r.advance(8 * day)
	original = r.coldRows(log, 3, 3)
	require.NoError(t, r.be.Cold.Write(ctx, log, []backend.ColdRow{rival}))
	require.ElementsMatch(t, append(original, rival), r.coldRows(log, 3, 3))
	requireConflict(r.requirePagesFail("unseen", 3))
	r.declareLost("unseen", 3)
	r.requireSeqs("unseen", []uint64{1, 2, 4, 5})
}
