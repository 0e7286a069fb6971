package backendtest

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
)

// HotLog checks a [backend.HotLog] and its [backend.Agenda]. The driver may doubt
// logs that it does not have, and may promise places. The agenda checks use
// queues that they find empty, and leave them so.
func HotLog(t *testing.T, hot backend.HotLog) {
	t.Helper()
	runChecks(t, hot, []check[backend.HotLog]{
		{"UnwrittenLogIsEmptyOrDoubted", unwrittenLogIsEmptyOrDoubted},
		{"AppendAddsAfterTheHead", appendAddsAfterTheHead},
		{"AppendsOfOneCallAreApart", appendsOfOneCallAreApart},
		{"AppendTakesLargeCalls", appendTakesLargeCalls},
		{"MovedSaysWhatToSend", movedSaysWhatToSend},
		{"DuplicateNamesTheSeqs", duplicateNamesTheSeqs},
		{"DedupLastsForItsWindow", dedupLastsForItsWindow},
		{"ClosedComesBeforeDuplicateAndMoved", closedComesFirst},
		{"CancelledAppendIsHonest", cancelledAppendIsHonest},
		{"ReadFollowsItsRange", readFollowsItsRange},
		{"ReadStopsAtItsBudget", readStopsAtItsBudget},
		{"SharesNoSlices", hotLogSharesNoSlices},
		{"EditIsConditional", editIsConditional},
		{"EditMayBeRepeated", editMayBeRepeated},
		{"EditOnlyRaisesHeadAndTime", editOnlyRaises},
		{"EditRemovesAndThenPuts", editRemovesAndThenPuts},
		{"EditRemovesEverything", editRemovesEverything},
		{"KeepsLargeNumbersExactly", keepsLargeNumbersExactly},
		{"RacingAppendsLeaveNoGap", racingAppendsLeaveNoGap},
		{"RacingRetriesCommitOnce", racingRetriesCommitOnce},
		{"OneEditorWins", oneEditorWins},
		{"ClosingTheGateStopsAppends", closingTheGateStopsAppends},
		{"MarksComeWithTheirChange", marksComeWithTheirChange},
		{"ClaimTakesWhatIsDue", claimTakesWhatIsDue},
		{"ClaimFavoursTheEarliest", claimFavoursTheEarliest},
		{"EarlierTwinIsKept", earlierTwinIsKept},
		{"TwinOfAClaimedMarkWaitsAnew", twinOfAClaimedMarkWaitsAnew},
		{"FinishNeedsTheToken", finishNeedsTheToken},
		{"FinishAddsTheNextMarks", finishAddsTheNextMarks},
		{"LapsedClaimWaitsAgain", lapsedClaimWaitsAgain},
		{"RacingClaimsShareNothing", racingClaimsShareNothing},
		{"ConsumerMissesNoAppend", consumerMissesNoAppend},
	})
}

var everySeq = seqs(1, backend.MaxSeq)

func seqs(first, last uint64) backend.SeqRange { return backend.SeqRange{First: first, Last: last} }

func record(data string) backend.Record { return backend.Record{Dedup: randomID(), Data: []byte(data)} }

// numbered returns records that hold their own seqs, if appended first.
func numbered(count int) []backend.Record {
	records := make([]backend.Record, count)
	for i := range records {
		records[i] = record(fmt.Sprint(i + 1))
	}
	return records
}

func entry(seq uint64, data string) backend.Entry { return backend.Entry{Seq: seq, Data: []byte(data)} }

// numberedEntries returns what numbered records become at some seqs.
func numberedEntries(at ...uint64) (entries []backend.Entry) {
	for _, seq := range at {
		entries = append(entries, entry(seq, fmt.Sprint(seq)))
	}
	return entries
}

// testLog is one log under test. Its methods that take no context end the test
// if the driver fails.
type testLog struct {
	t      *testing.T
	hot    backend.HotLog
	id     backend.LogID
	writer uint64
	now    backend.Time
}

func newLog(t *testing.T, hot backend.HotLog) *testLog { return settledLog(t, hot, randomLog()) }

func settledLog(t *testing.T, hot backend.HotLog, id backend.LogID) *testLog {
	l := unsettledLog(t, hot, id)
	if l.state().Doubted {
		l.edit(backend.Edit{})
	}
	return l
}

func unsettledLog(t *testing.T, hot backend.HotLog, id backend.LogID) *testLog {
	return &testLog{t: t, hot: hot, id: id, writer: randomToken(), now: backend.TimeOf(time.Now())}
}

func (l *testLog) read(read backend.Read) backend.Slice {
	l.t.Helper()
	read.Log = l.id
	slice, err := readOne(l.t.Context(), l.hot, read)
	require.NoError(l.t, err)
	return slice
}

func readOne(ctx context.Context, hot backend.HotLog, read backend.Read) (backend.Slice, error) {
	answers, err := hot.Read(ctx, read)
	if err != nil {
		return backend.Slice{}, err
	}
	if len(answers) != 1 {
		return backend.Slice{}, fmt.Errorf("one read got %d answers", len(answers))
	}
	// The contract does not tell empty from nil.
	slice := answers[0]
	if len(slice.Entries) == 0 {
		slice.Entries = nil
	}
	if len(slice.State.Notes) == 0 {
		slice.State.Notes = nil
	}
	return slice, nil
}

func (l *testLog) state() backend.State { return l.read(backend.Read{}).State }

func (l *testLog) all() backend.Slice { return l.read(backend.Read{Range: everySeq, Limit: 100_000}) }

func (l *testLog) requireEntries(want ...backend.Entry) {
	l.t.Helper()
	require.Equal(l.t, want, l.all().Entries)
}

// next returns an append that fits the log as it is.
func (l *testLog) next(records ...backend.Record) backend.Append {
	return backend.Append{Log: l.id, Writer: l.writer, After: l.state().Head, Time: l.now, Records: records}
}

func (l *testLog) send(a backend.Append, want backend.Outcome) backend.AppendResult {
	l.t.Helper()
	results := l.hot.Append(l.t.Context(), []backend.Append{a})
	require.Len(l.t, results, 1)
	require.NoError(l.t, results[0].Err)
	require.Equal(l.t, want, results[0].Outcome)
	return results[0]
}

func (l *testLog) append(records ...backend.Record) {
	l.t.Helper()
	l.send(l.next(records...), backend.Committed)
}

// refuse checks that an append has an outcome and changes nothing.
func (l *testLog) refuse(a backend.Append, want backend.Outcome) backend.AppendResult {
	l.t.Helper()
	before := l.all()
	result := l.send(a, want)
	require.Equal(l.t, before, l.all())
	return result
}

// edit fills in the log and the versions, applies the edit and returns it.
func (l *testLog) edit(edit backend.Edit) backend.Edit {
	l.t.Helper()
	edit.Log, edit.Expect, edit.Version = l.id, l.state().Version, randomToken()
	require.NoError(l.t, l.hot.Edit(l.t.Context(), edit))
	return edit
}

// insist sends an append, following each Moved, until it has another outcome.
func insist(ctx context.Context, hot backend.HotLog, a *backend.Append) (backend.AppendResult, error) {
	for ctx.Err() == nil {
		result := hot.Append(ctx, []backend.Append{*a})[0]
		if result.Outcome != backend.Moved {
			return result, result.Err
		}
		if result.Time < a.Time {
			return result, fmt.Errorf("an append at time %d was moved back to %d", a.Time, result.Time)
		}
		a.After, a.Time = result.After, result.Time
	}
	return backend.AppendResult{}, ctx.Err()
}
