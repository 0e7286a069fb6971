package audit

import (
	"math/bits"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/mod/sumdb/tlog"
)

const (
	// A block, its head and two index rows for each record fit in one Swap.
	maxBlockRecords = 250
	maxBlockBytes   = 256 << 10
	// maxTreeSize keeps tlog's index arithmetic from overflowing.
	maxTreeSize = 1 << 60
)

// record is a stored entry. Both fields are empty once it is pruned.
type record struct {
	leaf   []byte
	sealed []byte // the actor and reason
}

func (r record) pruned() bool { return len(r.leaf) == 0 }

// block is the records of one commit, with the tree hashes that they complete.
// Pruning empties records and never removes a block, so a gap is always damage.
type block struct {
	start   int64
	records []record
	hashes  []tlog.Hash
}

// newBlock extends the tree with records.
func newBlock(tree *frontier, records []record) block {
	b := block{start: tree.size, records: records}
	for _, r := range records {
		b.hashes = tree.push(tlog.RecordHash(r.leaf), b.hashes)
	}
	return b
}

func (b block) end() int64 { return b.start + int64(len(b.records)) }

func (b block) holds(index int64) bool { return b.start <= index && index < b.end() }

func (b block) record(index int64) record { return b.records[index-b.start] }

func (b block) storedHash(position int64) tlog.Hash {
	return b.hashes[position-tlog.StoredHashCount(b.start)]
}

func (b block) leafHash(index int64) tlog.Hash { return b.storedHash(tlog.StoredHashIndex(0, index)) }

// encode lays out: start (8 bytes), number of records (2), each leaf and sealed
// text after its length (3), and the hashes.
func (b block) encode() ([]byte, error) {
	size := 10 + len(b.hashes)*tlog.HashSize + recordBytes(b.records)
	out := cryptobyte.NewBuilder(make([]byte, 0, size))
	out.AddUint64(uint64(b.start))
	out.AddUint16(uint16(len(b.records)))
	for _, r := range b.records {
		out.AddUint24(uint32(len(r.leaf)))
		out.AddBytes(r.leaf)
		out.AddUint24(uint32(len(r.sealed)))
		out.AddBytes(r.sealed)
	}
	out.AddBytes(appendHashes(nil, b.hashes))
	return out.Bytes()
}

func recordBytes(records []record) int {
	size := 0
	for _, r := range records {
		size += 6 + len(r.leaf) + len(r.sealed)
	}
	return size
}

func parseBlock(encoded []byte) (b block, ok bool) {
	data := cryptobyte.String(encoded)
	var count uint16
	if !readSize(&data, &b.start) || !data.ReadUint16(&count) || count == 0 || count > maxBlockRecords {
		return block{}, false
	}
	b.records = make([]record, count)
	for i := range b.records {
		var leaf, sealed cryptobyte.String
		if !data.ReadUint24LengthPrefixed(&leaf) || !data.ReadUint24LengthPrefixed(&sealed) {
			return block{}, false
		}
		b.records[i] = record{leaf: leaf, sealed: sealed}
	}
	b.hashes, ok = parseHashes(data, int(tlog.StoredHashCount(b.end())-tlog.StoredHashCount(b.start)))
	return b, ok
}

// encode lays out: size (8 bytes) and the peaks.
func (f frontier) encode() ([]byte, error) {
	var out cryptobyte.Builder
	out.AddUint64(uint64(f.size))
	out.AddBytes(appendHashes(nil, f.peaks))
	return out.Bytes()
}

func parseFrontier(encoded []byte) (f frontier, ok bool) {
	data := cryptobyte.String(encoded)
	if !readSize(&data, &f.size) {
		return frontier{}, false
	}
	f.peaks, ok = parseHashes(data, bits.OnesCount64(uint64(f.size)))
	return f, ok
}

func readSize(data *cryptobyte.String, size *int64) bool {
	var n uint64
	ok := data.ReadUint64(&n) && n <= maxTreeSize
	*size = int64(n)
	return ok
}

func appendHashes(out []byte, hashes []tlog.Hash) []byte {
	for _, hash := range hashes {
		out = append(out, hash[:]...)
	}
	return out
}

func parseHashes(data []byte, count int) ([]tlog.Hash, bool) {
	if len(data) != count*tlog.HashSize {
		return nil, false
	}
	hashes := make([]tlog.Hash, count)
	for i := range hashes {
		hashes[i] = tlog.Hash(data[i*tlog.HashSize:])
	}
	return hashes, true
}
