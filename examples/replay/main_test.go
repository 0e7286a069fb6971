package main

import (
	"io"
	"log"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

const sample = `{"conversation": "a", "sender": "alice", "client_id": "1", "sent_at": "2004-11-15T12:18:00Z", "body": "héllo"}
{"conversation": "b", "sender": "bob", "body": "two\nlines"}
{"conversation": "a", "sender": "bob", "client_id": "1", "sent_at": "2004-11-15T13:18:00+01:00", "body": "hi"}
{"conversation": "a", "sender": "alice", "client_id": "1", "sent_at": "2004-11-15T12:18:00Z", "body": "héllo"}
`

func replayText(t *testing.T, text string) (string, error) {
	var out strings.Builder
	err := replay(t.Context(), strings.NewReader(text), t.TempDir(), log.New(&out, "", 0), log.New(io.Discard, "", 0))
	return out.String(), err
}

func TestReplayReadsFilesAsPeopleSaveThem(t *testing.T) {
	clean, err := replayText(t, sample)
	require.NoError(t, err)
	require.Contains(t, clean, "appended 3 messages to 2 conversations (1 repeats skipped)")
	require.Contains(t, clean, "all 3 messages came back intact")
	require.Contains(t, clean, `erased "a": destroyed`)

	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"byte-order mark": "\ufeff" + sample,
		"CRLF":            strings.ReplaceAll(sample, "\n", "\r\n"),
		"blank lines":     "\n" + strings.ReplaceAll(sample, "\n", "\n \n"),
		"no last newline": strings.TrimSpace(sample),
		"time spelling":   strings.NewReplacer("15T", "15 ", "+01:00", "+0100").Replace(sample),
		"UTF-16":          utf16,
	} {
		got, err := replayText(t, text)
		require.NoError(t, err, name)
		require.Equal(t, clean, got, name)
	}
}

func TestReplayNamesTheLineAndTheCause(t *testing.T) {
	for extra, want := range map[string]string{
		`{"conversation": "a", "sender": "alice"}`:                                    "line 5: lethe: invalid input: body is empty",
		`{"conversation": 7, "sender": "alice", "body": "x"}`:                         "line 5: conversation must be a string",
		`{"conversation": "a", "sender": "alice", "body": "x", "sent_at": "1/2/24"}`:  `line 5: sent_at is "1/2/24"`,
		`{"conversation": "a", "sender": "alice", "client_id": "1", "body": "other"}`: "line 5: lethe: the client id was used for another message",
		`{"conversation": "a", "sender": "alice", "body": "caf` + "\xe9" + `"}`:       "line 5: not UTF-8",
		`{"conversation": "a"`: "line 5: each line must be one JSON object",
	} {
		_, err := replayText(t, sample+extra)
		require.ErrorContains(t, err, want)
	}
	_, err := replayText(t, "\n")
	require.ErrorContains(t, err, "no messages")
}
