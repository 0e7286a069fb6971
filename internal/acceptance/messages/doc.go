// Package messages tests appending, reading and retention through a whole store.
package messages
