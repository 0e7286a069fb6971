package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strconv"

	"github.com/lethe/lethe/archive"
)

// fromFile replays -file without end, numbering the client ids to keep them new.
func fromFile(t *trial) (tr traffic, err error) {
	drafts, err := readDrafts(t.file)
	if err != nil {
		return tr, err
	}
	// An empty sender stands for the conversation itself.
	seen := map[[2]string]bool{}
	for _, draft := range drafts {
		if conversation := [2]string{draft.Conversation}; !seen[conversation] {
			seen[conversation], tr.conversations = true, append(tr.conversations, draft.Conversation)
		}
		if pair := [2]string{draft.Conversation, draft.Sender}; !seen[pair] {
			seen[pair], tr.openers = true, append(tr.openers, draft)
		}
	}
	tr.next = func(_ *rand.Rand, n int) archive.Draft {
		draft := drafts[n%len(drafts)]
		draft.ClientID += "." + strconv.Itoa(n)
		return draft
	}
	return tr, nil
}

func readDrafts(path string) (drafts []archive.Draft, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	for decoder := json.NewDecoder(file); ; {
		var line struct {
			Conversation, Sender, Body string
			ClientID                   string `json:"client_id"`
		}
		switch err := decoder.Decode(&line); {
		case errors.Is(err, io.EOF) && len(drafts) > 0:
			return drafts, nil
		case err != nil:
			return nil, fmt.Errorf("%s, message %d: %w", path, len(drafts)+1, err)
		case line.Conversation == "" || line.Sender == "" || line.Body == "":
			return nil, fmt.Errorf("%s, message %d: it needs a conversation, a sender and a body", path, len(drafts)+1)
		}
		drafts = append(drafts, archive.Draft{
			Tenant: tenant, Conversation: line.Conversation, Sender: line.Sender, ClientID: line.ClientID, Body: []byte(line.Body),
		})
	}
}
