package faults

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
)

// FileKind is a kind of file in a data folder.
type FileKind string

// The kinds. A controller has only snapshots.
const (
	Batches    FileKind = "batches"
	Index      FileKind = "index"
	Checkpoint FileKind = "checkpoint"
	Snapshot   FileKind = "snapshot"
)

func (k FileKind) patterns() []string {
	return map[FileKind][]string{
		Batches:    {"logs/*/*/*.log"},
		Index:      {"logs/*/*/*.index"},
		Checkpoint: {"logs/*/*/checkpoint"},
		Snapshot:   {"logs/*/*/*.snapshot", "*.snapshot"},
	}[k]
}

// ErrNothingToFlip means that a node has no file of the kind, or only empty ones.
var ErrNothingToFlip = errors.New("no byte to flip")

// Flip says which byte was inverted.
type Flip struct {
	Path string
	At   int64
}

// FlipByte inverts one byte among all that the files of a kind hold in a data folder. The same seed picks the same
// byte of the same files. The node may be running.
func FlipByte(dir string, kind FileKind, seed uint64) (Flip, error) {
	var (
		paths []string
		ends  []int64 // of each file, were they laid end to end
		total int64
	)
	for _, pattern := range kind.patterns() {
		names, _ := fs.Glob(os.DirFS(dir), pattern) // which fails only for a bad pattern
		for _, name := range names {
			path := filepath.Join(dir, name)
			if info, err := os.Stat(path); err == nil && info.Size() > 0 {
				total += info.Size()
				paths, ends = append(paths, path), append(ends, total)
			}
		}
	}
	if total == 0 {
		return Flip{}, fmt.Errorf("%w: %q has no %s file", ErrNothingToFlip, dir, kind)
	}
	at := rand.New(rand.NewPCG(seed, 0)).Int64N(total)
	i, _ := slices.BinarySearch(ends, at+1)
	if i > 0 {
		at -= ends[i-1]
	}
	flip := Flip{Path: paths[i], At: at}
	return flip, flip.apply()
}

func (f Flip) apply() error {
	file, err := os.OpenFile(f.Path, os.O_RDWR, 0)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrNothingToFlip, err)
	}
	b := make([]byte, 1)
	if _, err = file.ReadAt(b, f.At); err != nil { // the node has cut the file meanwhile
		err = fmt.Errorf("%w: %w", ErrNothingToFlip, err)
	} else {
		_, err = file.WriteAt([]byte{^b[0]}, f.At)
	}
	return errors.Join(err, file.Close())
}
