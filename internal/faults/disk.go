package faults

import (
	"time"

	"github.com/sluicemq/sluice/internal/vfs"
)

// FS returns the file system for the node to use, which is the bare one unless the plan asks for disk hooks.
func (h *Hooks) FS() (vfs.FS, error) {
	dir := h.current.Load().Unsynced
	if dir == "" {
		return vfs.OS{}, nil
	}
	tracked, err := track(dir)
	if err != nil {
		return nil, err
	}
	return faultyFS{vfs.Inject(tracked, h.BeforeDisk), h}, nil
}

type faultyFS struct {
	vfs.FS
	hooks *Hooks
}

func (f faultyFS) Usage(path string) (total, free int64, err error) {
	total, free, err = f.FS.Usage(path)
	switch disk := f.hooks.current.Load().Disk; {
	case disk.Full:
		free = 0
	case disk.UsedPercent > 0:
		free = total / 100 * int64(100-min(disk.UsedPercent, 100))
	}
	return total, free, err
}

// BeforeDisk is the [vfs.Hook] that [Hooks.FS] has. It also serves for files that a library opens by itself.
func (h *Hooks) BeforeDisk(op vfs.Op) error {
	if op.Kind == vfs.OpClose { // which a kernel does from memory
		return nil
	}
	plan := h.current.Load()
	for ; plan.Disk.Stalled; plan = h.current.Load() {
		<-plan.replaced
	}
	disk, syncs := plan.Disk, op.Kind == vfs.OpSync || op.Kind == vfs.OpSyncDir
	if disk.Slow > 0 && (syncs || op.Kind == vfs.OpRead || op.Kind == vfs.OpWrite) {
		select {
		case <-time.After(disk.Slow):
		case <-plan.replaced:
		}
	}
	switch {
	case disk.Full && op.Kind == vfs.OpWrite:
		return vfs.ShortWrite{Bytes: op.Size / 2, Err: vfs.ErrFull}
	case disk.Full && op.Kind.NeedsRoom():
		return vfs.ErrFull
	case disk.FailSyncs && syncs, disk.FailWrites && op.Kind.Changes() && !syncs, disk.FailReads && op.Kind == vfs.OpRead:
		return vfs.ErrIO
	}
	return nil
}
