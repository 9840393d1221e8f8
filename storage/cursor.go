package storage

import (
	"errors"
	"fmt"
	"io"

	"github.com/sluicemq/sluice/internal/buffer"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/record"
)

// scanBytes is how much is read at a time on a long walk.
const scanBytes = 1 << 20

// A batch that does not fit the end of a window is read again from its start. So one that is larger than this is read
// alone, with the next one's header.
const largeBatch = scanBytes / 8

// window holds the part of a file that was read last.
type window struct {
	file  io.ReaderAt
	limit int64 // nothing is read ahead past this
	ahead int   // the bytes to read at a time

	owner *buffer.Buffer
	data  []byte
	start int64
}

// at returns n bytes from position on, or fewer if the file ends. They are valid until the next call.
func (w *window) at(position int64, n int) ([]byte, error) {
	if position < w.start || position+int64(n) > w.start+int64(len(w.data)) {
		w.release()
		ahead := w.ahead
		if n > largeBatch {
			ahead = min(ahead, n+record.HeaderSize)
		}
		w.owner = buffer.Get(max(n, int(min(int64(ahead), w.limit-position))))
		read, err := w.file.ReadAt(w.owner.Bytes(), position)
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		w.data, w.start = w.owner.Bytes()[:read], position
	}
	data := w.data[position-w.start:]
	return data[:min(n, len(data))], nil
}

func (w *window) release() {
	w.owner.Release()
	w.owner, w.data = nil, nil
}

// cursor walks the batches of one segment file and checks each of them.
//
// A batch's offset and epoch lie outside its checksum. Within the part of the file that the log already knows,
// they must be exactly what the index and the epoch history say. Beyond it they need only be in order.
type cursor struct {
	window
	path     string
	size     int64 // where the walk ends
	position int64
	offset   record.Offset      // where the batches before position end
	epoch    record.LeaderEpoch // of the last of them

	known     extent
	entries   index // those from position on
	epochs    epochs
	unindexed bool // offsets skip, and there is no index to say where

	// The file is one of these.
	held   *cachedFile
	opened vfs.File
}

// openFile returns a cursor that knows nothing of a file but the offset before which its batches cannot begin.
func openFile(fs vfs.FS, path string, size int64, base record.Offset) (cursor, error) {
	f, err := fs.Open(path, vfs.ReadOnly)
	return cursor{
		window: window{file: f, limit: size, ahead: scanBytes},
		path:   path, size: size, offset: base, epoch: record.NoLeaderEpoch, known: emptyExtent(base), opened: f,
	}, err
}

func (c *cursor) close() {
	c.release()
	if c.held != nil {
		c.held.release()
	} else {
		_ = c.opened.Close() // it was only read
	}
}

func (c *cursor) flaw(cause error) *flaw {
	return &flaw{path: c.path, position: c.position, from: c.offset, cause: cause}
}

// next returns the next batch, which is valid until the cursor moves again. It returns io.EOF at the end, and a
// *flaw, without moving, at a bad batch.
func (c *cursor) next() (record.Batch, error) {
	header, err := c.peek()
	if err != nil {
		return nil, err
	}
	size := header.Size()
	if c.jumps(header) {
		if err := c.checkJump(header); err != nil {
			return nil, err
		}
	}
	data, err := c.at(c.position, size)
	if err != nil {
		return nil, err
	}
	b := record.Batch(data)
	if err := b.Verify(); err != nil {
		return nil, c.flaw(err)
	}
	c.pass(b)
	return b, nil
}

// pass moves on over the batch that peek returned.
func (c *cursor) pass(header record.Batch) {
	c.position += int64(header.Size())
	c.offset, c.epoch = header.NextOffset(), header.LeaderEpoch()
	for len(c.entries) > 0 && c.entries[0].position < c.position {
		c.entries = c.entries[1:]
	}
}

// peek returns the next batch's header, checked in all but its checksum.
func (c *cursor) peek() (record.Batch, error) {
	if c.position == c.known.size && c.offset != c.known.end {
		return nil, c.flaw(fmt.Errorf("the batches end at offset %d, and should end at %d", c.offset, c.known.end))
	}
	if c.position >= c.size {
		return nil, io.EOF
	}
	header, err := c.headerAt(c.position)
	if err != nil {
		return nil, err
	}
	if err := c.checkPlace(header); err != nil {
		return nil, c.flaw(err)
	}
	return header, nil
}

