// Package lethe stores chat messages encrypted under per-conversation keys, keeps
// them as long as policy and legal holds say, and erases them with a receipt.
//
// Open a backend, then a [Store] on it:
//
//	be, err := embedded.Open("data", "keys")
//	store, err := lethe.Open(ctx, be, lethe.Config{EnableErasure: true})
//	defer store.Close()
//
// The store's fields are its API. Start with Messages, in package archive.
//
// No database can promise to delete every copy of a row, so Lethe erases by
// destroying keys. A copy of the messages, however old, is useless afterwards.
//
// # Errors
//
// Test errors with errors.Is against the variables in this package. A write that
// fails was not stored, unless its error is [ErrOutcomeUnknown]. [Retryable] says
// whether trying again may help. No error or log line holds a body, a key, or the
// id of a user or conversation.
package lethe
