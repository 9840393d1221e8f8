package storage

import (
	"container/list"
	"log/slog"
	"sync"

	"github.com/sluicemq/sluice/internal/vfs"
)

// fileCache bounds the segment files that a store has open. It goes above its limit only by files that calls
// are using at that moment. Using a file that is already open takes no lock but that file's own.
type fileCache struct {
	fs     vfs.FS
	logger *slog.Logger
	limit  int

	mu   sync.Mutex // taken before a file's
	open list.List  // of *cachedFile, the next to be closed in front
}

// cachedFile is a file that is opened when it is needed, and may be closed whenever it is not in use.
type cachedFile struct {
	cache *fileCache
	path  string

	mu      sync.Mutex
	handle  vfs.File
	slot    *list.Element
	users   int
	recent  bool // used since the cache last considered closing it
	retired bool // not to be kept open again
}

func (c *fileCache) file(path string) *cachedFile { return &cachedFile{cache: c, path: path} }

// acquire returns the open file, which stays open until release.
func (f *cachedFile) acquire(mode vfs.Mode) (vfs.File, error) {
	f.mu.Lock()
	if handle := f.handle; handle != nil {
		f.users++
		f.recent = true
		f.mu.Unlock()
		return handle, nil
	}
	f.mu.Unlock()

	opened, err := f.cache.fs.Open(f.path, mode)
	if err != nil {
		return nil, err
	}
	handle, surplus := f.cache.admit(f, opened)
	for _, old := range surplus {
		f.cache.close(old)
	}
	return handle, nil
}

func (f *cachedFile) release() {
	f.mu.Lock()
	f.users--
	retired := f.retired
	f.mu.Unlock()
	if retired {
		f.closeIfIdle()
	}
}

// retire closes the file for good, now or when its last user is done.
func (f *cachedFile) retire() {
	f.mu.Lock()
	f.retired = true
	f.mu.Unlock()
	f.closeIfIdle()
}

func (f *cachedFile) isOpen() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.handle != nil
}

func (f *cachedFile) closeIfIdle() {
	f.cache.mu.Lock()
	f.mu.Lock()
	var handle vfs.File
	if f.handle != nil && f.users == 0 {
		handle = f.cache.evict(f)
	}
	f.mu.Unlock()
	f.cache.mu.Unlock()
	if handle != nil {
		f.cache.close(handle)
	}
}

// admit gives f a user and a handle, and returns the handles that the caller must close.
func (c *fileCache) admit(f *cachedFile, opened vfs.File) (handle vfs.File, surplus []vfs.File) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f.mu.Lock()
	if f.handle == nil {
		f.handle, f.slot = opened, c.open.PushBack(f)
	} else {
		surplus = append(surplus, opened)
	}
	f.users++
	handle = f.handle
	f.mu.Unlock()

	// A file that was used lately is passed over once, so two rounds reach every idle one.
	for steps := 2 * c.open.Len(); steps > 0 && c.open.Len() > c.limit; steps-- {
		old := c.open.Front().Value.(*cachedFile)
		old.mu.Lock()
		if old.users == 0 && !old.recent {
			surplus = append(surplus, c.evict(old))
		} else {
			old.recent = false
			c.open.MoveToBack(old.slot)
		}
		old.mu.Unlock()
	}
	return handle, surplus
}

// evict takes f's handle away. The caller holds both mutexes.
func (c *fileCache) evict(f *cachedFile) vfs.File {
	handle := f.handle
	c.open.Remove(f.slot)
	f.handle, f.slot = nil, nil
	return handle
}

func (c *fileCache) close(handle vfs.File) {
	if err := handle.Close(); err != nil {
		c.logger.Warn("Closing a segment failed", "error", err)
	}
}
