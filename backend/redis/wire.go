package redis

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/lethe/lethe/backend"
)

const (
	numberBytes = 8
	idBytes     = 8
	heldBytes   = numberBytes + 32 + idBytes
)

// packed is a script argument in the form that Lua's struct.unpack reads.
type packed []byte

func (p packed) id(id uint64) packed { return binary.BigEndian.AppendUint64(p, id) }

func (p packed) number(n uint64) packed { return p.id(math.Float64bits(float64(n))) }

func (p packed) count(n int) packed { return p.number(uint64(max(n, 0))) }

func (p packed) time(t backend.Time) packed { return p.id(math.Float64bits(float64(t))) }

// seqs packs a range so that no bound rounds onto a seq that it leaves out.
func (p packed) seqs(seqs backend.SeqRange) packed {
	return p.number(seqs.First).number(min(seqs.Last, backend.MaxSeq))
}

func (p packed) flag(set bool) packed {
	if set {
		return p.number(1)
	}
	return p.number(0)
}

// mark packs a mark with the Lua index of its key, which is at keyIndex in Go.
func (p packed) mark(keyIndex int, mark backend.Mark) packed {
	p = packed(binary.BigEndian.AppendUint32(p, uint32(keyIndex+1))).time(mark.Due)
	p = append(append(p, mark.Log.Tenant[:]...), mark.Log.Conversation[:]...)
	return p.id(mark.Tag)
}

func packEntry(seq uint64, data []byte) []byte {
	return append(make(packed, 0, numberBytes+len(data)).number(seq), data...)
}

func unpackNumber(b []byte) uint64 {
	return uint64(math.Float64frombits(binary.BigEndian.Uint64(b)))
}

// waitingSets adds each queue's waiting set to a call's keys when it is first used.
type waitingSets struct {
	shard  shard
	keys   []string
	queues []backend.Queue
}

func (w *waitingSets) pack(p packed, marks []backend.Mark) packed {
	for _, mark := range marks {
		i := slices.Index(w.queues, mark.Queue)
		if i < 0 {
			i = len(w.queues)
			w.queues = append(w.queues, mark.Queue)
			w.keys = append(w.keys, w.shard.waiting(mark.Queue))
		}
		p = p.mark(len(w.keys)-len(w.queues)+i, mark)
	}
	return p
}

var errMalformed = fmt.Errorf("%w: redis sent a malformed reply", backend.ErrCorrupt)

// reply reads the values of a script's reply in order. Reading past the end or
// with the wrong type gives a zero value, and sets *err.
type reply struct {
	values []any
	err    *error
}

// newReply reads the elements of an array, or else the one value.
func newReply(value any) *reply {
	values, ok := value.([]any)
	if !ok {
		values = []any{value}
	}
	return &reply{values: values, err: new(error)}
}

func next[T any](r *reply) (value T) {
	ok := false
	if len(r.values) > 0 {
		value, ok = r.values[0].(T)
		r.values = r.values[1:]
	}
	if !ok {
		*r.err = errMalformed
	}
	return value
}

func (r *reply) more() bool         { return len(r.values) > 0 }
func (r *reply) number() uint64     { return uint64(next[int64](r)) }
func (r *reply) time() backend.Time { return backend.Time(next[int64](r)) }
func (r *reply) text() string       { return next[string](r) }
func (r *reply) list() *reply       { return &reply{values: next[[]any](r), err: r.err} }

func (r *reply) id() uint64 {
	text := r.text()
	if len(text) != idBytes {
		*r.err = errMalformed
		return 0
	}
	return binary.BigEndian.Uint64([]byte(text))
}

// item reads an array, or a lone value as an array of one.
func (r *reply) item() reply {
	if r.more() {
		if _, isList := r.values[0].([]any); !isList {
			one := reply{values: r.values[:1], err: r.err}
			r.values = r.values[1:]
			return one
		}
	}
	return *r.list()
}
