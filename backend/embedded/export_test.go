package embedded

import "github.com/lethe/lethe/backend"

// AppliedCommits counts the commits to a table's database since Open, synced or not.
func AppliedCommits(t backend.Table) uint64 {
	e := t.(*table).engine
	e.applying.Lock()
	defer e.applying.Unlock()
	return e.applied.number - 1
}

// ShrinkCaches makes an unused log forget states and marks almost at once.
func ShrinkCaches(hot backend.HotLog) {
	h := hot.(*hotLog)
	h.states.cache.half, h.agenda.waiting.half = 1, 1
}
