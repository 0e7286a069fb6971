// Package keys tests the life of keys in a whole store: time buckets, master key
// rotation, finality and the KMS.
package keys
