package audit

import "iter"

// bitset is a set of small non-negative numbers.
type bitset []byte

func (s bitset) has(n int64) bool { return n/8 < int64(len(s)) && s[n/8]&(1<<(n%8)) != 0 }

func (s *bitset) grow(length int) { *s = append(*s, make([]byte, max(length-len(*s), 0))...) }

func (s *bitset) add(n int64) {
	s.grow(int(n/8) + 1)
	(*s)[n/8] |= 1 << (n % 8)
}

func (s *bitset) addAll(other bitset) {
	s.grow(len(other))
	for i, bits := range other {
		(*s)[i] |= bits
	}
}

// remove leaves no trailing zero byte, so an empty set has length 0.
func (s *bitset) remove(n int64) {
	if s.has(n) {
		(*s)[n/8] &^= 1 << (n % 8)
	}
	for len(*s) > 0 && (*s)[len(*s)-1] == 0 {
		*s = (*s)[:len(*s)-1]
	}
}

func (s bitset) all() iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for n := range int64(len(s)) * 8 {
			if s.has(n) && !yield(n) {
				return
			}
		}
	}
}
