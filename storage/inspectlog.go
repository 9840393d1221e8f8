package storage

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/record"
)

// inspectedLog is the part of an inspection that concerns one log's folder.
type inspectedLog struct {
	*inspection
	folder string
	saved  checkpoint
	// Where the last segment ended. After a bad place the end is not known.
	end   record.Offset
	epoch record.LeaderEpoch
}

func (l *inspectedLog) segments(entries []vfs.Entry) error {
	start := max(l.saved.start, markedStart(entries))
	for _, x := range l.saved.segments {
		name := x.name()
		if _, exists := findEntry(entries, name); !exists && x.size > 0 && x.end > start {
			cause := fmt.Errorf("the file is missing, and with it offsets %d to %d", x.base, x.end-1)
			if err := l.emit(Located{}, Problem{File: filepath.Join(l.folder, name), Position: -1, Cause: cause}); err != nil {
				return err
			}
		}
	}
	for _, file := range undeleted(segmentFiles(entries, l.saved), start) {
		name := file.name()
		if l.end != record.NoOffset && file.base != l.end && l.end >= l.saved.end {
			cause := fmt.Errorf("the segment before it ends at offset %d; a broker cuts the log there", l.end)
			if err := l.emit(Located{}, Problem{filepath.Join(l.folder, name), -1, cause, true}); err != nil {
				return err
			}
		}
		if err := l.segment(vfs.Entry{Name: name, Size: file.size}, false); err != nil {
			return err
		}
	}
	return nil
}

// segment walks one file. For a file that is looked at alone and that no checkpoint lists, nothing says that a
// bad place is only a torn tail.
func (l *inspectedLog) segment(file vfs.Entry, alone bool) error {
	base, kind := parseName(file.Name)
	c, err := openFile(l.fs, filepath.Join(l.folder, file.Name), file.Size, base)
	if err != nil {
		return err
	}
	defer c.close()
	c.epoch = l.epoch
	if kind == segmentSuffix {
		if err := l.inform(&c, file.Name); err != nil {
			return err
		}
	}
	l.report.Segments++
	for {
		position := c.position
		b, err := c.next()
		if errors.Is(err, io.EOF) {
			l.end, l.epoch = c.offset, c.epoch
			return nil
		}
		f, bad := asFlaw(err)
		if err == nil {
			err = l.emit(Located{c.path, position, b}, nil)
		} else if bad {
			var more bool
			if more, err = l.stepOver(&c, f, alone); err == nil && !more {
				l.end = record.NoOffset
				return nil
			}
		}
		if err != nil {
			return err
		}
	}
}

// stepOver reports a flaw and moves to the next intact batch, if there is one.
func (l *inspectedLog) stepOver(c *cursor, f *flaw, alone bool) (more bool, err error) {
	// An intact batch in the wrong place is passed whole, lest a batch inside one of its values be found.
	from := f.position + 1
	b, intact, err := c.intactAt(f.position)
	if err != nil {
		return false, err
	}
	if intact {
		from = f.position + int64(len(b))
	}
	if more, err = c.resync(from); err != nil {
		return false, err
	}
	tornTail := f.position >= c.known.size && !more && !intact && (!alone || c.known.size > 0)
	return more, l.emit(Located{}, Problem{File: c.path, Position: f.position, Cause: f.cause, Harmless: tornTail})
}

// inform tells a cursor what the checkpoint knows of its segment, and checks the files that go with it.
func (l *inspectedLog) inform(c *cursor, name string) error {
	for i, x := range l.saved.segments {
		if x.name() != name {
			continue
		}
		c.known, c.epochs, c.size = x, l.saved.history.epochs, max(c.size, x.size)
		if x.base > 0 && l.thorough {
			path := filepath.Join(l.folder, snapshotSuffix.name(x.base))
			if _, err := l.load(path, func(data []byte) error { return second(decodeSnapshot(data, x.base)) }); err != nil {
				return err
			}
		}
		if i == len(l.saved.segments)-1 {
			c.entries = l.saved.index
			return nil
		}
		if x.hasAborts && l.thorough {
			path := filepath.Join(l.folder, abortsSuffix.name(x.base))
			if _, err := l.load(path, func(data []byte) error { return second(decodeAbortsFile(data, x)) }); err != nil {
				return err
			}
		}
		found, err := l.load(filepath.Join(l.folder, indexSuffix.name(x.base)), func(data []byte) (err error) {
			c.entries, err = decodeIndexFile(data, x)
			return err
		})
		if !found {
			c.entries, c.unindexed = nil, x.skips
		}
		return err
	}
	return nil
}

func (l *inspectedLog) otherFiles(entries []vfs.Entry) error {
	for _, entry := range entries {
		switch path := filepath.Join(l.folder, entry.Name); {
		case isAside(entry.Name, cutSuffix):
			l.note(path, errors.New("bytes that recovery cut off the log; delete the file once you do not need them"))
		case isAside(entry.Name, damagedSuffix):
			l.note(path, errors.New("a segment from before a repair; a broker deletes it once the replica is in sync"))
		case entry.Name == damageFile:
			if _, err := l.load(path, func(data []byte) error {
				d, err := decodeDamage(data)
				if err == nil {
					cause := fmt.Errorf("a broker found the log damaged from offset %d: %w", d.From, d.Cause)
					l.yield(Located{}, Problem{File: path, Position: -1, Cause: cause})
				}
				return err
			}); err != nil {
				return err
			}
		}
	}
	return nil
}
