package tiers

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/gocql/gocql"
	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/random"
	"github.com/lethe/lethe/internal/storetest"
	"github.com/lethe/lethe/internal/testcluster"
	"github.com/lethe/lethe/internal/testserver"
	"github.com/lethe/lethe/retention"
	"github.com/lethe/lethe/subject"
)

const (
	tenant = storetest.Tenant
	day    = retention.Day

	patience  = 2 * time.Minute
	pollEvery = 100 * time.Millisecond
)

var (
	by         = storetest.By
	everything = backend.SeqRange{First: 1, Last: backend.MaxSeq}
	directions = []archive.Direction{archive.Newer, archive.Older}
)

// rig is one node, with a probe on its drivers and a way around it to them.
type rig struct {
	*probe
	*lethe.Store
	site *storetest.Site
	be   *backend.Backend
	t    *testing.T
	cql  *gocql.Session
}

func open(t *testing.T, site *storetest.Site) *rig {
	r := &rig{probe: &probe{}, site: site, be: site.Backend(), t: t}
	r.Store = site.OpenOn(r.wrap(r.be))
	return r
}

func (r *rig) advance(d time.Duration) {
	r.t.Helper()
	r.site.Advance(r.Store, d)
}

// fill appends messages of one class, and returns the conversation's log.
func (r *rig) fill(conversation string, count int, class retention.Class) backend.LogID {
	r.t.Helper()
	storetest.Fill(r.t, r.Store, conversation, count, func(int) retention.Class { return class })
	return *r.lastLog.Load()
}

func (r *rig) setLifetime(scope retention.Scope, lifetime time.Duration) {
	r.t.Helper()
	_, err := r.Policies.Set(r.t.Context(), scope, retention.Policy{Lifetime: lifetime}, by)
	require.NoError(r.t, err)
}

func (r *rig) apply(conversation string, mode archive.Mode) {
	r.t.Helper()
	plan, err := r.Compliance.Preview(r.t.Context(), subject.Conversation(tenant, conversation), mode)
	require.NoError(r.t, err)
	_, err = r.Compliance.Apply(r.t.Context(), plan, by)
	require.NoError(r.t, err)
}

func (r *rig) page(conversation string, direction archive.Direction, from uint64, limit int) (archive.Page, error) {
	return r.Messages.History(r.t.Context(), archive.Query{
		Tenant: tenant, Conversation: conversation, Direction: direction, From: from, Limit: limit,
	})
}

// requireSeqs reads a conversation in both directions.
func (r *rig) requireSeqs(conversation string, want []uint64) {
	r.t.Helper()
	for _, direction := range directions {
		require.Equal(r.t, want, seqsOf(storetest.Read(r.t, r.Store, conversation, direction, 100)))
	}
}

// held returns all of a conversation's compliance view.
func (r *rig) held(conversation string) (all []archive.Message) {
	r.t.Helper()
	for q := (archive.Query{Tenant: tenant, Conversation: conversation, Direction: archive.Newer, Limit: archive.MaxPage}); ; {
		page, err := r.Compliance.History(r.t.Context(), q, by)
		require.NoError(r.t, err)
		if all, q = append(all, page.Messages...), q.After(page); !page.More {
			return all
		}
	}
}

func (r *rig) backlog() archive.Backlog {
	r.t.Helper()
	backlog, err := r.Messages.Backlog(r.t.Context())
	require.NoError(r.t, err)
	return backlog
}

func (r *rig) readHot(log backend.LogID) backend.Slice {
	r.t.Helper()
	slices, err := r.be.Hot.Read(r.t.Context(), backend.Read{Log: log, Range: everything, Limit: math.MaxInt32})
	require.NoError(r.t, err)
	require.False(r.t, slices[0].More)
	return slices[0]
}

// hotSeqs returns the seqs at which the hot log has an entry: a record or a gap.
func (r *rig) hotSeqs(log backend.LogID) (seqs []uint64) {
	r.t.Helper()
	for _, entry := range r.readHot(log).Entries {
		seqs = append(seqs, entry.Seq)
	}
	return seqs
}

