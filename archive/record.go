package archive

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/wire"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/retention"
)

// Both tiers store the same bytes at a seq; docs/format.md has test vectors.
//
//	entry  = format | crc32c | type | stamp | record or gap
//	record = length | header | ciphertext
//	gap    = last seq | status
//
// The type and the stamp are storage's own business and change without the key.
// The checksum guards the paths that act on a header without decrypting, where a
// flipped bit could otherwise pass for an expiry.
const (
	typeRecord byte = 1
	typeKept   byte = 2 // a record that a hold keeps without a TTL
	typeGap    byte = 3

	checksumEnd = 1 + crc32.Size

	recordPurpose = "message"
	maxHeaderSize = 16 + 16 + 3 + 8*binary.MaxVarintLen64
	maxFraming    = checksumEnd + 1 + 2*binary.MaxVarintLen32 + maxHeaderSize + keyring.MaxOverhead
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

type recordKind byte

// Kinds 2 and 3 are set aside for edits and recalls, which name a target seq.
const kindMessage recordKind = 1

const (
	flagEndToEnd byte = 1 << iota
	flagSentAt
	knownFlags = flagEndToEnd | flagSentAt
)

// header is the part of a record that is in the clear. The AAD covers all of it.
type header struct {
	id         MessageID
	sender     keyring.Handle
	kind       recordKind
	class      retention.Class
	flags      byte
	generation uint64
	revision   uint64
	target     uint64
	policy     retention.PolicyID
	committed  backend.Time
	expiry     backend.Time // 0 for none
	sent       backend.Time // stored only with flagSentAt
	extensions []byte
}

func (h *header) appendTo(dst []byte) []byte {
	dst = append(append(append(dst, h.id[:]...), h.sender[:]...), byte(h.kind), byte(h.class), h.flags)
	dst = wire.AppendUints(dst, h.generation, h.revision, h.target, uint64(h.policy))
	dst = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, uint64(h.committed)), uint64(h.expiry))
	if h.flags&flagSentAt != 0 {
		dst = binary.BigEndian.AppendUint64(dst, uint64(h.sent))
	}
	return append(dst, h.extensions...)
}

func (h *header) parse(data []byte) error {
	r := wire.NewReader(data)
	fixed := r.Take(35)
	h.generation, h.revision, h.target, h.policy = r.Uint(), r.Uint(), r.Uint(), retention.PolicyID(r.Uint())
	times := r.Take(16)
	if r.Err() != nil {
		return r.Err()
	}
	h.id, h.sender = MessageID(fixed), keyring.Handle(fixed[16:])
	h.kind, h.class, h.flags = recordKind(fixed[32]), retention.Class(fixed[33]), fixed[34]
	h.committed, h.expiry = backend.Time(binary.BigEndian.Uint64(times)), backend.Time(binary.BigEndian.Uint64(times[8:]))
	if h.kind != kindMessage || h.class > retention.TenantCustom || h.flags&^knownFlags != 0 {
		return backend.ErrNewerFormat
	}
	if uint64(h.committed|h.expiry) > backend.MaxSeq {
		return backend.ErrCorrupt
	}
	h.sent = h.committed
	if h.flags&flagSentAt != 0 {
		if sent := r.Take(8); sent != nil {
			h.sent = backend.Time(binary.BigEndian.Uint64(sent))
		}
	}
	h.extensions = r.Rest()
	return r.Err()
}

func (h *header) expired(now backend.Time) bool { return h.expiry != 0 && h.expiry <= now }

// content is what a record encrypts.
type content struct {
	contentType, clientID, policy, body []byte
}

func appendContent(dst []byte, d *Draft) []byte {
	return append(wire.AppendBytes(wire.AppendBytes(wire.AppendBytes(dst, d.ContentType), d.ClientID), d.Policy), d.Body...)
}

