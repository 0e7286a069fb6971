package audit

import (
	"bytes"
	"fmt"
	"math"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/input"
	"github.com/lethe/lethe/internal/objectstest"
	"github.com/lethe/lethe/subject"
)

func TestEntryKeepsEveryField(t *testing.T) {
	be, now := newBackend(t), &clock{}
	k := open(t, be, Config{Now: now.Now})
	traceID := trace.TraceID{1, 2, 3}
	ctx := trace.ContextWithSpanContext(t.Context(), trace.NewSpanContext(trace.SpanContextConfig{TraceID: traceID}))
	event := Event{
		Action: HoldPlaced, Tenant: "acme", Subject: k.Hash(alice), By: officer, Result: Deferred,
		Ref: "line\none", PolicyID: "p-1", Counts: map[string]int64{"messages": math.MaxInt64},
	}
	require.NoError(t, k.Record(ctx, event))

	reopened := open(t, be, Config{})
	require.Equal(t, k.PublicKey(), reopened.PublicKey())
	require.Equal(t, []Entry{{
		Event: event, Time: now.Now(), TraceID: traceID.String(), ActorHash: k.Hash(subject.User("acme", officer.Actor)),
	}}, readAll(t, reopened, Query{Subject: alice}))
}

func TestHashesTellSubjectsAndStoresApart(t *testing.T) {
	k, other := open(t, newBackend(t), Config{}), open(t, newBackend(t), Config{})
	seen := map[Hash]bool{{}: true, other.Hash(alice): true}
	for _, s := range []subject.Subject{
		alice, subject.Conversation("acme", "alice"), subject.User("acmea", "lice"), subject.Tenant("acme"), subject.User("acme", ""),
	} {
		require.False(t, seen[k.Hash(s)])
		seen[k.Hash(s)] = true
	}
	var parsed Hash
	require.NoError(t, parsed.UnmarshalText(must(k.Hash(alice).MarshalText())(t)))
	require.Equal(t, k.Hash(alice), parsed)
	require.ErrorIs(t, parsed.UnmarshalText([]byte("abcd")), input.ErrInvalid)
}

func TestQueries(t *testing.T) {
	k := open(t, newBackend(t), Config{})
	add(t, k, HoldPlaced, alice)
	add(t, k, HoldPlaced, subject.User("globex", "alice"))
	require.NoError(t, k.RecordOperations(t.Context(),
		Operation{Name: "ban", Subject: bob, By: By{Actor: "alice"}, Result: Done, Ref: "r"},
		Operation{Name: "hold.placed", Subject: bob, By: officer, Result: Done},
	))
	require.NoError(t, k.Record(t.Context(), Event{Action: KeyDestroyed, Result: Done}))

	for _, test := range []struct {
		query Query
		want  []int64
	}{
		{Query{Limit: 2}, []int64{0, 1, 2, 3, 4}},
		{Query{Subject: alice, Limit: 1}, []int64{0, 2}},
		{Query{Subject: bob, From: 3}, []int64{3}},
		{Query{Tenant: "globex"}, []int64{1}},
		{Query{Action: HoldPlaced}, []int64{0, 1}},
		{Query{Action: HostAction("hold.placed")}, []int64{3}},
		{Query{Ref: "r"}, []int64{2}},
		{Query{Subject: bob, From: math.MaxInt64}, nil},
	} {
		require.Equal(t, test.want, indexesOf(readAll(t, k, test.query)), "%+v", test.query)
	}
}

func TestLogSpansSegments(t *testing.T) {
	const size, users = 2*segmentSize + 300, 97
	be, now := newBackend(t), &clock{}
	bucket, _ := newDirectory(t)
	config := Config{Bucket: bucket, Now: now.Now}
	first := open(t, be, config)
	fill(t, first, size, users)

	k := open(t, be, config)
	require.EqualValues(t, size, must(k.Size(t.Context()))(t))
	for _, user := range []int{0, segmentSize % users} {
		var want []int64
		for i := user; i < size; i += users {
			want = append(want, int64(i))
		}
		require.Equal(t, want, indexesOf(readAll(t, k, Query{Subject: numberedUser(user), Limit: segmentSize / users})))
	}
	for _, index := range []int64{segmentSize - 1, segmentSize, size - 1} {
		proof := must(k.ProveInclusion(t.Context(), index))(t)
		require.Equal(t, fmt.Sprint(index), must(proof.Verify(k.PublicKey()))(t).Ref)
	}
	require.NoError(t, k.Publish(t.Context()))
	require.EqualValues(t, size, must(VerifyBucket(t.Context(), bucket, k.PublicKey(), VerifyOptions{}))(t).Tree.Size)
	require.EqualValues(t, size, must(k.Verify(t.Context()))(t).Tree.Size)

	now.advance(366 * day)
	require.Equal(t, size, must(first.Prune(t.Context(), nothingHeld))(t))
	require.EqualValues(t, size, must(k.Verify(t.Context()))(t).Pruned)
}

