package embedded

import (
	"bytes"
	"encoding/binary"

	"github.com/lethe/lethe/backend"
)

// The first byte of a Pebble key says what it holds. Numbers are big-endian.
const (
	spaceKeyWrites = 'c' // -> count
	spaceDedup     = 'd' // window, dedup key -> seq, time
	spaceEntries   = 'e' // log, seq -> data
	spaceMarks     = 'm' // queue, due, log, tag -> nothing
	spaceStates    = 's' // log -> state
	spaceRows      = 't' // length of partition, partition, name -> value
)

const logIDSize = 32

type (
	stateKey [1 + logIDSize]byte
	entryKey [1 + logIDSize + 8]byte
	dedupKey [1 + 8 + 16]byte
	markKey  [1 + 1 + 8 + logIDSize + 8]byte
)

func putLogID(to []byte, log backend.LogID) {
	copy(to, log.Tenant[:])
	copy(to[16:], log.Conversation[:])
}

func stateKeyOf(log backend.LogID) (key stateKey) {
	key[0] = spaceStates
	putLogID(key[1:], log)
	return key
}

func entryKeyOf(log backend.LogID, seq uint64) (key entryKey) {
	key[0] = spaceEntries
	putLogID(key[1:], log)
	binary.BigEndian.PutUint64(key[1+logIDSize:], seq)
	return key
}

func (k entryKey) seq() uint64 { return binary.BigEndian.Uint64(k[1+logIDSize:]) }

func dedupKeyOf(window uint64, dedup backend.DedupKey) (key dedupKey) {
	key[0] = spaceDedup
	binary.BigEndian.PutUint64(key[1:], window)
	copy(key[9:], dedup[:])
	return key
}

func (k dedupKey) window() uint64          { return binary.BigEndian.Uint64(k[1:]) }
func (k dedupKey) dedup() backend.DedupKey { return backend.DedupKey(k[9:]) }

func markKeyOf(mark backend.Mark) (key markKey) {
	key[0], key[1] = spaceMarks, byte(mark.Queue)
	binary.BigEndian.PutUint64(key[2:], uint64(mark.Due))
	putLogID(key[10:], mark.Log)
	binary.BigEndian.PutUint64(key[10+logIDSize:], mark.Tag)
	return key
}

func (k markKey) mark() backend.Mark {
	return backend.Mark{
		Queue: backend.Queue(k[1]),
		Due:   backend.Time(binary.BigEndian.Uint64(k[2:])),
		Log:   backend.LogID{Tenant: [16]byte(k[10:]), Conversation: [16]byte(k[26:])},
		Tag:   binary.BigEndian.Uint64(k[10+logIDSize:]),
	}
}

func (k markKey) compare(other markKey) int { return bytes.Compare(k[:], other[:]) }

func appendRowKey(to []byte, partition, name string) []byte {
	to = binary.AppendUvarint(append(to, spaceRows), uint64(len(partition)))
	return append(append(to, partition...), name...)
}

// afterPrefix returns the first key beyond all that start with prefix.
func afterPrefix(prefix []byte) []byte {
	end := len(prefix)
	for prefix[end-1] == 0xff {
		end--
	}
	after := bytes.Clone(prefix[:end])
	after[end-1]++
	return after
}
