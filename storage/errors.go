package storage

import (
	"errors"
	"fmt"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/record"
)

// flaw is a place where a segment does not hold what it should. A disk that fails to answer is no flaw.
type flaw struct {
	path     string
	position int64
	from     record.Offset // where the good batches before it end
	cause    error
}

func (f *flaw) Error() string {
	return fmt.Sprintf("%q at byte %d: %s", f.path, f.position, errcode.Message(f.cause))
}

func asFlaw(err error) (*flaw, bool) { return errors.AsType[*flaw](err) }

// diskError gives an error from the file system its code. An error that has a code keeps it.
func diskError(subject fmt.Stringer, doing string, err error) error {
	if _, coded := errors.AsType[errcode.Code](err); coded || err == nil {
		return err
	}
	if f, ok := asFlaw(err); ok {
		return damageError(subject, Damage{From: f.from, Cause: f})
	}
	if vfs.IsFull(err) {
		return errcode.New(errcode.DiskFull, "cannot %s %s: %w; free some space on the broker's disk", doing, subject, err)
	}
	return errcode.New(errcode.StorageError, "cannot %s %s: %w; check the broker's disk", doing, subject, err)
}

func damageError(subject fmt.Stringer, d Damage) error {
	return errcode.New(errcode.DamagedLog, "this copy of %s is damaged from offset %d (%v); it needs repair from another replica",
		subject, d.From, d.Cause)
}
