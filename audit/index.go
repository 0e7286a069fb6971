package audit

import (
	"context"
	"iter"
	"strconv"

	"github.com/lethe/lethe/backend"
)

const indexRowsPerScan = 256

// indexValue fills an index row, whose name says everything.
var indexValue = []byte{rowFormat}

// indexNames returns the names of the index rows that point at b.
func (b block) indexNames() map[string]bool {
	names := map[string]bool{}
	start := number(b.start)
	for _, r := range b.records {
		for _, field := range []string{"subject", "actor"} {
			if hash := leafField(r.leaf, field); len(hash) > 0 {
				names[indexRows+string(hash)+"/"+start] = true
			}
		}
	}
	return names
}

// blocksAbout yields those of the blocks in [from, to) that mention a subject.
func (s *storage) blocksAbout(ctx context.Context, subject Hash, from, to int64) iter.Seq2[block, error] {
	prefix := indexRows + subject.String() + "/"
	earliest := max(from-maxBlockRecords+1, 0)
	return func(yield func(block, error) bool) {
		for segment := segmentOf(earliest); segment*segmentSize < to; segment++ {
			for row, err := range s.scan(ctx, backend.Span{
				Partition: segmentPartition(segment), From: prefix + number(earliest), To: prefix + number(to), Limit: indexRowsPerScan,
			}) {
				var b block
				if err == nil {
					b, err = s.indexedBlock(ctx, row.Name[len(prefix):])
				}
				if !yield(b, err) || err != nil {
					return
				}
			}
		}
	}
}

func (s *storage) indexedBlock(ctx context.Context, startText string) (block, error) {
	start, err := strconv.ParseInt(startText, 10, 64)
	if err != nil {
		return block{}, tampered("an index row is malformed")
	}
	b, err := s.blockAt(ctx, start)
	if err == nil && b.start != start {
		return block{}, tampered("an index row points at no block")
	}
	return b, err
}
