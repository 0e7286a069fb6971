// Package random draws ids and secrets from the operating system.
package random

import (
	"crypto/rand"
	"encoding/binary"
)

// Fill fills b. The standard library guarantees that this does not fail.
func Fill(b []byte) { _, _ = rand.Read(b) }

// Bytes returns size random bytes.
func Bytes(size int) []byte {
	b := make([]byte, size)
	Fill(b)
	return b
}

// ID returns 128 random bits.
func ID() (id [16]byte) {
	Fill(id[:])
	return id
}

// Token returns a random number that is not 0.
func Token() uint64 {
	var b [8]byte
	Fill(b[:])
	return binary.LittleEndian.Uint64(b[:]) | 1
}
