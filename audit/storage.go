package audit

import (
	"context"
	"crypto/hmac"
	"fmt"
	"iter"
	"sync"

	"github.com/lethe/lethe/backend"
)

// The log lies in segments, one partition each. A block belongs to the segment of
// its first index and is committed there, in one Swap, with the other rows:
//
//	head               the frontier after the segment's last block
//	b/<start>          a block
//	s/<hash>/<start>   that block has a record with this subject or actor
const (
	segmentSize = 1 << 14
	headRow     = "head"
	blockRows   = "b/"
	indexRows   = "s/"

	rowFormat     = 1
	blocksPerScan = 64
	maxHeadsInGet = 128
)

func number(n int64) string { return fmt.Sprintf("%019d", n) }

func segmentOf(index int64) int64 { return index / segmentSize }

func segmentPartition(segment int64) string { return "audit/log/" + number(segment) }

func headKey(segment int64) backend.Key {
	return backend.Key{Partition: segmentPartition(segment), Name: headRow}
}

func blockKey(start int64) backend.Key {
	return backend.Key{Partition: segmentPartition(segmentOf(start)), Name: blockRows + number(start)}
}

// prefixEnd returns the bound above all names under a prefix that ends in '/'.
func prefixEnd(prefix string) string { return prefix[:len(prefix)-1] + "0" }

// storage reads and writes the log's rows. They carry a MAC, so that someone who
// can write only to the table cannot get a forgery signed, shown or pruned.
type storage struct {
	table  backend.Table
	macKey []byte

	mu     sync.Mutex
	newest head // the longest that this node has seen
}

// head is the end of the log.
type head struct {
	frontier
	segment int64  // where row was read
	row     []byte // nil for an empty log
}

type encoder interface{ encode() ([]byte, error) }

// encodeRow lays out: format (1 byte), MAC, content.
func (s *storage) encodeRow(key backend.Key, content encoder) ([]byte, error) {
	data, err := content.encode()
	if err != nil {
		return nil, err
	}
	mac := keyedHash(s.macKey, []byte(key.Partition), []byte(key.Name), []byte{rowFormat}, data)
	row := make([]byte, 0, 1+len(mac)+len(data))
	return append(append(append(row, rowFormat), mac[:]...), data...), nil
}

func decodeRow[T any](s *storage, row backend.Row, parse func([]byte) (T, bool)) (content T, err error) {
	const header = 1 + len(Hash{})
	if len(row.Value) >= header {
		format, mac, data := row.Value[:1], row.Value[1:header], row.Value[header:]
		want := keyedHash(s.macKey, []byte(row.Partition), []byte(row.Name), format, data)
		if hmac.Equal(mac, want[:]) {
			if format[0] > rowFormat {
				return content, fmt.Errorf("audit log: %w", backend.ErrNewerFormat)
			}
			if parsed, ok := parse(data); ok {
				return parsed, nil
			}
		}
	}
	return content, &damageError{Altered, fmt.Sprintf("row %q of %s was changed", row.Name, row.Partition)}
}

func (s *storage) knownHead() head {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.newest
}

func (s *storage) observe(h head) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if h.size > s.newest.size {
		s.newest = h
	}
}

// head reads the current end of the log.
func (s *storage) head(ctx context.Context) (head, error) {
	known := s.knownHead()
	var found head
	for first, count := known.segment, 1; ; count = min(2*count, maxHeadsInGet) {
		keys := make([]backend.Key, count)
		for i := range keys {
			keys[i] = headKey(first + int64(i))
		}
		rows, err := s.table.Get(ctx, keys...)
		if err != nil {
			return head{}, err
		}
		for i, row := range rows {
			if row != nil {
				tree, err := decodeRow(s, backend.Row{Key: keys[i], Value: row}, parseFrontier)
				if err != nil {
					return head{}, err
				}
				found = head{frontier: tree, segment: first, row: row}
			}
			if first++; row != nil && segmentOf(found.size) == first {
				continue
			}
			if found.size < known.size {
				return head{}, &damageError{Truncated, fmt.Sprintf("the log is shorter than the %d entries it had", known.size)}
			}
			s.observe(found)
			return found, nil
		}
	}
}

// blockRowAt returns the row of the block that holds a committed index.
func (s *storage) blockRowAt(ctx context.Context, index int64) (backend.Row, block, error) {
	// A block may reach from the segment before into this one.
	for segment := segmentOf(index); segment >= max(segmentOf(index)-1, 0); segment-- {
		rows, err := s.table.Scan(ctx, backend.Span{
			Partition: segmentPartition(segment), From: blockRows, To: blockRows + number(index+1), Reverse: true, Limit: 1,
		})
		if err != nil {
			return backend.Row{}, block{}, err
		}
		if len(rows) == 1 {
			b, err := decodeRow(s, rows[0], parseBlock)
			if err != nil || b.holds(index) {
				return rows[0], b, err
			}
		}
	}
	return backend.Row{}, block{}, missingEntry(index)
}

func (s *storage) blockAt(ctx context.Context, index int64) (block, error) {
	_, b, err := s.blockRowAt(ctx, index)
	return b, err
}

// blocks yields the blocks that hold the committed indexes in [from, to).
func (s *storage) blocks(ctx context.Context, from, to int64) iter.Seq2[block, error] {
	return func(yield func(block, error) bool) {
		if from >= to {
			return
		}
		b, err := s.blockAt(ctx, from)
		var ahead []backend.Row
		for limit := 1; yield(b, err) && err == nil && b.end() < to; {
			next := blockKey(b.end())
			if len(ahead) == 0 {
				limit = min(2*limit, blocksPerScan)
				ahead, err = s.table.Scan(ctx, backend.Span{
					Partition: next.Partition, From: next.Name, To: blockRows + number(to), Limit: limit,
				})
			}
			switch {
			case err != nil:
			case len(ahead) == 0 || ahead[0].Key != next:
				err = missingEntry(b.end())
			default:
				b, err = decodeRow(s, ahead[0], parseBlock)
				ahead = ahead[1:]
			}
		}
	}
}

// scan yields the rows of a span, reading span.Limit at a time.
func (s *storage) scan(ctx context.Context, span backend.Span) iter.Seq2[backend.Row, error] {
	return func(yield func(backend.Row, error) bool) {
		for {
			rows, err := s.table.Scan(ctx, span)
			if err != nil {
				yield(backend.Row{}, err)
				return
			}
			for _, row := range rows {
				if !yield(row, nil) {
					return
				}
				span.From = row.Name + "\x00"
			}
			if len(rows) < span.Limit {
				return
			}
		}
	}
}
