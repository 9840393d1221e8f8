package storage

import (
	"errors"
	"fmt"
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
	if _, saved := findEntry(entries, checkpointFile); saved || len(segmentFiles(entries, checkpoint{})) > 0 {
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
		case entry.Dir && depth > 0 && (entry.Name == logsFolder || isTopic):
			below, err = in.search(path, depth-1)
		case entry.Dir && depth > 0 && isPartition: // nothing lies below one, and a data folder such as broker-1 looks alike
			below, err = in.search(path, 0)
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
