package embedded

import (
	"encoding/binary"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
)

func openHot(t *testing.T, fs vfs.FS) (*hotLog, *backend.Backend) {
	store, err := Open("data", "keys", WithFS(fs))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return store.Hot.(*hotLog), store
}

func keyNumber(n int) (key backend.DedupKey) {
	binary.BigEndian.PutUint64(key[:], uint64(n))
	return key
}

// sendInWindow sends the same first append of a log that is named after a window.
func sendInWindow(t *testing.T, h *hotLog, window, records int) backend.AppendResult {
	a := backend.Append{Log: backend.LogID{Conversation: keyNumber(window)}, Time: backend.Time(window) * dedupSpan}
	for i := range records {
		a.Records = append(a.Records, backend.Record{Dedup: keyNumber(window<<20 + i), Data: []byte("m")})
	}
	result := h.Append(t.Context(), []backend.Append{a})[0]
	require.NoError(t, result.Err)
	return result
}

func storedWindows(t *testing.T, h *hotLog) (numbers []uint64) {
	var found dedupIndex
	require.NoError(t, h.engine.call(t.Context(), func() error { return found.findWindows(h.engine.db) }))
	for _, w := range found.windows {
		numbers = append(numbers, w.number)
	}
	return numbers
}

func TestDuplicatesAreFoundDuringAndAfterTheRefill(t *testing.T) {
	const records = 2*refillStep + 1
	mem := vfs.NewMem()
	h, store := openHot(t, mem)
	want := make([]uint64, records)
	for i := range want {
		want[i] = uint64(i + 1)
	}
	sendInWindow(t, h, 7, records)
	sendInWindow(t, h, 8, records)
	require.NoError(t, store.Close())

	h, _ = openHot(t, mem)
	require.Equal(t, want, sendInWindow(t, h, 7, records).Seen)
	require.Eventually(t, func() bool {
		h.writing.Lock()
		defer h.writing.Unlock()
		return !h.dedup.windows[0].unfilled && !h.dedup.windows[1].unfilled
	}, time.Minute, time.Millisecond)
	require.Equal(t, want, sendInWindow(t, h, 7, records).Seen)
	require.Equal(t, want, sendInWindow(t, h, 8, records).Seen)
}

func TestWindowsGoWhenBothClocksHaveLeftThem(t *testing.T) {
	h, _ := openHot(t, vfs.NewMem())
	for _, window := range []int{1, 2, 1000} {
		sendInWindow(t, h, window, 1)
	}
	require.Equal(t, backend.Duplicate, sendInWindow(t, h, 1, 1).Outcome, "after a log far in the future")

	for _, w := range h.dedup.windows {
		w.written = w.written.Add(-backend.DedupWindow)
	}
	sendInWindow(t, h, 3, 1)
	require.Equal(t, []uint64{2, 3, 1000}, storedWindows(t, h))
}

func TestWindowsAreBoundedUnderARacingClock(t *testing.T) {
	h, _ := openHot(t, vfs.NewMem())
	for window := range 3 * maxWindows {
		sendInWindow(t, h, window, 1)
	}
	stored := storedWindows(t, h)
	require.Len(t, stored, maxWindows)
	require.EqualValues(t, 2*maxWindows, stored[0])
	require.Equal(t, maxWindows*8*filterLayerWords[0], h.dedup.filterBytes)
}

func TestFilterNeverForgetsAndSeldomErrs(t *testing.T) {
	const keys = 200_000
	var roomy, cramped filter
	for i := range keys {
		roomy.add(probeOf(keyNumber(i)), maxFilterBytes)
		cramped.add(probeOf(keyNumber(i)), 0)
	}
	forgotten, wrong := 0, 0
	for i := range keys {
		if p := probeOf(keyNumber(i)); !roomy.mayHold(p) || !cramped.mayHold(p) {
			forgotten++
		}
		if roomy.mayHold(probeOf(keyNumber(keys + i))) {
			wrong++
		}
	}
	require.Zero(t, forgotten)
	require.Less(t, wrong, keys/50)
	require.Equal(t, 8*filterLayerWords[0], cramped.size())
}