// editHot changes a hot log's entries behind the store's back.
func (r *rig) editHot(log backend.LogID, edit backend.Edit) {
	r.t.Helper()
	state := r.readHot(log).State
	edit.Log, edit.Expect, edit.Version, edit.Notes = log, state.Version, random.Token(), state.Notes
	require.NoError(r.t, r.be.Hot.Edit(r.t.Context(), edit))
}

func (r *rig) redis() *goredis.Client {
	client := goredis.NewClient(&goredis.Options{Addr: r.site.Redis.Addr})
	r.t.Cleanup(func() { _ = client.Close() })
	return client
}

// ledgerBytes is the size of a conversation's ledger.
func (r *rig) ledgerBytes(log backend.LogID) (size int) {
	r.t.Helper()
	partition := ledgerPrefix + string(log.Tenant[:]) + string(log.Conversation[:])
	rows, err := r.be.Data.Scan(r.t.Context(), backend.Span{Partition: partition, Limit: 1000})
	require.NoError(r.t, err)
	for _, row := range rows {
		size += len(row.Value)
	}
	return size
}

// inFirstBucket binds a statement about the records table to a log's first bucket.
func (r *rig) inFirstBucket(statement, condition string, log backend.LogID, args ...any) *gocql.Query {
	if r.cql == nil {
		r.cql = testcluster.Session(r.t, testserver.SharedCQL(r.t).Addr)
	}
	cql := fmt.Sprintf("%s FROM %s.records WHERE tenant = ? AND conversation = ? AND bucket = 0%s", statement, r.site.Keyspaces.Keyspace, condition)
	return r.cql.Query(cql, append([]any{log.Tenant[:], log.Conversation[:]}, args...)...)
}

// ttls returns the TTL of each row in a log's first bucket, 0 for none.
func (r *rig) ttls(log backend.LogID) map[uint64]time.Duration {
	r.t.Helper()
	ttls, rows := map[uint64]time.Duration{}, r.inFirstBucket("SELECT seq, TTL(record)", "", log).Iter()
	var (
		seq     uint64
		seconds *int
	)
	for rows.Scan(&seq, &seconds) {
		if ttls[seq] = 0; seconds != nil {
			ttls[seq] = max(time.Duration(*seconds)*time.Second, time.Nanosecond)
		}
	}
	require.NoError(r.t, rows.Close())
	return ttls
}

func (r *rig) deleteRow(log backend.LogID, seq uint64) {
	r.t.Helper()
	require.NoError(r.t, r.inFirstBucket("DELETE", " AND seq = ?", log, seq).Exec())
}

func (r *rig) coldRows(log backend.LogID, first, last uint64) []backend.ColdRow {
	r.t.Helper()
	rows, err := r.be.Cold.Fetch(r.t.Context(), log, backend.SeqRange{First: first, Last: last})
	require.NoError(r.t, err)
	return rows
}

func seqsOf(messages []archive.Message) (seqs []uint64) {
	for _, message := range messages {
		seqs = append(seqs, message.Seq)
	}
	return seqs
}

// span lists the seqs from first to last.
func span(first, last uint64) (seqs []uint64) {
	for seq := first; seq <= last; seq++ {
		seqs = append(seqs, seq)
	}
	return seqs
}

func requireLost(t *testing.T, err error, seq uint64) {
	t.Helper()
	var lost *archive.RecordError
	require.ErrorAs(t, err, &lost)
	require.Equal(t, seq, lost.Seq)
}

// requireSamePages compares two nodes page by page, from one starting point on.
func requireSamePages(t *testing.T, want, got *rig, conversation string, direction archive.Direction, from uint64, limit int) {
	t.Helper()
	for {
		var pages [2]archive.Page
		for i, r := range []*rig{want, got} {
			page, err := r.page(conversation, direction, from, limit)
			require.NoError(t, err)
			// Ids are random.
			page.NextID = archive.MessageID{}
			for j := range page.Messages {
				page.Messages[j].ID = archive.MessageID{}
			}
			pages[i] = page
		}
		require.Equal(t, pages[0], pages[1], "direction %d from %d, limit %d", direction, from, limit)
		if from = pages[0].Next; !pages[0].More || direction == archive.Around {
			return
		}
	}
}
