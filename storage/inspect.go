package storage

import (
	"errors"
	"fmt"
	"io"
	iofs "io/fs"
	"iter"
	"path/filepath"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/record"
)

// Located is a batch and its place on disk.
type Located struct {
	File     string
	Position int64
	Batch    record.Batch // valid until the next is asked for
}

// Problem is something wrong with a log's files.
type Problem struct {
	File     string
	Position int64 // -1 for the file as a whole
	Cause    error
	// Harmless says that a broker deals with it by itself and loses nothing that it had checkpointed.
	Harmless bool
}

func (p Problem) Error() string {
	if p.Position < 0 {
		return fmt.Sprintf("%q: %s", p.File, errcode.Message(p.Cause))
	}
	return fmt.Sprintf("%q at byte %d: %s", p.File, p.Position, errcode.Message(p.Cause))
}

// Report is what [Verify] found.
type Report struct {
	Logs, Segments          int
	Batches, Records, Bytes int64 // those that are good
	Problems                []Problem
}

// Walk returns the batches in a data folder, a topic's or partition's folder, or one segment file. It only
// reads. A bad place in a segment comes as a [Problem], and the walk goes on at the next intact batch; any other
// error ends it.
func Walk(fs vfs.FS, path string) iter.Seq2[Located, error] {
	return func(yield func(Located, error) bool) {
		in := inspection{fs: fs, yield: yield}
		if err := in.run(path); err != nil && !errors.Is(err, errStopped) {
			yield(Located{}, err)
		}
	}
}

// Verify checks all that [Walk] does and the logs' other files too, and reports every problem. It fails only if
// it cannot look. On a folder that a broker is writing to, it may see harmless problems that are not there.
func Verify(fs vfs.FS, path string) (Report, error) {
	in := inspection{fs: fs, thorough: true}
	in.yield = func(at Located, err error) bool {
		if p, ok := errors.AsType[Problem](err); ok {
			in.report.Problems = append(in.report.Problems, p)
		} else {
			in.report.Batches++
			in.report.Records += int64(at.Batch.Count())
			in.report.Bytes += int64(len(at.Batch))
		}
		return true
	}
	err := in.run(path)
	return in.report, err
}

var errStopped = errors.New("the caller stopped the walk")

type inspection struct {
	fs       vfs.FS
	thorough bool // also report on files other than segments
	yield    func(Located, error) bool
	report   Report
}

func (in *inspection) emit(at Located, err error) error {
	if !in.yield(at, err) {
		return errStopped
	}
	return nil
}

// note reports a harmless problem with a file other than a segment.
func (in *inspection) note(path string, cause error) {
	if in.thorough {
		in.yield(Located{}, Problem{File: path, Position: -1, Cause: cause, Harmless: true})
	}
}

func (in *inspection) run(path string) error {
	entry, err := in.fs.Stat(path)
	if err != nil {
		return err
	}
	if !entry.Dir {
		return in.log(filepath.Dir(path), entry)
	}
	found, err := in.search(path, folderDepth)
	if err == nil && !found {
		err = fmt.Errorf("%q holds no logs; give a broker's data folder, a partition's folder or a %s file", path, segmentSuffix)
	}
	return err
}

// search inspects a folder if it is a log's, and otherwise looks into those that lead to logs.
func (in *inspection) search(folder string, depth int) (found bool, err error) {
	entries, err := in.fs.List(folder)
	if err != nil {
		return false, err
	}
	if _, saved := findEntry(entries, checkpointFile); saved || len(segmentFiles(entries)) > 0 {
		return true, in.log(folder, vfs.Entry{})
	}
	found = filepath.Base(folder) == logsFolder
	for _, entry := range entries {
		_, isTopic := parseTopicFolder(entry.Name)
		_, _, isPartition := parsePartitionFolder(entry.Name)
		var below bool
		switch path := filepath.Join(folder, entry.Name); {
		case entry.Name == cleanFile:
			_, err = in.load(path, func(data []byte) error { return second(decodeCleanMarker(data)) })
		case entry.Dir && depth > 0 && (entry.Name == logsFolder || isTopic || isPartition):
			below, err = in.search(path, depth-1)
		}
		if found = found || below; err != nil {
			return found, err
		}
	}
	return found, nil
}

func second[T any](_ T, err error) error { return err }

// load reads a small file, and notes it if it is missing or wrong.
func (in *inspection) load(path string, decode func([]byte) error) (found bool, err error) {
	data, err := vfs.ReadFile(in.fs, path)
	if errors.Is(err, iofs.ErrNotExist) {
		in.note(path, errors.New("the file is missing; a broker rebuilds it"))
		return false, nil
	}
	if err != nil {
		return false, err
	}
	if err := decode(data); err != nil {
		in.note(path, fmt.Errorf("%w; a broker does without it", err))
		return false, nil
	}
	return true, nil
}

// log inspects a log's folder, or only the given file in it.
func (in *inspection) log(folder string, only vfs.Entry) error {
	entries, err := in.fs.List(folder)
	if err != nil {
		return err
	}
	in.thorough = in.thorough && only.Name == ""
	var saved checkpoint
	if _, exists := findEntry(entries, checkpointFile); exists {
		if _, err := in.load(filepath.Join(folder, checkpointFile), func(data []byte) error {
			c, err := decodeCheckpoint(data)
			if err == nil {
				saved = c
			}
			return err
		}); err != nil {
			return err
		}
	}
	in.report.Logs++
	l := inspectedLog{inspection: in, folder: folder, saved: saved, end: record.NoOffset, epoch: record.NoLeaderEpoch}
	if only.Name != "" {
		return l.segment(only, true)
	}
	if err := l.segments(entries); err != nil || !in.thorough {
		return err
	}
	return l.otherFiles(entries)
}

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
		name := segmentSuffix.name(x.base)
		if _, exists := findEntry(entries, name); !exists && x.size > 0 && x.end > start {
			cause := fmt.Errorf("the file is missing, and with it offsets %d to %d", x.base, x.end-1)
			if err := l.emit(Located{}, Problem{File: filepath.Join(l.folder, name), Position: -1, Cause: cause}); err != nil {
				return err
			}
		}
	}
	for _, file := range undeleted(segmentFiles(entries), start) {
		name := segmentSuffix.name(file.base)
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
		if err := l.inform(&c); err != nil {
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
func (l *inspectedLog) inform(c *cursor) error {
	for i, x := range l.saved.segments {
		if x.base != c.offset {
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
