package audit

import (
	"context"
	"fmt"
	"strconv"

	"github.com/lethe/lethe/backend"
)

// page is what has been read of the page that the replay is in.
type page struct {
	number int64
	lines  []line // from the start of the page, without gaps
	seen   map[backend.ObjectVersion]bool
}

func (p page) start() int64 { return p.number * pageSize }

func (p page) end() int64 { return p.start() + int64(len(p.lines)) }

// advance replays entries up to a size, and says whether there were enough.
func (v *bucketReplay) advance(ctx context.Context, size int64) (bool, error) {
	for v.tree.size < size {
		if v.tree.size == v.page.end() {
			// Entries are published before their checkpoint, so listing them
			// after it was seen misses none that it needs.
			if err := v.loadPage(ctx); err != nil || v.tree.size == v.page.end() {
				return false, err
			}
		}
		l := v.page.lines[v.tree.size-v.page.start()]
		if err := v.absorb(v.notePruning(l)); err != nil {
			return false, err
		}
		if err := v.push(l); err != nil {
			return false, err
		}
	}
	return true, nil
}

func (v *bucketReplay) loadPage(ctx context.Context) error {
	if number := v.tree.size / pageSize; number != v.page.number || v.page.seen == nil {
		v.page = page{number: number, lines: v.page.lines[:0], seen: map[backend.ObjectVersion]bool{}}
	}
	for version, err := range v.bucket.Versions(ctx, v.folder.page(v.page.number)) {
		if err == nil && !v.page.seen[version] {
			err = v.absorb(v.loadBundle(ctx, version))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (v *bucketReplay) loadBundle(ctx context.Context, version backend.ObjectVersion) error {
	from, to, ok := v.folder.parseBundleName(version.Name)
	if ok && from > v.page.end() {
		return nil // beyond a gap, which a publisher may still fill
	}
	v.page.seen[version] = true
	if !ok {
		return forged("%s is not the name of a bundle", quoteName(version))
	}
	data, err := v.read(ctx, version)
	if err != nil {
		return err
	}
	lines, ok := parseBundle(data)
	if ok && int64(len(lines)) < to-from {
		return &damageError{Missing, fmt.Sprintf("%s has only %d entries", quoteName(version), len(lines))}
	}
	if !ok || int64(len(lines)) > to-from {
		return tampered("%s is malformed", quoteName(version))
	}
	for i, l := range lines {
		index := from + int64(i)
		if index == v.page.end() {
			v.page.lines = append(v.page.lines, l)
		} else if v.page.lines[index-v.page.start()].hash != l.hash {
			return &damageError{Shadowed, fmt.Sprintf("%s has a second version of entry %d", quoteName(version), index)}
		}
	}
	return nil
}

// quoteName keeps a name that anyone could have chosen from driving a terminal.
func quoteName(version backend.ObjectVersion) string { return strconv.Quote(version.Name) }
