package embedded

import (
	"encoding/binary"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/lethe/lethe/backend"
)

// The key database counts its commits, and the data database follows it by
// storing the latest synced count with its own. Keys restored from an earlier
// copy then have a lower count than the data, and are refused: they would lack
// newer keys and bring destroyed ones back.

var keyWritesKey = []byte{spaceKeyWrites}

func readKeyWrites(from pebble.Reader) (uint64, error) {
	value, err := get(from, keyWritesKey)
	if value == nil || err != nil {
		return 0, err
	}
	if len(value) != 8 {
		return 0, corrupt("the count of key writes")
	}
	return binary.BigEndian.Uint64(value), nil
}

// follow makes e the data database of keys. It comes before any commit.
func (e *engine) follow(keys *engine) error {
	if keys.durableKeyWrites.Load() < e.durableKeyWrites.Load() {
		return fmt.Errorf("%w: the keys are older than the data", backend.ErrWrongKeys)
	}
	e.leader = keys
	return nil
}

// countKeyWrite adds the count to a commit if it has changed, and returns it.
func (e *engine) countKeyWrite(c *commit) uint64 {
	count := e.applied.keyWrites + 1
	if e.leader != nil {
		count = e.leader.durableKeyWrites.Load()
	}
	if count != e.applied.keyWrites {
		c.set(keyWritesKey, binary.BigEndian.AppendUint64(nil, count))
	}
	return count
}

// commitCount commits nothing but the count.
func (e *engine) commitCount() error {
	return e.commit(nil, func(c *commit) error {
		c.force = true
		return nil
	})
}

// catchUp records the key writes that no data has followed.
func (e *engine) catchUp() error {
	if e.leader == nil {
		return nil
	}
	return e.commitCount()
}
