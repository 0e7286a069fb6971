//go:build !cgo

package embedded

// Without cgo Pebble's cache lives on the Go heap.
const defaultCacheSize = 72 << 20
