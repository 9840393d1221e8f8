package certs

import (
	"net"
	"slices"
	"testing"
)

// notedConn embeds a TCP connection, as those of the clients' listeners do, and notes how it is ended.
type notedConn struct {
	*net.TCPConn
	steps *[]string
}

func (c notedConn) CloseWrite() error {
	*c.steps = append(*c.steps, "close the writing half")
	return c.TCPConn.CloseWrite()
}

func (c notedConn) Close() error {
	*c.steps = append(*c.steps, "close")
	return c.TCPConn.Close()
}

func TestAConnectionThatEmbedsTCPLingers(t *testing.T) {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(t, err)
	defer l.Close()
	caller, err := net.Dial("tcp", l.Addr().String())
	check(t, err)
	accepted, err := l.AcceptTCP()
	check(t, err)
	check(t, caller.Close())

	var steps []string
	Linger(notedConn{accepted, &steps})
	if want := []string{"close the writing half", "close"}; !slices.Equal(steps, want) {
		t.Errorf("the steps were %q, want %q", steps, want)
	}
}
