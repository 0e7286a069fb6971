package scylla

import (
	"context"
	"io"
	"testing"
	"time"

	"github.com/gocql/gocql"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
)

func TestLongestTTL(t *testing.T) {
	year := func(y int) time.Time { return time.Date(y, time.January, 19, 2, 14, 7, 0, time.UTC) }
	require.Equal(t, 630_720_000*time.Second, longestTTL(year(2010)))
	require.Equal(t, 365*24*time.Hour, longestTTL(year(2037)))
	require.Zero(t, longestTTL(year(2039)))
}

func TestTimestampsRiseWhenTheClockFalls(t *testing.T) {
	first := nextTimestamp(time.Now())
	require.Greater(t, nextTimestamp(time.Now().Add(-time.Hour)), first)
}

func TestWhichFailuresAreSentAgain(t *testing.T) {
	noPaxosQuorum := &gocql.RequestErrUnavailable{Consistency: serialRead}
	noCommitQuorum := &gocql.RequestErrUnavailable{Consistency: gocql.Quorum}
	for name, test := range map[string]struct {
		kind     requestKind
		attempts []error
		want     error
	}{
		"swap never sent":        {conditionalWrite, []error{gocql.ErrNoStreams, noPaxosQuorum, nil}, nil},
		"swap without replicas":  {conditionalWrite, []error{noPaxosQuorum, noPaxosQuorum, noPaxosQuorum}, backend.ErrUnavailable},
		"swap not committed":     {conditionalWrite, []error{noCommitQuorum}, backend.ErrOutcomeUnknown},
		"swap timed out":         {conditionalWrite, []error{&gocql.RequestErrWriteTimeout{WriteType: "CAS"}}, backend.ErrOutcomeUnknown},
		"swap half accepted":     {conditionalWrite, []error{&gocql.RequestErrCASWriteUnknown{}}, backend.ErrOutcomeUnknown},
		"swap abandoned":         {conditionalWrite, []error{context.Canceled}, backend.ErrOutcomeUnknown},
		"write repeated":         {plainWrite, []error{io.EOF, nil}, nil},
		"write lost, then unmet": {plainWrite, []error{io.EOF, gocql.ErrNoConnections, noCommitQuorum}, backend.ErrOutcomeUnknown},
		"read timed out":         {readRequest, []error{io.EOF, gocql.ErrTimeoutNoResponse}, backend.ErrUnavailable},
	} {
		sent := 0
		err := new(client).run(t.Context(), test.kind, func() error {
			require.Less(t, sent, len(test.attempts), name)
			sent++
			return test.attempts[sent-1]
		})
		require.ErrorIs(t, err, test.want, name)
		require.Len(t, test.attempts, sent, name)
	}
}

func TestPartialWriteIsNotUnavailable(t *testing.T) {
	err := partlyWritten(t.Context(), backend.ErrUnavailable)
	require.ErrorIs(t, err, backend.ErrOutcomeUnknown)
	require.NotErrorIs(t, err, backend.ErrUnavailable)
}
