package audit

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"path"
	"strings"

	"golang.org/x/mod/sumdb/tlog"
)

// A published log is a folder of objects, grouped in pages:
//
//	checkpoints/<page>/<size>       a signed note
//	checkpoints/<page>/<size>.tsr   its RFC 3161 timestamp
//	entries/<page>/<from>-<to>      a bundle: one line for each leaf
//
// A bundle stays within its page. Nodes that publish at once may write bundles
// that overlap, which is harmless as long as they agree.
const (
	pageSize        = 2048
	timestampSuffix = ".tsr"
	// prunedMark starts the line of a leaf that was pruned before it was
	// published. The leaf's hash follows.
	prunedMark = "#"
)

// folder is the common prefix of a log's objects.
type folder string

func folderOf(first PublicKey) folder {
	digest := sha256.Sum256([]byte(first))
	return folder(fmt.Sprintf("audit-%x/", digest[:8]))
}

func (f folder) checkpoints() string { return string(f) + "checkpoints/" }

func (f folder) checkpoint(size int64) string {
	return f.checkpoints() + number(size/pageSize) + "/" + number(size)
}

func (f folder) entries() string { return string(f) + "entries/" }

func (f folder) page(page int64) string { return f.entries() + number(page) + "/" }

func (f folder) bundle(from, to int64) string {
	return f.page(from/pageSize) + number(from) + "-" + number(to)
}

func (f folder) parseCheckpointName(name string) (size int64, ok bool) {
	size, ok = parseSize(path.Base(name))
	return size, ok && name == f.checkpoint(size)
}

func (f folder) parseBundleName(name string) (from, to int64, ok bool) {
	fromText, toText, _ := strings.Cut(path.Base(name), "-")
	from, fromOK := parseSize(fromText)
	to, toOK := parseSize(toText)
	return from, to, fromOK && toOK && from < to && to <= pageEnd(from) && name == f.bundle(from, to)
}

func pageEnd(index int64) int64 { return (index/pageSize + 1) * pageSize }

// line is a leaf with its hash, or only the hash if the leaf was pruned.
type line struct {
	leaf []byte
	hash tlog.Hash
}

func (b block) line(index int64) line {
	if r := b.record(index); !r.pruned() {
		return line{leaf: r.leaf, hash: tlog.RecordHash(r.leaf)}
	}
	return line{hash: b.leafHash(index)}
}

func (l line) appendTo(bundle []byte) []byte {
	if l.leaf == nil {
		return append(bundle, prunedMark+l.hash.String()+"\n"...)
	}
	return append(append(bundle, l.leaf...), '\n')
}

// parseBundle refuses more than a page of lines.
func parseBundle(bundle []byte) ([]line, bool) {
	var lines []line
	for text := range bytes.Lines(bundle) {
		text, whole := bytes.CutSuffix(text, []byte("\n"))
		if !whole || len(text) == 0 || len(lines) == pageSize {
			return nil, false
		}
		encoded, pruned := bytes.CutPrefix(text, []byte(prunedMark))
		if !pruned {
			lines = append(lines, line{leaf: text, hash: tlog.RecordHash(text)})
			continue
		}
		hash, err := tlog.ParseHash(string(encoded))
		if err != nil || hash.String() != string(encoded) {
			return nil, false
		}
		lines = append(lines, line{hash: hash})
	}
	return lines, true
}
