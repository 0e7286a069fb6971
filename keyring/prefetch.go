package keyring

import (
	"crypto/cipher"
	"reflect"
	"runtime"
	"unsafe"
)

const cacheLine = 64

// footprint is the memory behind an AEAD: its round keys and GHASH table. With
// thousands of keys in use it has left the processor's nearer caches, and the
// cipher would wait for its lines one after another.
type footprint []byte

// footprintOf returns nothing for an AEAD that is not a wrapped pointer.
func footprintOf(aead cipher.AEAD) footprint {
	v := reflect.ValueOf(aead)
	if v.Kind() == reflect.Struct && v.NumField() == 1 {
		v = v.Field(0)
	}
	if v.Kind() != reflect.Pointer || v.IsNil() {
		return nil
	}
	return unsafe.Slice((*byte)(v.UnsafePointer()), v.Type().Elem().Size())
}

// prefetch asks for all the lines at once. Go has no instruction for that, so it
// reads a byte of each and drops the result.
func (f footprint) prefetch() {
	var sink byte
	for ; len(f) >= 4*cacheLine; f = f[4*cacheLine:] {
		sink |= f[0] | f[cacheLine] | f[2*cacheLine] | f[3*cacheLine]
	}
	for i := 0; i < len(f); i += cacheLine {
		sink |= f[i]
	}
	runtime.KeepAlive(sink)
}
