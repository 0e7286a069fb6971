package keyring

import "unsafe"

// overlaps reports whether appending to dst could write over source. The
// standard library panics on that, which a host must never see.
func overlaps(dst, source []byte) bool {
	spare := dst[len(dst):cap(dst)]
	if len(spare) == 0 || len(source) == 0 {
		return false
	}
	first, second := uintptr(unsafe.Pointer(&spare[0])), uintptr(unsafe.Pointer(&source[0]))
	return first < second+uintptr(len(source)) && second < first+uintptr(len(spare))
}
