package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/lethe/lethe/archive"
)

// maxLine leaves room for the largest body with every byte escaped.
const maxLine = 8 << 20

// line is a message and where it stands in the file.
type line struct {
	number int
	draft  archive.Draft
}

// readLog yields the messages of a JSON Lines file, and stops at the first error.
func readLog(file io.Reader) iter.Seq2[line, error] {
	return func(yield func(line, error) bool) {
		scanner := bufio.NewScanner(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
		scanner.Buffer(nil, maxLine)
		number := 1
		for ; scanner.Scan(); number++ {
			text := bytes.TrimSpace(scanner.Bytes())
			if len(text) == 0 {
				continue
			}
			draft, err := parseLine(text)
			if err != nil {
				yield(line{}, fmt.Errorf("line %d: %w", number, err))
				return
			}
			if !yield(line{number, draft}, nil) {
				return
			}
		}
		if err := scanner.Err(); errors.Is(err, bufio.ErrTooLong) {
			yield(line{}, fmt.Errorf("line %d: longer than %d bytes", number, maxLine))
		} else if err != nil {
			yield(line{}, err)
		}
	}
}

func parseLine(text []byte) (archive.Draft, error) {
	if !utf8.Valid(text) {
		return archive.Draft{}, errors.New("not UTF-8; save the file as UTF-8")
	}
	var fields struct {
		Conversation string `json:"conversation"`
		Sender       string `json:"sender"`
		ClientID     string `json:"client_id"`
		SentAt       string `json:"sent_at"`
		Body         string `json:"body"`
	}
	if err := json.Unmarshal(text, &fields); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
			return archive.Draft{}, fmt.Errorf("%s must be a string, not a JSON %s", wrong.Field, wrong.Value)
		}
		return archive.Draft{}, fmt.Errorf("each line must be one JSON object: %w", err)
	}
	draft := archive.Draft{
		Tenant: tenant, Conversation: fields.Conversation, Sender: fields.Sender,
		ClientID: fields.ClientID, Body: []byte(fields.Body), ContentType: "text/plain",
	}
	if fields.SentAt == "" {
		return draft, nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700"} {
		if sent, err := time.Parse(layout, strings.Replace(fields.SentAt, " ", "T", 1)); err == nil {
			draft.SentAt = sent
			return draft, nil
		}
	}
	return draft, fmt.Errorf("sent_at is %.40q; write it with a zone, like 2024-01-31T09:30:00Z", fields.SentAt)
}