func TestLargestEntriesFit(t *testing.T) {
	bucket, _ := newDirectory(t)
	k := open(t, newBackend(t), Config{Bucket: bucket})
	escaped := strings.Repeat("\x01", input.MaxID)
	op := Operation{
		Name: "big", Subject: subject.User(escaped, "u"), Result: Done, Ref: escaped, Counts: map[string]int64{},
		By: By{Actor: escaped, Reason: strings.Repeat("r", maxReason)},
	}
	for i := range maxCounts {
		op.Counts[fmt.Sprintf("%s%02d", escaped[:maxNameBytes-2], i)] = math.MinInt64
	}
	var operations []Operation
	for range maxBlockRecords {
		operations = append(operations, op)
	}
	require.NoError(t, k.RecordOperations(t.Context(), operations...))
	require.Len(t, readAll(t, k, Query{}), maxBlockRecords)

	op.Name = strings.Repeat("n", maxNameBytes)
	largest := must(k.newRecord(t.Context(), Event{
		Action: HostAction(op.Name), Tenant: escaped, Subject: Hash{1}, By: op.By, Result: Intended, Ref: escaped, PolicyID: escaped, Counts: op.Counts,
	}, attachment{}))(t)
	require.Less(t, (len(largest.leaf)+100)*pageSize, backend.MaxObjectBytes)
}

func TestNothingPersonalIsStoredInTheClear(t *testing.T) {
	be := newBackend(t)
	bucket, _ := newDirectory(t)
	k := open(t, be, Config{Bucket: bucket})
	add(t, k, ErasureRequested, alice)
	must(k.Anchor(t.Context(), Evidence{Document: []byte(`{"secret":"contract"}`), Subject: alice, By: officer}))(t)
	require.NoError(t, k.Publish(t.Context()))

	var stored []byte
	for _, row := range append(rowsOf(t, be.Data, segmentPartition(0)), rowsOf(t, be.Keys, keysPartition)...) {
		stored = append(append(stored, row.Name...), row.Value...)
	}
	var published []byte
	for _, version := range objectstest.List(t, bucket, "") {
		published = append(published, must(bucket.Get(t.Context(), version))(t)...)
	}
	for _, content := range [][]byte{stored, published} {
		require.Contains(t, string(content), k.Hash(alice).String())
		for _, secret := range []string{"alice", officer.Actor, officer.Reason, "contract", "PRIVATE+KEY", string(k.hashKey)} {
			require.NotContains(t, string(content), secret)
		}
	}
	require.False(t, bytes.Contains(published, must(k.storage.blockAt(t.Context(), 0))(t).record(0).sealed))
}

func TestBadInputRecordsNothing(t *testing.T) {
	ctx, be := t.Context(), newBackend(t)
	k := open(t, be, Config{Origin: "chat.example.com/audit"})
	for _, event := range []Event{
		{Action: "other", Result: Done},
		{Action: EntriesPruned, Result: Done},
		{Action: HoldPlaced},
		{Action: HoldPlaced, Result: Done, By: By{Reason: "no actor"}},
		{Action: HoldPlaced, Result: Done, Ref: "\xff"},
		{Action: HoldPlaced, Result: Done, Counts: map[string]int64{strings.Repeat("n", 65): 1}},
	} {
		require.ErrorIs(t, k.Record(ctx, event), input.ErrInvalid, "%+v", event)
	}
	good := Operation{Name: "ban", By: officer, Result: Done}
	for _, op := range []Operation{
		{By: officer, Result: Done},
		{Name: "a b", By: officer, Result: Done},
		{Name: "ban", Result: Done},
		{Name: "ban", By: officer, Result: Done, Subject: subject.User("acme", "")},
	} {
		require.ErrorIs(t, k.RecordOperations(ctx, good, op), input.ErrInvalid, "%+v", op)
	}
	for _, query := range []Query{{From: -1}, {Limit: -1}, {Limit: maxPage + 1}, {Subject: subject.Tenant("")}} {
		_, err := k.Entries(ctx, query)
		require.ErrorIs(t, err, input.ErrInvalid)
	}
	require.Zero(t, must(k.Size(ctx))(t))

	for _, config := range []Config{
		{Origin: "a b"}, {Origin: "another"}, {Retention: new(-time.Hour)}, {LockFor: math.MaxInt64}, {Timestamps: &TimestampAuthority{}},
	} {
		_, err := Open(ctx, be, newSealer(t), config)
		require.ErrorIs(t, err, input.ErrInvalid, "%+v", config)
	}
}

func TestOpenRefusesOtherKeys(t *testing.T) {
	be, other := newBackend(t), newBackend(t)
	add(t, open(t, be, Config{}), HoldPlaced, alice)
	mixed := &backend.Backend{Keys: other.Keys, Data: be.Data}

	_, err := Open(t.Context(), mixed, newSealer(t), Config{})
	require.ErrorIs(t, err, backend.ErrWrongKeys)
	require.Empty(t, rowsOf(t, other.Keys, keysPartition))

	open(t, other, Config{})
	_, err = Open(t.Context(), mixed, newSealer(t), Config{})
	require.ErrorIs(t, err, backend.ErrWrongKeys)
}

func TestImportsNoDriver(t *testing.T) {
	dependencies := string(must(exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output())(t))
	require.Contains(t, dependencies, "sumdb/tlog")
	for _, driver := range []string{"pebble", "gocql", "redis", "minio"} {
		require.NotContains(t, dependencies, driver)
	}
}
