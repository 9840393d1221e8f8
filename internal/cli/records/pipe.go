package records

import (
	"context"
	"io"
	"io/fs"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// pipeCheckInterval is how soon it is noticed that nobody reads a pipe.
const pipeCheckInterval = 200 * time.Millisecond

// whileRead returns a context that also ends when out is a pipe whose reader has gone. A write would show that
// too, but on an idle topic there is none, and "sluice consume | head -1" would hang.
func whileRead(ctx context.Context, out io.Writer) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	file, ok := out.(*os.File)
	if !ok {
		return ctx, cancel
	}
	if info, err := file.Stat(); err != nil || info.Mode()&fs.ModeNamedPipe == 0 {
		return ctx, cancel
	}
	var watcher sync.WaitGroup
	watcher.Go(func() {
		defer cancel()
		ticker := time.NewTicker(pipeCheckInterval)
		defer ticker.Stop()
		for !isBroken(file) {
			select {
			case <-ticker.C:
			case <-ctx.Done():
				return
			}
		}
	})
	return ctx, func() {
		cancel()
		watcher.Wait()
	}
}

func isBroken(pipe *os.File) bool {
	// macOS reports a hang-up only if some event is asked for.
	state := []unix.PollFd{{Fd: int32(pipe.Fd()), Events: unix.POLLOUT}}
	_, err := unix.Poll(state, 0)
	return err == nil && state[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0
}
