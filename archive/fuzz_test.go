package archive

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
)

func requireUnreadable(t *testing.T, err error) {
	require.True(t, errors.Is(err, backend.ErrCorrupt) || errors.Is(err, backend.ErrNewerFormat), "%v", err)
}

// withChecksum lets the fuzzer past the checksum.
func withChecksum(seq uint64, data []byte) []byte {
	if len(data) < checksumEnd {
		return data
	}
	return finishEntry(seq, slices.Clone(data)).Data
}

func FuzzEntry(f *testing.F) {
	for _, v := range readVectors(f) {
		f.Add(v.Seq, []byte(v.Entry), uint(0))
	}
	f.Fuzz(func(t *testing.T, seq uint64, data []byte, bit uint) {
		seq, data = min(seq, backend.MaxSeq), withChecksum(min(seq, backend.MaxSeq), data)
		var e, again entry
		e.parse(backend.Entry{Seq: seq, Data: data})
		require.True(t, e.First == seq && e.Last >= seq && e.Last <= backend.MaxSeq)
		switch {
		case e.damage != nil:
			requireUnreadable(t, e.damage)
			return
		case e.isRecord():
			again.parse(e.restamp(e.kept))
			require.Equal(t, e.header, again.header)
			require.Equal(t, e.ciphertext, again.ciphertext)
		default:
			again.parse(encodeGap(e.SeqRange, e.gap))
			require.True(t, again.SeqRange == e.SeqRange && again.gap == e.gap)
		}
		data[bit/8%uint(len(data))] ^= 1 << (bit % 8)
		again.parse(backend.Entry{Seq: seq, Data: data})
		require.ErrorIs(t, again.damage, backend.ErrCorrupt)
	})
}

func FuzzHeader(f *testing.F) {
	for _, v := range readVectors(f) {
		f.Add([]byte(v.Header))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var h, again header
		if err := h.parse(data); err != nil {
			requireUnreadable(t, err)
			return
		}
		encoded := h.appendTo(nil)
		require.LessOrEqual(t, len(encoded)-len(h.extensions), maxHeaderSize)
		require.NoError(t, again.parse(encoded))
		require.Equal(t, h, again)
		require.True(t, h.committed >= 0 && h.expiry >= 0 && h.class.Validate() == nil)
	})
}

func FuzzContent(f *testing.F) {
	for _, v := range readVectors(f) {
		f.Add([]byte(v.Plaintext))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := parseContent(data)
		if err != nil {
			requireUnreadable(t, err)
			return
		}
		again, err := parseContent(appendContent(nil, c.draft()))
		require.NoError(t, err)
		require.Equal(t, c, again)
	})
}

func FuzzNotes(f *testing.F) {
	f.Add((&notes{base: 3, archived: 900, floor: 200, rewrites: 2, dirty: []backend.SeqRange{only(7), {First: 300, Last: 400}}}).encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		n, err := parseNotes(data)
		if err != nil {
			requireUnreadable(t, err)
			return
		}
		require.LessOrEqual(t, n.floor, n.archived)
		again, err := parseNotes(n.encode())
		require.NoError(t, err)
		require.Equal(t, n.encode(), again.encode())
	})
}

func FuzzRuns(f *testing.F) {
	f.Add(uint32(1), (&bucketRuns{bucket: 1, runs: []run{
		{SeqRange: backend.SeqRange{First: 1024, Last: 1500}, gap: Expired},
		{SeqRange: backend.SeqRange{First: 1600, Last: 2047}, until: 1e15, untimed: true, kept: true},
	}}).encode())
	f.Fuzz(func(t *testing.T, number uint32, data []byte) {
		bucket := uint64(number)
		b, err := parseRuns(bucket, withChecksum(bucket, data))
		if err != nil {
			requireUnreadable(t, err)
			return
		}
		for i, r := range b.runs {
			require.True(t, r.First <= r.Last && bucketOf(r.First) == bucket && bucketOf(r.Last) == bucket)
			require.True(t, i == 0 || b.runs[i-1].Last < r.First)
		}
		again, err := parseRuns(bucket, b.encode())
		require.NoError(t, err)
		require.Len(t, again.runs, len(b.runs))
	})
}
