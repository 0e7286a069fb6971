package main

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/tink-crypto/tink-go/v2/aead"
	"github.com/tink-crypto/tink-go/v2/keyset"
	"github.com/tink-crypto/tink-go/v2/tink"

	"github.com/lethe/lethe/archive"
)

// The peers keep messages and client ids as long as Lethe does by default.
const (
	lifetime    = 30 * 24 * time.Hour
	dedupWindow = 2 * time.Hour
)

type keyName struct{ tenant, conversation string }

// tinkKeys caches a Tink AES256-GCM primitive for each conversation.
type tinkKeys struct {
	// load returns the keyset of a conversation that is not cached.
	load func(conversation string) (*keyset.Handle, error)

	mu     sync.RWMutex
	cached map[keyName]tink.AEAD
}

func newKeyset(string) (*keyset.Handle, error) { return keyset.NewHandle(aead.AES256GCMKeyTemplate()) }

// newTinkKeys returns a cache that is warm for the given conversations.
func newTinkKeys(load func(string) (*keyset.Handle, error), conversations []string) (*tinkKeys, error) {
	k := &tinkKeys{load: load, cached: map[keyName]tink.AEAD{}}
	for _, conversation := range conversations {
		if _, err := k.of(conversation); err != nil {
			return nil, err
		}
	}
	return k, nil
}

func (k *tinkKeys) of(conversation string) (tink.AEAD, error) {
	name := keyName{tenant, conversation}
	k.mu.RLock()
	key := k.cached[name]
	k.mu.RUnlock()
	if key != nil {
		return key, nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if key = k.cached[name]; key != nil {
		return key, nil
	}
	handle, err := k.load(conversation)
	if err != nil {
		return nil, err
	}
	if key, err = aead.New(handle); err == nil {
		k.cached[name] = key
	}
	return key, err
}

func appendText(dst []byte, text string) []byte {
	return append(binary.BigEndian.AppendUint16(dst, uint16(len(text))), text...)
}

// appendPlace appends what binds a ciphertext to its position.
func appendPlace(dst []byte, conversation string, seq uint64) []byte {
	return binary.BigEndian.AppendUint64(appendText(appendText(dst, tenant), conversation), seq)
}

// A peer's record is a message id, the commit time, the expiry, the sender and the
// client id, all clear but authenticated, and then the encrypted body.
const fixedHeader = 16 + 8 + 8

func (k *tinkKeys) seal(draft *archive.Draft, seq uint64) ([]byte, error) {
	key, err := k.of(draft.Conversation)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	data := appendPlace(make([]byte, 0, 192+len(draft.Body)), draft.Conversation, seq)
	start := len(data)
	for _, n := range [...]uint64{rand.Uint64(), rand.Uint64(), uint64(now.UnixMicro()), uint64(now.Add(lifetime).UnixMicro())} {
		data = binary.BigEndian.AppendUint64(data, n)
	}
	data = appendText(appendText(data, draft.Sender), draft.ClientID)
	ciphertext, err := key.Encrypt(draft.Body, data)
	return append(data[start:], ciphertext...), err
}

var errShortRecord = errors.New("a record is cut short")

// recordReader opens the records of one conversation.
type recordReader struct {
	key          tink.AEAD
	conversation string
	associated   []byte
}

func (k *tinkKeys) reader(conversation string) (recordReader, error) {
	key, err := k.of(conversation)
	return recordReader{key: key, conversation: conversation}, err
}

func (r *recordReader) open(seq uint64, record []byte) (m archive.Message, err error) {
	var texts [2]string
	end := fixedHeader
	for i := range texts {
		start := end + 2
		if start > len(record) {
			return m, errShortRecord
		}
		if end = start + int(binary.BigEndian.Uint16(record[end:])); end > len(record) {
			return m, errShortRecord
		}
		texts[i] = string(record[start:end])
	}
	m = archive.Message{
		Seq: seq, ID: archive.MessageID(record), Sender: texts[0], ClientID: texts[1],
		CommittedAt: time.UnixMicro(int64(binary.BigEndian.Uint64(record[16:]))),
		ExpiresAt:   time.UnixMicro(int64(binary.BigEndian.Uint64(record[24:]))),
	}
	r.associated = append(appendPlace(r.associated[:0], r.conversation, seq), record[:end]...)
	m.Body, err = r.key.Decrypt(record[end:], r.associated)
	return m, err
}

func (k *tinkKeys) body(conversation string, seq uint64, record []byte) ([]byte, error) {
	reader, err := k.reader(conversation)
	if err != nil {
		return nil, err
	}
	message, err := reader.open(seq, record)
	return message.Body, err
}

func dedupKey(draft *archive.Draft) string {
	return draft.Conversation + "/" + draft.Sender + "/" + draft.ClientID
}