// headerAt returns a header that is whole and gives a size that fits the file.
func (c *cursor) headerAt(position int64) (record.Batch, error) {
	data, err := c.at(position, int(min(record.HeaderSize, c.size-position)))
	if err != nil {
		return nil, err
	}
	if len(data) < record.HeaderSize {
		return nil, c.flaw(fmt.Errorf("the file ends %d bytes into a batch's header", len(data)))
	}
	header := record.Batch(data)
	if !framed(header) {
		return nil, c.flaw(errors.New("no batch begins here"))
	}
	if room := c.size - position; int64(header.Size()) > room {
		return nil, c.flaw(fmt.Errorf("a batch of %d bytes begins %d bytes before the end", header.Size(), room))
	}
	return header, nil
}

// framed is the check of [record.Next] for a header alone.
func framed(header record.Batch) bool {
	const versionAt, version = 16, 2
	return header[versionAt] == version && header.Size() >= record.HeaderSize && header.Size() <= record.MaxBatchSize
}

func follows(b record.Batch, offset record.Offset, epoch record.LeaderEpoch) bool {
	return b.BaseOffset() >= offset && b.NextOffset() > b.BaseOffset() && b.LeaderEpoch() >= epoch
}

func (c *cursor) checkPlace(b record.Batch) error {
	if !follows(b, c.offset, c.epoch) {
		return fmt.Errorf("a batch of offsets %d to %d in leader epoch %d cannot follow offset %d in epoch %d",
			b.BaseOffset(), b.LastOffset(), b.LeaderEpoch(), c.offset-1, c.epoch)
	}
	if c.position >= c.known.size {
		return nil
	}
	want := c.offset
	switch {
	case c.unindexed:
		want = b.BaseOffset()
	case len(c.entries) > 0 && c.entries[0].position == c.position && c.entries[0].after == c.offset:
		want = c.entries[0].base
	}
	if b.BaseOffset() != want {
		return fmt.Errorf("the batch gives its offset as %d, and should have %d", b.BaseOffset(), want)
	}
	if b.NextOffset() > c.known.end {
		return fmt.Errorf("the batch ends at offset %d, past the segment's end at %d", b.NextOffset(), c.known.end)
	}
	if want := c.epochs.at(want); b.LeaderEpoch() != want {
		return fmt.Errorf("the batch gives its leader epoch as %d, and should have %d", b.LeaderEpoch(), want)
	}
	return nil
}

// jumps reports whether a batch skips offsets or begins an epoch where nothing vouches for that.
func (c *cursor) jumps(b record.Batch) bool {
	if c.position < c.known.size {
		return c.unindexed && b.BaseOffset() != c.offset
	}
	return b.BaseOffset() != c.offset || b.LeaderEpoch() != c.epoch
}

// checkJump catches an offset or epoch that a flipped bit has raised: the batch after it then goes on from
// where the log was, and not from the jump.
func (c *cursor) checkJump(b record.Batch) error {
	end, epoch := b.NextOffset(), b.LeaderEpoch()
	after, ok, err := c.intactAt(c.position + int64(b.Size()))
	if ok && follows(after, c.offset+1, c.epoch) && !follows(after, end, epoch) {
		return c.flaw(fmt.Errorf("the batch ends at offset %d in leader epoch %d, but the next begins at %d in epoch %d",
			end, epoch, after.BaseOffset(), after.LeaderEpoch()))
	}
	return err
}

// intactAt returns the batch at a position, if there is one with a good checksum.
func (c *cursor) intactAt(position int64) (b record.Batch, ok bool, err error) {
	if position+record.HeaderSize > c.size {
		return nil, false, nil
	}
	if b, err = c.headerAt(position); err == nil {
		b, err = c.at(position, b.Size())
	}
	if _, bad := asFlaw(err); bad {
		return nil, false, nil
	}
	return b, err == nil && b.Verify() == nil, err
}

// Bytes that only look like a header cost a checksum each, so the search for an intact batch is bounded in how
// far ahead a batch's offset may be, and in how many false starts it takes.
const (
	maxResyncOffsets = 1 << 40
	maxResyncTries   = 256
)

// resync moves to the first batch with a good checksum at or after a position, and takes its word for its
// offset and epoch. It reports whether there is one.
func (c *cursor) resync(from int64) (bool, error) {
	for position, tries := from, 0; position+record.HeaderSize <= c.size && tries < maxResyncTries; position++ {
		data, err := c.at(position, record.HeaderSize)
		if len(data) < record.HeaderSize {
			return false, err
		}
		if header := record.Batch(data); !framed(header) || !follows(header, 0, record.NoLeaderEpoch) ||
			header.BaseOffset()-c.offset > maxResyncOffsets {
			continue
		}
		b, ok, err := c.intactAt(position)
		if err != nil {
			return false, err
		}
		if ok {
			c.position, c.offset, c.epoch = position, b.BaseOffset(), b.LeaderEpoch()
			for len(c.entries) > 0 && c.entries[0].position <= position {
				c.entries = c.entries[1:]
			}
			return true, nil
		}
		tries++
	}
	return false, nil
}
