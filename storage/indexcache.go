package storage

import (
	"container/list"
	"errors"
	"io"
	"sync"
	"unsafe"
)

// indexCache holds the indexes of the sealed segments that were read last, up to a number of bytes.
type indexCache struct {
	limit int

	mu       sync.Mutex
	used     int
	order    list.List // of cachedIndex, the one read last in front
	segments map[*segment]*list.Element
}

type cachedIndex struct {
	segment *segment
	index   index
}

// cachedIndexOverhead is about what the list and the map spend on one index.
const cachedIndexOverhead = 256

func (c cachedIndex) size() int {
	return cachedIndexOverhead + cap(c.index)*int(unsafe.Sizeof(indexEntry{}))
}

func (c *indexCache) get(s *segment) (index, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	element := c.segments[s]
	if element == nil {
		return nil, false
	}
	c.order.MoveToFront(element)
	return element.Value.(cachedIndex).index, true
}

// put keeps the newest index even if it alone is above the limit, or each read would load it again.
func (c *indexCache) put(s *segment, x index) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remove(s)
	entry := cachedIndex{s, x}
	c.segments[s] = c.order.PushFront(entry)
	c.used += entry.size()
	for c.used > c.limit && c.order.Len() > 1 {
		c.remove(c.order.Back().Value.(cachedIndex).segment)
	}
}

func (c *indexCache) drop(s *segment) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remove(s)
}

func (c *indexCache) remove(s *segment) {
	if element := c.segments[s]; element != nil {
		c.used -= c.order.Remove(element).(cachedIndex).size()
		delete(c.segments, s)
	}
}

// indexOf returns a segment's index from memory, from its file, or from the segment itself.
func (r *reading) indexOf(v view) (index, error) {
	if v.index != nil || v.size == 0 {
		return v.index, nil
	}
	if x, ok := r.log.store.indexes.get(v.segment); ok {
		return x, nil
	}
	x, found, err := r.loadIndex(v)
	if err == nil && !found {
		x, err = r.rebuildIndex(v)
	}
	if err != nil {
		return nil, err
	}
	r.log.store.indexes.put(v.segment, x)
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
