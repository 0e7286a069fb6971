package audit

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/lethe/lethe/backend"
)

// Pruning keeps its place in one partition:
//
//	cursor/<class>   the first entry that may not have reached the class's age
//	due/<segment>    a bitset of entries that have, and are not pruned yet
//
// A cursor passes each entry once. Held entries stay in their bitset.
const (
	prunePartition = "audit/prune"
	cursorRows     = "cursor/"
	dueRows        = "due/"
	dueRowsPerScan = 32
)

type cursor int64

func (c cursor) encode() ([]byte, error) { return binary.BigEndian.AppendUint64(nil, uint64(c)), nil }

func parseCursor(data []byte) (cursor, bool) {
	if len(data) != 8 {
		return 0, false
	}
	c := cursor(binary.BigEndian.Uint64(data))
	return c, 0 <= c && c <= maxTreeSize
}

func (s bitset) encode() ([]byte, error) { return s, nil }

func parseDue(data []byte) (bitset, bool) { return slices.Clone(data), len(data) <= segmentSize/8 }

func dueKey(segment int64) backend.Key {
	return backend.Key{Partition: prunePartition, Name: dueRows + number(segment)}
}

// readRow also returns the row as stored. Both results are zero if there is none.
func readRow[T any](ctx context.Context, s *storage, key backend.Key, parse func([]byte) (T, bool)) (content T, row []byte, err error) {
	rows, err := s.table.Get(ctx, key)
	if err != nil || rows[0] == nil {
		return content, nil, err
	}
	content, err = decodeRow(s, backend.Row{Key: key, Value: rows[0]}, parse)
	return content, rows[0], err
}

// dueChange returns the change that edits a segment's due set.
func (s *storage) dueChange(ctx context.Context, segment int64, edit func(*bitset)) (backend.Change, error) {
	key := dueKey(segment)
	due, row, err := readRow(ctx, s, key, parseDue)
	if err != nil {
		return backend.Change{}, err
	}
	change := backend.Change{Name: key.Name, Old: row}
	if edit(&due); len(due) > 0 {
		change.New, err = s.encodeRow(key, due)
	}
	return change, err
}

// markDue moves a class's cursor, up to limit, over the entries that were
// recorded by the cutoff.
func (s *storage) markDue(ctx context.Context, c class, cutoff time.Time, limit int64) error {
	key := backend.Key{Partition: prunePartition, Name: cursorRows + string(c)}
	for {
		at, row, err := readRow(ctx, s, key, parseCursor)
		if err != nil {
			return err
		}
		from := int64(at)
		segment := segmentOf(from)
		due, next, err := s.findDue(ctx, c, cutoff, from, min(limit, (segment+1)*segmentSize))
		if err != nil || next == from {
			return err
		}
		change, err := s.dueChange(ctx, segment, func(set *bitset) {
			for _, index := range due {
				set.add(index % segmentSize)
			}
		})
		if err != nil {
			return err
		}
		moved, err := s.encodeRow(key, cursor(next))
		if err != nil {
			return err
		}
		err = s.table.Swap(ctx, prunePartition, change, backend.Change{Name: key.Name, Old: row, New: moved})
		if err != nil && !errors.Is(err, backend.ErrConflict) {
			return err
		}
	}
}

// findDue lists the entries of a class in [from, to), and stops at the first
// entry of any class that is later than the cutoff.
func (s *storage) findDue(ctx context.Context, c class, cutoff time.Time, from, to int64) (due []int64, next int64, err error) {
	next = from
	for b, err := range s.blocks(ctx, from, to) {
		if err != nil {
			return nil, 0, err
		}
		for ; next < min(b.end(), to); next++ {
			if b.record(next).pruned() {
				continue
			}
			f, err := parseLeaf(b.record(next).leaf)
			if err != nil || f.Time.After(cutoff) {
				return due, next, err
			}
			if f.Action.class() == c {
				due = append(due, next)
			}
		}
	}
	return due, next, nil
}

// eachDue calls visit with the due entries of each segment that has any.
func (s *storage) eachDue(ctx context.Context, visit func(indexes []int64) error) error {
	span := backend.Span{Partition: prunePartition, From: dueRows, To: prefixEnd(dueRows), Limit: dueRowsPerScan}
	for row, err := range s.scan(ctx, span) {
		if err != nil {
			return err
		}
		due, err := decodeRow(s, row, parseDue)
		if err != nil {
			return err
		}
		segment, _ := parseSize(strings.TrimPrefix(row.Name, dueRows)) // the MAC covers the name
		var indexes []int64
		for offset := range due.all() {
			indexes = append(indexes, segment*segmentSize+offset)
		}
		if err := visit(indexes); err != nil {
			return err
		}
	}
	return nil
}

// clearDue takes entries of one segment out of its due set.
func (s *storage) clearDue(ctx context.Context, indexes []int64) error {
	for len(indexes) > 0 {
		change, err := s.dueChange(ctx, segmentOf(indexes[0]), func(set *bitset) {
			for _, index := range indexes {
				set.remove(index % segmentSize)
			}
		})
		if err != nil {
			return err
		}
		if err := s.table.Swap(ctx, prunePartition, change); !errors.Is(err, backend.ErrConflict) {
			return err
		}
	}
	return nil
}
