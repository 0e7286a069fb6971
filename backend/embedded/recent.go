package embedded

// recent remembers what was put lately, in bounded memory. When the young half
// is full it becomes the old half, and the old half is forgotten.
type recent[K comparable, V any] struct {
	young, old map[K]V
	used, half int
}

// get returns the value put last for a key, if it is still known.
func (r *recent[K, V]) get(key K) (V, bool) {
	value, ok := r.young[key]
	if !ok {
		value, ok = r.old[key]
	}
	return value, ok
}

// put charges size for a new key, and growth for one that is there.
func (r *recent[K, V]) put(key K, value V, size, growth int) {
	if r.young == nil || r.used >= r.half {
		r.young, r.old, r.used = map[K]V{}, r.young, 0
	}
	before := len(r.young)
	r.young[key] = value
	if len(r.young) > before {
		r.used += size
	} else {
		r.used += max(growth, 0)
	}
}

func (r *recent[K, V]) forget(key K) {
	delete(r.young, key)
	delete(r.old, key)
}
