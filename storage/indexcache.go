package storage

import (
	"container/list"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"unsafe"
)

// indexCache holds the indexes and aborts of the sealed segments that were read lately, up to a number of bytes.
// Finding one takes no lock.
type indexCache struct {
	limit   int
	entries sync.Map // of cacheKey to *cacheEntry; changed under mu

	mu    sync.Mutex
	used  int
	order list.List // of *cacheEntry, the next to be dropped in front
}

type cacheEntry struct {
	cachedIndex
	slot   *list.Element
	recent atomic.Bool // read since the cache last considered dropping it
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
	found, ok := c.entries.Load(key)
	if !ok {
		return cachedIndex{}, false
	}
	entry := found.(*cacheEntry)
	entry.recent.Store(true)
	return entry.cachedIndex, true
}

// put keeps the newest entry even if it alone is above the limit, or each read would load it again.
func (c *indexCache) put(x cachedIndex) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remove(x.cacheKey)
	c.used += x.size()
	// An entry that was read lately is passed over, but only in the first round.
	for chances := c.order.Len(); c.used > c.limit && c.order.Len() > 0; chances-- {
		if old := c.order.Front().Value.(*cacheEntry); old.recent.Swap(false) && chances > 0 {
			c.order.MoveToBack(old.slot)
		} else {
			c.remove(old.cacheKey)
		}
	}
	entry := &cacheEntry{cachedIndex: x}
	entry.slot = c.order.PushBack(entry)
	c.entries.Store(x.cacheKey, entry)
}

func (c *indexCache) drop(s *segment) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remove(cacheKey{s, indexSuffix})
	c.remove(cacheKey{s, abortsSuffix})
}

func (c *indexCache) remove(key cacheKey) {
	if found, ok := c.entries.LoadAndDelete(key); ok {
		entry := found.(*cacheEntry)
		c.order.Remove(entry.slot)
		c.used -= entry.size()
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
