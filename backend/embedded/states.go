package embedded

import (
	"encoding/binary"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"

	"github.com/lethe/lethe/backend"
)

const (
	stateCacheBytes = 8 << 20
	cachedStateSize = 192 // with the map's own share, without the notes
	stateHeaderSize = 4*8 + 1
)

// logState is what is stored for each log. Notes is shared and never changed.
type logState struct {
	backend.State
	// cleared says that no entry has this seq or a lower one. It keeps reads
	// and removals off the tombstones of expired messages.
	cleared uint64
}

func (s logState) appendTo(to []byte) []byte {
	for _, field := range [...]uint64{s.Head, uint64(s.Time), s.Version, s.cleared} {
		to = binary.BigEndian.AppendUint64(to, field)
	}
	return append(append(to, byte(s.Gate)), s.Notes...)
}

// clip narrows a range to the seqs that may have entries.
func (s logState) clip(seqs backend.SeqRange) (clipped backend.SeqRange, empty bool) {
	clipped = backend.SeqRange{First: max(seqs.First, s.cleared+1), Last: min(seqs.Last, s.Head)}
	return clipped, clipped.First > clipped.Last
}

func loadState(from pebble.Reader, log backend.LogID) (logState, error) {
	key := stateKeyOf(log)
	value, err := get(from, key[:])
	if value == nil || err != nil {
		return logState{}, err
	}
	if len(value) < stateHeaderSize {
		return logState{}, corrupt("the state of a log")
	}
	state := logState{cleared: binary.BigEndian.Uint64(value[24:]), State: backend.State{
		Head:    binary.BigEndian.Uint64(value),
		Time:    backend.Time(binary.BigEndian.Uint64(value[8:])),
		Version: binary.BigEndian.Uint64(value[16:]),
		Gate:    backend.Gate(value[32]),
	}}
	if len(value) > stateHeaderSize {
		state.Notes = value[stateHeaderSize:]
	}
	return state, nil
}

// states caches the latest state of the logs that were written lately. Only
// writers fill it, so it is never behind the database.
type states struct {
	mu      sync.RWMutex
	cache   recent[backend.LogID, cachedState]
	encoded []byte // the writer's scratch space
}

type cachedState struct {
	logState
	commit *atomic.Uint64
}

// latest is for writers.
func (s *states) latest(db *pebble.DB, log backend.LogID) (logState, error) {
	if cached, ok := s.cached(log); ok {
		return cached.logState, nil
	}
	return loadState(db, log)
}

// in is for readers.
func (s *states) in(v *view, log backend.LogID) (logState, error) {
	if cached, ok := s.cached(log); ok {
		if number := cached.commit.Load(); number != 0 && number <= v.number {
			return cached.logState, nil
		}
	}
	return loadState(v.snapshot, log)
}

func (s *states) cached(log backend.LogID) (cachedState, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.cache.get(log)
}

// save writes a state whose notes have grown by some bytes. The commit must not
// be abandoned afterwards.
func (s *states) save(c *commit, log backend.LogID, state logState, growth int) {
	key := stateKeyOf(log)
	s.encoded = state.appendTo(s.encoded[:0])
	c.set(key[:], s.encoded)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.cache.put(log, cachedState{state, c.number}, cachedStateSize+len(state.Notes), growth)
}
