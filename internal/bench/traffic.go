package main

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"strconv"

	"github.com/lethe/lethe/archive"
)

const (
	tenant             = "acme"
	usualBody          = 256
	usualWriters       = 64
	usualConversations = 1000
	sendersEach        = 4
	users              = 200
)

// noise is where bodies are cut from, so that making one costs nothing.
var noise = func() []byte {
	data := make([]byte, 1<<18)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}()

// bodyOf returns a body that a reader can work out again from the same numbers.
func bodyOf(conversation, index, size int) []byte {
	start := (conversation*7919 + index*263) % (len(noise) - size)
	return noise[start : start+size : start+size]
}

func numbered(prefix string, count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = prefix + strconv.Itoa(i)
	}
	return names
}

var userNames = numbered("user-", users)

func seeded(stream int) *rand.Rand { return rand.New(rand.NewPCG(1, uint64(stream))) }

// clientID looks random, as a UUID does, and differs for each pair of numbers.
func clientID(a, b int) string {
	const odd = 0x9e3779b97f4a7c15
	var id [16]byte
	binary.BigEndian.PutUint64(id[:], uint64(b+1)*odd)
	binary.BigEndian.PutUint64(id[8:], uint64(a+1)*odd)
	var text [32]byte
	hex.Encode(text[:], id[:])
	return string(text[:])
}

// draftOf returns a conversation's message of the given index.
func draftOf(name string, conversation, index, size int) archive.Draft {
	return archive.Draft{
		Tenant: tenant, Conversation: name, Sender: userNames[(conversation+index%sendersEach)%users],
		ClientID: clientID(conversation, index), Body: bodyOf(conversation, index, size),
	}
}

// traffic is an endless supply of drafts.
type traffic struct {
	conversations []string
	// openers has a draft from each sender in each conversation. They are appended
	// untimed, so that the turns measure neither side making keys.
	openers []archive.Draft
	// next returns a side's nth draft.
	next func(rng *rand.Rand, n int) archive.Draft
}

func synthetic(names []string, size int, pick func(*rand.Rand) int) traffic {
	tr := traffic{conversations: names, next: func(rng *rand.Rand, n int) archive.Draft {
		i := pick(rng)
		return draftOf(names[i], i, sendersEach+n, size)
	}}
	for n := range sendersEach * len(names) {
		tr.openers = append(tr.openers, inTurn(names, n, 1))
	}
	return tr
}

func uniform(conversations, size int) traffic {
	return synthetic(numbered("conversation-", conversations), size, evenly(conversations))
}

func evenly(count int) func(*rand.Rand) int {
	return func(rng *rand.Rand) int { return rng.IntN(count) }
}

func sized(size int) func(*trial) (traffic, error) {
	return func(t *trial) (traffic, error) { return uniform(t.scaled(usualConversations), size), nil }
}

func skewed(t *trial) (traffic, error) {
	conversations := t.scaled(usualConversations)
	// A Zipf is tied to one generator, and writers share none, so they draw from a table.
	zipf, picks := rand.NewZipf(seeded(0), 1.2, 1, uint64(conversations-1)), make([]int32, 1<<16)
	for i := range picks {
		picks[i] = int32(zipf.Uint64())
	}
	pick := func(rng *rand.Rand) int { return int(picks[rng.IntN(len(picks))]) }
	return synthetic(numbered("conversation-", conversations), usualBody, pick), nil
}

// inTurn returns the nth draft of a history in which conversations take turns.
func inTurn(names []string, n, size int) archive.Draft {
	i := n % len(names)
	return draftOf(names[i], i, n/len(names), size)
}

func (t *trial) usualTraffic() traffic { return uniform(t.scaled(usualConversations), usualBody) }
