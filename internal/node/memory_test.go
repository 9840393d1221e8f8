package node

import (
	"errors"
	"log/slog"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

func TestTheMemoryLimitFollowsTheContainers(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	const before = 7 << 30
	for _, c := range []struct {
		variable string
		err      error
		want     int64
		warns    bool
	}{
		{want: 3 << 30},
		{variable: "7GiB", want: before},
		{err: memlimit.ErrNoLimit, want: before},
		{err: errors.New("unreadable"), want: before, warns: true},
	} {
		debug.SetMemoryLimit(before)
		t.Setenv("GOMEMLIMIT", c.variable)
		var log strings.Builder
		got := limitMemory(func() (uint64, error) { return 4 << 30, c.err }, slog.New(slog.NewTextHandler(&log, nil)))
		if got != c.want || debug.SetMemoryLimit(-1) != c.want || (log.Len() > 0) != c.warns {
			t.Errorf("%+v: the limit is %d, and the log %q", c, got, log.String())
		}
	}
}
