package embedded

import (
	"hash/maphash"

	"github.com/lethe/lethe/backend"
)

// filterLayerWords is the size of each layer of a filter: 32 KiB to 8 MiB.
var filterLayerWords = [...]int{1 << 12, 1 << 15, 1 << 18, 1 << 20}

// keysPerWord gives each layer about one false positive in 200.
const keysPerWord = 4

// filter is a Bloom filter that keeps all of a key's bits in one word. It grows
// by layers, and once it may not, its false positives grow instead.
type filter struct {
	layers [][]uint64
	room   int // keys that the last layer still takes
}

// probe is where a key lies in every filter.
type probe struct{ word, bits uint64 }

func probeOf(key backend.DedupKey) probe {
	hash := maphash.Bytes(hashSeed, key[:])
	var bits uint64
	for shift := 0; shift < 36; shift += 6 {
		bits |= 1 << (hash >> shift & 63)
	}
	return probe{word: hash >> 36, bits: bits}
}

func (f *filter) mayHold(p probe) bool {
	for _, layer := range f.layers {
		if layer[p.word&uint64(len(layer)-1)]&p.bits == p.bits {
			return true
		}
	}
	return false
}

// add grows the filter by at most spare bytes, and returns by how many. The
// first layer is made in any case.
func (f *filter) add(p probe, spare int) (grown int) {
	if n := len(f.layers); f.room <= 0 && n < len(filterLayerWords) {
		if words := filterLayerWords[n]; n == 0 || 8*words <= spare {
			f.layers, f.room, grown = append(f.layers, make([]uint64, words)), words*keysPerWord, 8*words
		}
	}
	layer := f.layers[len(f.layers)-1]
	layer[p.word&uint64(len(layer)-1)] |= p.bits
	f.room = max(f.room-1, 0)
	return grown
}

func (f *filter) size() (bytes int) {
	for _, layer := range f.layers {
		bytes += 8 * len(layer)
	}
	return bytes
}
