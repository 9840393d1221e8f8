//go:build !linux

package devcluster

import "syscall"

// childAttributes gives a child its own process group, out of reach of the terminal's Ctrl-C. Only Linux can
// also have it killed if the supervisor is.
func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// awaitPause returns at once: here a stop cannot be awaited without the risk of reaping the child.
func awaitPause(int) {}
