package archive

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
)

func randomRange(random *rand.Rand, within backend.SeqRange, longest uint64) backend.SeqRange {
	first := within.First + random.Uint64N(within.Last-within.First+1)
	return overlap(backend.SeqRange{First: first, Last: first + random.Uint64N(longest)}, within)
}

func TestRunsKeepEachSeqsLatestFate(t *testing.T) {
	fates := []run{{}, {gap: Expired}, {gap: DeclaredLost}, {until: 5000}, {until: 5000, untimed: true, kept: true}, {large: true}}
	random := rand.New(rand.NewPCG(1, 2))
	for bucket := range uint64(3) {
		b, want := &bucketRuns{bucket: bucket}, map[uint64]run{}
		for range 100 {
			fate, seqs := fates[random.IntN(len(fates))], randomRange(random, seqsOf(bucket), 100)
			for seq := seqs.First; seq <= seqs.Last; seq++ {
				want[seq] = fate
			}
			fate.SeqRange = seqs
			b.set(fate)
		}
		parsed, err := parseRuns(bucket, b.encode())
		require.NoError(t, err)
		got := map[uint64]run{}
		for _, r := range parsed.runs {
			fate := r
			fate.SeqRange = backend.SeqRange{}
			if previous, touching := got[r.First-1]; touching {
				require.NotEqual(t, previous, fate, "equal neighbours are one run")
			}
			for seq := r.First; seq <= r.Last; seq++ {
				got[seq] = fate
			}
		}
		require.Equal(t, want, got)
	}
}

func TestDamagedRunsAreRefused(t *testing.T) {
	data := (&bucketRuns{bucket: 1, runs: []run{{SeqRange: seqsOf(1), until: 5000}}}).encode()
	for bit := range 8 * len(data) {
		data[bit/8] ^= 1 << (bit % 8)
		_, err := parseRuns(1, data)
		require.Error(t, err, "bit %d", bit)
		data[bit/8] ^= 1 << (bit % 8)
	}
	_, err := parseRuns(2, data)
	require.ErrorIs(t, err, backend.ErrCorrupt)
}

func TestBoundedNotesForgetNoRewrite(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	n := notes{archived: 10_000, era: 7}
	var rewritten []backend.SeqRange
	for range 200 {
		seqs := randomRange(random, backend.SeqRange{First: 1, Last: n.archived}, 10)
		n.markDirty(seqs)
		rewritten = append(rewritten, seqs)
	}
	require.LessOrEqual(t, len(n.dirty), maxDirty)
	parsed, err := parseNotes(n.encode())
	require.NoError(t, err)
	require.Equal(t, n, parsed)
	for _, seqs := range rewritten {
		require.Empty(t, parsed.clean(seqs))
	}
}
