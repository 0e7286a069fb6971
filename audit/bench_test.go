package audit

import (
	"flag"
	"testing"

	"github.com/stretchr/testify/require"
)

var benchEntries = flag.Int("entries", 100_000, "entries in the log of BenchmarkLog")

// BenchmarkLog gives each entry a subject of its own, which costs the most index
// rows. One operation is the whole log.
func BenchmarkLog(b *testing.B) {
	build := func(b *testing.B) *Keeper {
		bucket, _ := newDirectory(b)
		k := open(b, newBackend(b), Config{Bucket: bucket})
		fill(b, k, *benchEntries, *benchEntries)
		return k
	}
	b.Run("record", func(b *testing.B) {
		for b.Loop() {
			build(b)
		}
	})
	k := build(b)
	require.NoError(b, k.Publish(b.Context()))
	b.Run("verify table", func(b *testing.B) {
		for b.Loop() {
			require.EqualValues(b, *benchEntries, must(k.Verify(b.Context()))(b).Tree.Size)
		}
	})
	b.Run("verify bucket", func(b *testing.B) {
		for b.Loop() {
			report := must(VerifyBucket(b.Context(), k.config.Bucket, k.PublicKey(), VerifyOptions{}))(b)
			require.EqualValues(b, *benchEntries, report.Tree.Size)
		}
	})
}
