package storage

import (
	"container/list"
	"errors"
	"io"
	"sync"
	"unsafe"
)

// indexCache holds the indexes and aborts of the sealed segments that were read last, up to a number of bytes.
type indexCache struct {
	limit int

	mu      sync.Mutex
	used    int
	order   list.List // of cachedIndex, the one read last in front
	entries map[cacheKey]*list.Element
}

type cacheKey struct {
	segment *segment
	kind    suffix
}

// cachedIndex has an index or aborts, as its kind says.
type cachedIndex struct {
	cacheKey
	index  index
	aborts aborts
}

// cachedIndexOverhead is about what the list and the map spend on one index.
const cachedIndexOverhead = 256

func (c cachedIndex) size() int {
	return cachedIndexOverhead + cap(c.index)*int(unsafe.Sizeof(indexEntry{})) + cap(c.aborts)*int(unsafe.Sizeof(abort{}))
}

func (c *indexCache) get(key cacheKey) (cachedIndex, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	element := c.entries[key]
	if element == nil {
		return cachedIndex{}, false
	}
	c.order.MoveToFront(element)
	return element.Value.(cachedIndex), true
}

// put keeps the newest entry even if it alone is above the limit, or each read would load it again.
func (c *indexCache) put(entry cachedIndex) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remove(entry.cacheKey)
	c.entries[entry.cacheKey] = c.order.PushFront(entry)
	c.used += entry.size()
	for c.used > c.limit && c.order.Len() > 1 {
		c.remove(c.order.Back().Value.(cachedIndex).cacheKey)
	}
}

func (c *indexCache) drop(s *segment) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remove(cacheKey{s, indexSuffix})
	c.remove(cacheKey{s, abortsSuffix})
}

func (c *indexCache) remove(key cacheKey) {
	if element := c.entries[key]; element != nil {
		c.used -= c.order.Remove(element).(cachedIndex).size()
		delete(c.entries, key)
	}
}

// indexOf returns a segment's index from memory, from its file, or from the segment itself.
func (r *reading) indexOf(v view) (index, error) {
	if v.index != nil || v.size == 0 {
		return v.index, nil
	}
	key := cacheKey{v.segment, indexSuffix}
	if cached, ok := r.log.store.indexes.get(key); ok {
		return cached.index, nil
	}
	x, found, err := r.loadIndex(v)
	if err == nil && !found {
		x, err = r.rebuildIndex(v)
	}
	if err != nil {
		return nil, err
	}
	r.log.store.indexes.put(cachedIndex{cacheKey: key, index: x})
	return x, nil
}

func (r *reading) loadIndex(v view) (x index, found bool, err error) {
	found, err = r.log.load(indexSuffix.name(v.base), func(data []byte) (err error) {
		x, err = decodeIndexFile(data, v.extent)
		return err
	})
	return x, found, err
}

// rebuildIndex reads a whole segment. If that is damaged, the index covers the good part and is not saved.
func (r *reading) rebuildIndex(v view) (index, error) {
	c, err := r.openCursor(v, scanBytes)
	if err != nil {
		return nil, err
	}
	defer c.close()
	c.unindexed = v.skips
	rebuilt := segment{extent: emptyExtent(v.base)}
	for {
		b, err := c.next()
		if f, ok := asFlaw(err); ok {
			r.report(f)
			return rebuilt.index, nil
		}
		switch {
		case errors.Is(err, io.EOF):
			r.restore(indexSuffix.name(v.base), encodeIndexFile(v.extent, rebuilt.index))
			return rebuilt.index, nil
		case err != nil:
			return nil, err
		}
		rebuilt.add(b, r.indexInterval)
	}
}
