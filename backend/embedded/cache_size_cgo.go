//go:build cgo

package embedded

const defaultCacheSize = 128 << 20
