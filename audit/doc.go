// Package audit keeps a tamper-evident log of what Lethe, its operators and its
// host did.
//
// The log is an RFC 6962 Merkle tree that all nodes share. Programs read it,
// add their own operations and get proofs through a [Log]. An outsider needs
// only the log's [PublicKey] to check a proof, or a whole published copy with
// [VerifyBucket].
//
// Users and conversations appear in the tree as keyed hashes. The readable
// actor and reason are sealed beside it and are never published.
package audit