func parseContent(plaintext []byte) (content, error) {
	r := wire.NewReader(plaintext)
	c := content{contentType: r.Bytes(), clientID: r.Bytes(), policy: r.Bytes()}
	c.body = r.Take(uint64(len(r.Rest())))
	return c, r.Err()
}

// entry is what stands at one seq, or a gap over several.
type entry struct {
	backend.SeqRange
	// gap is Unused for a record.
	gap Status
	// damage is set for seqs that should have a record and have no usable one.
	damage error

	header
	kept bool
	// stamp rises with each rewrite, and orders the writes to the cold tier.
	stamp       uint32
	data        []byte // all of the entry
	record      []byte
	clearHeader []byte
	ciphertext  []byte
}

func (e *entry) isRecord() bool { return e.gap == Unused && e.damage == nil }

func gapEntry(seqs backend.SeqRange, status Status) *entry {
	return &entry{SeqRange: seqs, gap: status}
}

func damagedEntry(seqs backend.SeqRange, cause error) *entry {
	return &entry{SeqRange: seqs, damage: &RecordError{Seq: seqs.First, Err: cause}}
}

func only(seq uint64) backend.SeqRange { return backend.SeqRange{First: seq, Last: seq} }

func checksum(seq uint64, data []byte) uint32 {
	sum := crc32.Update(uint32(seq)^uint32(seq>>32), castagnoli, data[:1])
	return crc32.Update(sum, castagnoli, data[checksumEnd:])
}

func beginEntry(dst []byte, kind byte, stamp uint32) []byte {
	return binary.AppendUvarint(append(dst, wire.Format, 0, 0, 0, 0, kind), uint64(stamp))
}

func finishEntry(seq uint64, data []byte) backend.Entry {
	binary.BigEndian.PutUint32(data[1:], checksum(seq, data))
	return backend.Entry{Seq: seq, Data: data}
}

// openChecked reads what follows the format byte and the checksum. Every format
// keeps those two, so that damage, which may be declared lost, does not pass for
// a newer format, which may not.
func openChecked(seq uint64, data []byte) (r wire.Reader) {
	if len(data) < checksumEnd || binary.BigEndian.Uint32(data[1:]) != checksum(seq, data) {
		r.Fail()
		return r
	}
	r = wire.Open(data)
	r.Take(crc32.Size)
	return r
}

func encodeGap(seqs backend.SeqRange, status Status) backend.Entry {
	return finishEntry(seqs.First, append(wire.AppendUints(beginEntry(nil, typeGap, 0), seqs.Last), byte(status)))
}

func recordType(kept bool) byte {
	if kept {
		return typeKept
	}
	return typeRecord
}

// restamp returns the same record as a later write.
func (e *entry) restamp(kept bool) backend.Entry {
	return finishEntry(e.First, append(beginEntry(nil, recordType(kept), e.stamp+1), e.record...))
}

// parse fills e from stored bytes. Anything wrong with them goes into e.damage.
func (e *entry) parse(stored backend.Entry) {
	e.SeqRange, e.gap, e.damage, e.data = only(stored.Seq), Unused, nil, stored.Data
	r := openChecked(stored.Seq, stored.Data)
	kind := r.Byte()
	e.kept, e.stamp, e.record = kind == typeKept, uint32(r.Uint()), r.Rest()
	err := r.Err()
	switch {
	case err != nil:
	case kind == typeGap:
		e.Last, e.gap = r.Uint(), Status(r.Byte())
		if e.Last < e.First || e.Last > backend.MaxSeq || e.gap != Expired && e.gap != DeclaredLost {
			err = backend.ErrCorrupt
		}
	case kind == typeRecord || kind == typeKept:
		e.clearHeader = r.Bytes()
		e.ciphertext, err = r.Rest(), e.header.parse(e.clearHeader)
	default:
		err = backend.ErrNewerFormat
	}
	if err != nil {
		*e = *damagedEntry(only(stored.Seq), err)
	}
}
