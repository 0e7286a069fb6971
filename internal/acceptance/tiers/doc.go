// Package tiers tests the archiver, the ledger, the sweeper and reads across the
// hot and the cold tier, on whole stores.
package tiers
