package keyring

import (
	"encoding/binary"
	"fmt"

	"github.com/lethe/lethe/internal/wire"
)

type scope byte

const (
	scopeTenant       scope = 1
	scopeConversation scope = 2
	scopeEphemeral    scope = 3
)

// keyID starts every ciphertext. docs/format.md has the layout.
type keyID struct {
	scope            scope
	tenantGeneration uint64
	generation       uint64
	version          uint64
	bucket           uint64 // only in scopeEphemeral
}

func (key *keyID) appendTo(dst []byte) []byte {
	dst = wire.AppendUints(append(dst, wire.Format, byte(key.scope)), key.tenantGeneration, key.generation, key.version)
	if key.scope == scopeEphemeral {
		dst = binary.AppendUvarint(dst, key.bucket)
	}
	return dst
}

// parse reads the key id that a ciphertext starts with, and returns its length.
func (key *keyID) parse(ciphertext []byte) (int, error) {
	// Nearly every key id has no bucket and numbers of one byte each.
	if c := ciphertext; len(c) >= 5+aeadOverhead && c[0] == wire.Format && scope(c[1]) != scopeEphemeral &&
		c[2]|c[3]|c[4] < 0x80 && min(c[2], c[3], c[4]) > 0 {
		*key = keyID{scope(c[1]), uint64(c[2]), uint64(c[3]), uint64(c[4]), 0}
		return 5, nil
	}
	r := wire.Open(ciphertext)
	key.scope = scope(r.Byte())
	key.tenantGeneration, key.generation, key.version = r.Uint(), r.Uint(), r.Uint()
	valid := key.tenantGeneration != 0 && key.generation != 0 && key.version != 0
	if key.scope == scopeEphemeral {
		key.bucket = r.Uint()
		valid = valid && key.bucket != 0
	}
	if r.Err() != nil {
		return 0, fmt.Errorf("%w: %w", ErrTampered, r.Err())
	}
	if !valid || len(r.Rest()) < aeadOverhead {
		return 0, ErrTampered
	}
	return len(ciphertext) - len(r.Rest()), nil
}
