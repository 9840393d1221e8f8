package node

import (
	"errors"
	"log/slog"
	"math"
	"os"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// noMemoryLimit is the runtime's own way to say so.
const noMemoryLimit = math.MaxInt64

// limitMemory makes the runtime's memory limit follow the container's, unless GOMEMLIMIT is set. It returns the
// limit in force.
func limitMemory(container func() (uint64, error), logger *slog.Logger) int64 {
	if os.Getenv("GOMEMLIMIT") == "" {
		switch limit, err := container(); {
		case err == nil:
			// A quarter is left, because the page cache and socket buffers count against the container too.
			debug.SetMemoryLimit(int64(limit / 4 * 3))
		case !errors.Is(err, memlimit.ErrNoLimit) && !errors.Is(err, memlimit.ErrNoCgroup) && !errors.Is(err, memlimit.ErrCgroupsNotSupported):
			logger.Warn("cannot read the container's memory limit; if there is one, set GOMEMLIMIT to three quarters of it", "error", err)
		}
	}
	return debug.SetMemoryLimit(-1)
}

// fitMemory fits the runtime and the default budgets to the memory that the process may use.
func (p *process) fitMemory() {
	if limit := limitMemory(memlimit.FromCgroup, p.logger); limit != noMemoryLimit {
		p.settings.FitMemory(limit)
		p.logger.Info("memory is limited", "go_limit_bytes", limit)
	}
}
