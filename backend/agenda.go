package backend

import (
	"context"
	"time"
)

// Queue names one consumer's marks. Drivers accept every value.
type Queue uint8

// Mark says that a log needs a consumer's attention from a given time on. Marks
// are written atomically with the change that calls for them, which makes a
// queue an outbox; the consumer keeps its cursor in the log's notes.
//
// When a mark is added while one with the same queue, log and tag is waiting,
// a driver keeps the earlier one and may keep both. A mark added while its twin
// is claimed always waits anew.
type Mark struct {
	Queue Queue
	Log   LogID
	Tag   uint64
	Due   Time
}

// Agenda hands marks to workers. Its cost follows the marks that are due, not
// those that are stored, and it works when the server's memory is full.
type Agenda interface {
	// Claim takes waiting marks that are due, favouring the earliest. It returns
	// none only if none can be taken. A mark that is not finished within the
	// lease, or whose claimant's process has ended, waits again.
	Claim(ctx context.Context, claim Claim) ([]Mark, error)

	// Finish drops those of the done marks that token still holds, and adds the
	// next marks. No crash does the first without the second.
	Finish(ctx context.Context, token uint64, done, next []Mark) error

	// Backlog describes the waiting and claimed marks due at or before through.
	Backlog(ctx context.Context, queue Queue, through Time) (Backlog, error)
}

// Claim asks for marks.
type Claim struct {
	Queue   Queue
	Through Time // only marks due at or before this
	Limit   int
	Token   uint64        // random, not 0, new for each claim
	Lease   time.Duration // real time
}

// Backlog is the work that a queue has left.
type Backlog struct {
	Marks  int
	Oldest Time // the earliest Due, if there are marks
}
