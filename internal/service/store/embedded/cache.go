package embedded

// cache keeps the last size to 2×size entries that were put or read. Two maps
// that take turns need no list and no allocation per entry.
type cache[K comparable, V any] struct {
	size       int
	young, old map[K]V
}

func newCache[K comparable, V any](size int) *cache[K, V] {
	return &cache[K, V]{size: size, young: map[K]V{}, old: map[K]V{}}
}

func (c *cache[K, V]) get(key K) (V, bool) {
	value, ok := c.young[key]
	if !ok {
		if value, ok = c.old[key]; ok {
			c.put(key, value)
		}
	}
	return value, ok
}

func (c *cache[K, V]) put(key K, value V) {
	if len(c.young) >= c.size {
		clear(c.old)
		c.young, c.old = c.old, c.young
	}
	c.young[key] = value
}

func (c *cache[K, V]) forget(key K) {
	delete(c.young, key)
	delete(c.old, key)
}
