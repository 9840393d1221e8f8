package storage

import "testing"

func TestTheIndexCacheKeepsWhatIsReadAndStaysWithinItsLimit(t *testing.T) {
	const room = 4
	c := indexCache{limit: room * cachedIndexOverhead}
	put := func() cacheKey {
		key := cacheKey{new(segment), indexSuffix}
		c.put(cachedIndex{cacheKey: key})
		return key
	}
	read, unread := put(), put()
	for i := range 5 * room {
		if _, ok := c.get(read); !ok {
			t.Fatalf("an index that is being read was dropped after %d others", i)
		}
		if put(); c.used > c.limit {
			t.Fatalf("the cache holds %d bytes, over its %d", c.used, c.limit)
		}
	}
	if _, ok := c.get(unread); ok {
		t.Error("an index that nobody read is still there")
	}
	c.drop(read.segment)
	if _, ok := c.get(read); ok || c.used != (room-1)*cachedIndexOverhead {
		t.Errorf("after a drop, found is %t and the cache holds %d bytes", ok, c.used)
	}
}
