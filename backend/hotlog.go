package backend

import (
	"context"
	"time"
)

// LogID names a conversation's log by two random handles.
type LogID struct {
	Tenant       [16]byte
	Conversation [16]byte
}

// MaxSeq is the highest seq, and the highest [Mark] tag. A float64 holds it exactly.
const MaxSeq = 1<<53 - 1

// HotLog keeps, for each conversation, a [State] and entries ordered by seq.
// A log that was never written has the zero State and no entries.
//
// A driver whose server can lose writes (a restart, a failover, a wipe) must
// notice that within the call that touches a log, and doubt the log: it sets
// State.Doubted and a fresh random State.Version, and refuses appends until an
// Edit that expects this version. Such a driver also doubts a log that it does
// not have, since it cannot tell new from lost.
type HotLog interface {
	// Append applies each append atomically and on its own, sharing round trips
	// and flushes between them. It returns one result for each. A log appears at
	// most once in a call.
	Append(ctx context.Context, appends []Append) []AppendResult

	// Read answers all of the reads in one round trip to each server.
	Read(ctx context.Context, reads ...Read) ([]Slice, error)

	// Edit applies the edit atomically, or returns ErrConflict. An edit that
	// puts no entries works even when the server's memory is full.
	Edit(ctx context.Context, edit Edit) error

	Agenda
}

// Gate says whether a log takes appends.
type Gate uint8

// The states of a gate.
const (
	GateOpen   Gate = iota
	GateFrozen      // closed while an erasure is decided
	GateErased      // closed for good
)

// State is a log's bookkeeping.
type State struct {
	Head    uint64 // the highest seq given out
	Time    Time   // the commit time of the last append
	Gate    Gate
	Version uint64 // changed by each Edit, never by Append
	Doubted bool
	Notes   []byte // opaque
}

// Entry is the bytes stored at a seq. Data is not empty.
type Entry struct {
	Seq  uint64
	Data []byte
}

// DedupWindow is how long a dedup key is remembered, counted in Append.Time.
const DedupWindow = 2 * time.Hour

// DedupKey is a keyed hash: uniformly random, and never shared between logs.
type DedupKey [16]byte

// Append adds entries at After+1, After+2 and so on. It is checked in the order
// Doubted, Closed, Duplicate, Moved, and the first that applies is its outcome.
// On success the entries, their dedup keys, the marks, State.Head and
// State.Time are written together.
type Append struct {
	Log     LogID
	Writer  uint64 // random, and the same for all appends of one node
	After   uint64 // must equal State.Head
	Time    Time   // must not be before State.Time
	Records []Record
	Marks   []Mark // for Log
}

// Record is an entry to append. The keys of one Append differ from each other.
type Record struct {
	Dedup DedupKey
	Data  []byte
}

// Outcome says what became of an [Append].
type Outcome uint8

// The outcomes. Only Committed wrote any entry.
const (
	Failed    Outcome = iota // see AppendResult.Err
	Committed                // on disk
	Doubted                  // the log is doubted
	Closed                   // the gate is not open
	Duplicate                // a key was committed after Append.Time - DedupWindow
	Moved                    // After or Time is behind, or it is another writer's turn
)

// AppendResult answers an [Append].
type AppendResult struct {
	Outcome Outcome
	Err     error

	// Seen, for Duplicate, has one element for each record: the seq at which its
	// key was committed, or 0.
	Seen []uint64

	// After and Time, for Moved, are what to send next; Time is never before the
	// refused Append.Time. So that no node starves, a driver with many writers
	// promises the loser of a race this place for a few milliseconds, and sends
	// those who come later behind it. The caller keeps its place by sending the
	// same number of records with exactly these values. It gets them back
	// unchanged while writers ahead of it have yet to arrive.
	After uint64
	Time  Time
}

// SeqRange is the seqs from First to Last, both included.
type SeqRange struct {
	First, Last uint64
}

// ReadBudget is the number of bytes after which a [Read] adds no more entries.
const ReadBudget = 4 << 20

// Read asks for a log's state and for its entries in a range.
type Read struct {
	Log     LogID
	Range   SeqRange // empty if First > Last
	Reverse bool     // highest seq first
	Limit   int      // 0 reads the state alone
}

// Slice is a log at one instant.
type Slice struct {
	State   State
	Entries []Entry
	// More is true if the read stopped at its limit or at ReadBudget, so that
	// the range may have further entries.
	More bool
}

// Edit changes a log in every way other than appending. It clears State.Doubted.
// Repeating the edit that set the log's current version succeeds and does nothing.
type Edit struct {
	Log     LogID
	Expect  uint64 // must equal State.Version
	Version uint64 // the new State.Version: random, not 0

	// Head and Time raise State.Head and State.Time. Lower values change nothing.
	Head uint64
	Time Time

	Gate  Gate
	Notes []byte

	// Remove is applied before Put. Removing 1 to MaxSeq takes the same time for
	// any number of entries.
	Remove []SeqRange
	Put    []Entry // replaces what is at each seq; none is above the new head
	Marks  []Mark  // for Log
}
