package embedded

import (
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/lethe/lethe/backend"
)

const (
	dedupSpan      = backend.Time(backend.DedupWindow / time.Microsecond)
	dedupValueSize = 16
	maxWindows     = 16
	maxFilterBytes = 24 << 20
	refillStep     = 4096 // keys
)

// dedupIndex stores dedup keys by windows of time, so that old ones go by one
// range deletion, and keeps a filter for each window because nearly every
// lookup finds nothing.
type dedupIndex struct {
	windows     []*window // the one written last is last
	filterBytes int
}

type window struct {
	number   uint64
	written  time.Time // real time
	filter   filter
	unfilled bool // the filter lacks keys from before Open
}

func windowOf(t backend.Time) uint64 { return uint64(max(t, 0) / dedupSpan) }

func windowBounds(number uint64) (lower, upper []byte) {
	first, next := dedupKeyOf(number, backend.DedupKey{}), dedupKeyOf(number+1, backend.DedupKey{})
	return first[:], next[:]
}

// seen returns the seq of each record's key, or nil if none is a duplicate.
func (d *dedupIndex) seen(db *pebble.DB, a *backend.Append, state backend.State) (seqs []uint64, err error) {
	horizon := a.Time - dedupSpan
	if state.Head == 0 || state.Time <= horizon {
		return nil, nil
	}
	// A key belongs to one log, so it is no younger than that log's last append.
	first, last := windowOf(horizon), windowOf(state.Time)
	for i, record := range a.Records {
		probe := probeOf(record.Dedup)
		for _, w := range d.windows {
			if w.number < first || w.number > last || !w.unfilled && !w.filter.mayHold(probe) {
				continue
			}
			seq, committed, err := lookUpDedup(db, dedupKeyOf(w.number, record.Dedup))
			if err != nil {
				return nil, err
			}
			if seq != 0 && committed > horizon {
				if seqs == nil {
					seqs = make([]uint64, len(a.Records))
				}
				seqs[i] = max(seqs[i], seq)
			}
		}
	}
	return seqs, nil
}

func lookUpDedup(db *pebble.DB, key dedupKey) (seq uint64, committed backend.Time, err error) {
	value, err := get(db, key[:])
	if value == nil || err != nil {
		return 0, 0, err
	}
	if len(value) != dedupValueSize {
		return 0, 0, corrupt("a dedup key")
	}
	return binary.BigEndian.Uint64(value), backend.Time(binary.BigEndian.Uint64(value[8:])), nil
}

func (d *dedupIndex) add(c *commit, a *backend.Append) {
	w := d.use(windowOf(a.Time))
	var value [dedupValueSize]byte
	binary.BigEndian.PutUint64(value[8:], uint64(a.Time))
	for i, record := range a.Records {
		key := dedupKeyOf(w.number, record.Dedup)
		binary.BigEndian.PutUint64(value[:], a.After+1+uint64(i))
		c.set(key[:], value[:])
		d.remember(w, record.Dedup)
	}
}

func (d *dedupIndex) remember(w *window, key backend.DedupKey) {
	d.filterBytes += w.filter.add(probeOf(key), maxFilterBytes-d.filterBytes)
}

// use finds or makes a window, and moves it to the end.
func (d *dedupIndex) use(number uint64) *window {
	var w *window
	if i := slices.IndexFunc(d.windows, func(w *window) bool { return w.number == number }); i >= 0 {
		w = d.windows[i]
		d.windows = slices.Delete(d.windows, i, i+1)
	} else {
		w = &window{number: number}
	}
	w.written = time.Now()
	d.windows = append(d.windows, w)
	return w
}

// dropSurplus drops a window once both the store's clock and the real one have
// left it behind: one log whose time is far ahead must not cost the others their
// keys. Under a racing fake clock, the window unused for longest goes.
func (d *dedupIndex) dropSurplus(c *commit) {
	for i := 0; i < len(d.windows)-1; {
		w, current := d.windows[i], d.windows[len(d.windows)-1]
		expired := w.number+2 <= current.number && current.written.Sub(w.written) >= backend.DedupWindow
		if !expired && len(d.windows) <= maxWindows {
			i++
			continue
		}
		c.deleteRange(windowBounds(w.number))
		d.filterBytes -= w.filter.size()
		d.windows = slices.Delete(d.windows, i, i+1)
	}
}

// findWindows lists the stored windows, with one seek for each.
func (d *dedupIndex) findWindows(db *pebble.DB) error {
	for lower := []byte{spaceDedup}; lower != nil; {
		from := lower
		lower = nil
		err := scan(db, from, []byte{spaceDedup + 1}, false, func(key, _ []byte) bool {
			w := d.use(dedupKey(key).window())
			w.unfilled = true
			_, lower = windowBounds(w.number)
			return false
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// refillDedupFilters reads the stored keys into the filters, the newest window
// first. Until then, or if it fails, lookups go to the database.
func (h *hotLog) refillDedupFilters() {
	h.writing.Lock()
	windows := slices.DeleteFunc(slices.Clone(h.dedup.windows), func(w *window) bool { return !w.unfilled })
	h.writing.Unlock()

	for _, w := range slices.Backward(windows) {
		for from, _ := windowBounds(w.number); from != nil; {
			err := h.engine.call(context.Background(), func() (err error) {
				from, err = h.refillFrom(w, from)
				return err
			})
			if err != nil {
				return
			}
		}
	}
}

// refillFrom does one step, and returns where the next begins, or nil.
func (h *hotLog) refillFrom(w *window, from []byte) (next []byte, err error) {
	keys := make([]backend.DedupKey, 0, refillStep)
	_, upper := windowBounds(w.number)
	err = scan(h.engine.db, from, upper, false, func(key, _ []byte) bool {
		if len(keys) == refillStep {
			next = slices.Clone(key)
			return false
		}
		keys = append(keys, dedupKey(key).dedup())
		return true
	})
	if err != nil {
		return nil, err
	}

	h.writing.Lock()
	defer h.writing.Unlock()
	if !slices.Contains(h.dedup.windows, w) {
		return nil, nil
	}
	for _, key := range keys {
		h.dedup.remember(w, key)
	}
	w.unfilled = next != nil
	return next, nil
}
