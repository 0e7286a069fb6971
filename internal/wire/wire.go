// Package wire reads and writes the fields of Lethe's binary formats.
package wire

import (
	"encoding/binary"
	"fmt"

	"github.com/lethe/lethe/backend"
)

// Format is the first byte of every stored value that this version writes.
const Format = 1

// AppendUints appends each number as an unsigned LEB128 varint.
func AppendUints(dst []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		dst = binary.AppendUvarint(dst, n)
	}
	return dst
}

// AppendBytes appends a varint length, then the bytes.
func AppendBytes[T ~string | ~[]byte](dst []byte, field T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(field))), field...)
}

// Ordered encodes a number so that byte order is numeric order.
func Ordered(n uint64) string { return string(binary.BigEndian.AppendUint64(nil, n)) }

// ParseOrdered reverses Ordered. It returns 0 for a string of another length.
func ParseOrdered(s string) uint64 {
	if len(s) != 8 {
		return 0
	}
	return binary.BigEndian.Uint64([]byte(s))
}

// Reader takes fields from the front of a buffer. Once one is missing, all later
// ones are zero and Err says so.
type Reader struct {
	rest []byte
	err  error
}

// NewReader reads data, which has no format byte.
func NewReader(data []byte) Reader { return Reader{rest: data} }

// Open reads data that starts with a format byte.
func Open(data []byte) Reader {
	r := Reader{rest: data}
	switch format := r.Byte(); {
	case format > Format:
		r.rest, r.err = nil, fmt.Errorf("%w (format %d), or is corrupt", backend.ErrNewerFormat, format)
	case format < Format:
		r.Fail()
	}
	return r
}

// Fail marks the data as corrupt.
func (r *Reader) Fail() {
	if r.rest = nil; r.err == nil {
		r.err = backend.ErrCorrupt
	}
}

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if len(r.rest) == 0 {
		r.Fail()
		return 0
	}
	b := r.rest[0]
	r.rest = r.rest[1:]
	return b
}

// Uint reads a varint.
func (r *Reader) Uint() uint64 {
	if len(r.rest) > 0 && r.rest[0] < 0x80 {
		n := r.rest[0]
		r.rest = r.rest[1:]
		return uint64(n)
	}
	n, size := binary.Uvarint(r.rest)
	if size <= 0 {
		r.Fail()
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

// Take reads size bytes. The result points into the buffer, and is nil if they
// are not there.
func (r *Reader) Take(size uint64) []byte {
	if size > uint64(len(r.rest)) {
		r.Fail()
		return nil
	}
	field := r.rest[:size:size]
	r.rest = r.rest[size:]
	return field
}

// Bytes reads what AppendBytes wrote.
func (r *Reader) Bytes() []byte { return r.Take(r.Uint()) }

// Rest returns what has not been read.
func (r *Reader) Rest() []byte { return r.rest }

// Err reports whether every field so far was there.
func (r *Reader) Err() error { return r.err }
