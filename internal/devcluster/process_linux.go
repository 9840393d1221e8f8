package devcluster

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

// childAttributes gives a child its own process group, out of reach of the terminal's Ctrl-C, and has it
// killed if the supervisor is.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// awaitPause returns once every thread of a child has stopped, or the child has ended. It reaps nothing.
func awaitPause(pid int) {
	for {
		err := unix.Waitid(unix.P_PID, pid, new(unix.Siginfo), unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil)
		if !errors.Is(err, unix.EINTR) {
			return
		}
	}
}
