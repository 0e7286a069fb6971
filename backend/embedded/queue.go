package embedded

import (
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/lethe/lethe/backend"
)

// maxStragglers bounds the marks remembered behind a cursor. Beyond it the
// cursor goes back instead.
const maxStragglers = 4096

// queue knows where one queue's waiting marks are, so that claims need not step
// over the tombstones of finished ones: a stored mark is claimed, or a straggler,
// or lies at or after the cursor.
type queue struct {
	cursor     markKey
	stragglers map[markKey]struct{}
	claims     map[markKey]lease
}

type lease struct {
	token uint64
	ends  time.Time
}

func newQueue(id backend.Queue) *queue {
	return &queue{
		cursor:     markKeyOf(backend.Mark{Queue: id}),
		stragglers: map[markKey]struct{}{},
		claims:     map[markKey]lease{},
	}
}

// afterDue is the first key beyond the marks that are due through a time.
func afterDue(id backend.Queue, through backend.Time) markKey {
	// The key holds the time unsigned, so it stays in order if this overflows.
	return markKeyOf(backend.Mark{Queue: id, Due: through + 1})
}

// wait makes a stored mark claimable. Whoever held it no longer does.
func (q *queue) wait(key markKey) {
	delete(q.claims, key)
	if key.compare(q.cursor) >= 0 {
		return
	}
	q.stragglers[key] = struct{}{}
	if len(q.stragglers) > maxStragglers {
		q.cursor = lowestKey(q.cursor, q.stragglers)
		clear(q.stragglers)
	}
}

func (q *queue) claim(db *pebble.DB, claim backend.Claim) ([]markKey, error) {
	now := time.Now()
	for key, held := range q.claims {
		if !now.Before(held.ends) {
			q.wait(key)
		}
	}

	upper := afterDue(claim.Queue, claim.Through)
	var keys []markKey
	for key := range q.stragglers {
		if key.compare(upper) < 0 {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, markKey.compare)
	keys = keys[:min(len(keys), claim.Limit)]

	if len(keys) < claim.Limit && q.cursor.compare(upper) < 0 {
		lower, next := q.cursor, upper
		err := scan(db, lower[:], upper[:], false, func(key, _ []byte) bool {
			if len(keys) == claim.Limit {
				next = markKey(key)
				return false
			}
			if _, claimed := q.claims[markKey(key)]; !claimed {
				keys = append(keys, markKey(key))
			}
			return true
		})
		if err != nil {
			return nil, err
		}
		q.cursor = next
	}

	for _, key := range keys {
		delete(q.stragglers, key)
		q.claims[key] = lease{token: claim.Token, ends: now.Add(claim.Lease)}
	}
	return keys, nil
}

// finish ends a claim and reports whether token held it.
func (q *queue) finish(key markKey, token uint64, now time.Time) bool {
	held, ok := q.claims[key]
	if !ok || held.token != token || !now.Before(held.ends) {
		return false
	}
	delete(q.claims, key)
	return true
}

// lowest returns a key before which no mark is stored.
func (q *queue) lowest() markKey {
	return lowestKey(lowestKey(q.cursor, q.stragglers), q.claims)
}

func lowestKey[V any](lowest markKey, among map[markKey]V) markKey {
	for key := range among {
		if key.compare(lowest) < 0 {
			lowest = key
		}
	}
	return lowest
}
