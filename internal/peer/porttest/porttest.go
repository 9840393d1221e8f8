// Package porttest gives tests a port that stays theirs while nothing listens on it.
//
// A port that a listener has given up goes to whoever next asks for any port, in any process. A test that starts a
// node there again, or that counts on a refusal, would then fail.
package porttest

import (
	"fmt"
	"runtime"
	"syscall"
	"testing"
)

// Reserve returns a loopback address, as host:port, that refuses connections whenever the test does not listen on it.
// Only Linux lets a listener share a reserved port, so elsewhere the port is merely free at the time of the call.
func Reserve(t testing.TB) string {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatalf("reserve a port: %v", err)
		}
	}
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	check(err)
	syscall.CloseOnExec(socket)
	if release := func() { _ = syscall.Close(socket) }; runtime.GOOS == "linux" {
		t.Cleanup(release)
	} else {
		defer release()
	}
	check(syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
	check(syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound, err := syscall.Getsockname(socket)
	check(err)
	return fmt.Sprintf("127.0.0.1:%d", bound.(*syscall.SockaddrInet4).Port)
}
