package audit

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"

	"github.com/lethe/lethe/internal/input"
	"github.com/lethe/lethe/subject"
)

// Hash is a SHA-256 or HMAC-SHA-256 value. Its text form is hexadecimal.
type Hash [sha256.Size]byte

func (h Hash) String() string { return hex.EncodeToString(h[:]) }

// MarshalText implements [encoding.TextMarshaler].
func (h Hash) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, h[:]), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (h *Hash) UnmarshalText(text []byte) error {
	var parsed Hash
	if len(text) == hex.EncodedLen(len(parsed)) {
		if _, err := hex.Decode(parsed[:], text); err == nil {
			*h = parsed
			return nil
		}
	}
	return input.Invalid("hash", "is not 64 hexadecimal digits")
}

// Hash returns the keyed hash that stands for s in the log, or the zero Hash for
// the zero Subject. The key belongs to the store and outlives every erasure.
func (l *Log) Hash(s subject.Subject) Hash {
	if s == (subject.Subject{}) {
		return Hash{}
	}
	return keyedHash(l.hashKey, []byte{byte(s.Kind())}, []byte(s.Tenant()), []byte(s.ID()))
}

// keyedHash puts its length before each part, so that no two lists hash alike.
func keyedHash(key []byte, parts ...[]byte) Hash {
	mac := hmac.New(sha256.New, key)
	var length [4]byte
	for _, part := range parts {
		binary.BigEndian.PutUint32(length[:], uint32(len(part)))
		mac.Write(length[:])
		mac.Write(part)
	}
	return Hash(mac.Sum(nil))
}
