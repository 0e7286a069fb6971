package keyring

import (
	"crypto/cipher"
	"reflect"

	"github.com/lethe/lethe/internal/cache"
)

// footprintOf returns the memory behind an AEAD, its round keys and GHASH table,
// for prefetching. With thousands of keys in use, a seal mostly waits for that.
// It returns nil for an AEAD of another shape or a smaller size.
func footprintOf(aead cipher.AEAD) *cache.Span {
	v := reflect.ValueOf(aead)
	if v.Kind() == reflect.Struct && v.NumField() == 1 {
		v = v.Field(0)
	}
	if v.Kind() != reflect.Pointer || v.Type().Elem().Size() < uintptr(len(cache.Span{})) {
		return nil
	}
	return (*cache.Span)(v.UnsafePointer())
}
