// Package holds tests legal holds, erasure, retention runs and their audit trail
// on a whole store.
package holds
