package limit

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestConnectionsAreCountedInAllAndForEachAddress(t *testing.T) {
	c := New(Config{Connections: 3, ConnectionsPerIP: 2})
	one, two := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2")
	enter := func(address netip.Addr, want bool) {
		t.Helper()
		if _, err := c.enter(address); (err == nil) != want {
			t.Fatalf("%s got %v with %d connections", address, err, c.connections)
		}
	}
	enter(one, true)
	enter(one, true)
	enter(one, false)
	enter(two, true)
	enter(two, false)
	c.leave(two)
	if len(c.hosts) != 1 {
		t.Fatalf("%d addresses are remembered", len(c.hosts))
	}
	enter(two, true)
}

func TestListenersShareTheLimitAndACloseFreesOnePlace(t *testing.T) {
	c, accepted := New(Config{Connections: 1}), make(chan net.Conn, 2)
	var addresses []string
	for range 2 {
		socket, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			t.Fatal(err)
		}
		defer socket.Close()
		addresses = append(addresses, socket.Addr().String())
		go func() {
			for l := c.Listen(socket, new(Census)); ; {
				conn, err := l.Accept()
				if err != nil {
					return
				}
				accepted <- conn
			}
		}()
	}
	dial := func(address string) net.Conn {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
	for range 2 {
		dial(addresses[0])
		first := <-accepted
		if _, err := dial(addresses[1]).Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Fatalf("the surplus connection got %v", err)
		}
		_, _ = first.Close(), first.Close()
	}
}

func TestSmallRequestsGoFirstAndLargeOnesLeaveThemRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const mebibyte = 1 << 20
		b, granted := NewBudget(8*mebibyte), make(chan int, 10)
		ask := func(size int) *Loan {
			loan := b.Loan()
			go func() {
				if loan.Grow(t.Context(), size, size) == nil {
					granted <- size
				}
			}()
			synctest.Wait()
			return &loan
		}
		expect := func(want ...int) {
			t.Helper()
			synctest.Wait()
			var got []int
			for len(granted) > 0 {
				got = append(got, <-granted)
			}
			if !slices.Equal(got, want) {
				t.Fatalf("granted %v, want %v", got, want)
			}
		}
		ask(6 * mebibyte)
		overdraft := ask(50 * mebibyte)
		ask(2 * mebibyte)
		expect(6*mebibyte, 50*mebibyte)
		small := ask(mebibyte)
		ask(mebibyte)
		expect(mebibyte, mebibyte)
		ask(mebibyte)
		ask(1000)
		small.Shrink(0)
		expect(1000)
		overdraft.Shrink(0)
		expect(2 * mebibyte)
	})
}

// reader is an account that remembers why it was evicted.
type reader struct {
	*Account
	cause error
}

func newReader(c *Clients, holds int) *reader {
	r := new(reader)
	r.Account = c.Replies.Open(func(cause error) { r.cause = cause })
	r.Add(holds)
	return r
}

func TestOnlyStalledReadersAreEvictedAndOnlyWhileMemoryIsShort(t *testing.T) {
	c := New(Config{ReplyBytes: 10 << 20})
	small, large, moving := newReader(c, 1<<20), newReader(c, 2<<20), newReader(c, 2<<20)
	pass := func(d time.Duration) {
		for range d / SweepInterval {
			moving.Moved(MinPace / 8)
			c.Replies.sweep()
		}
	}
	if pass(time.Minute); errors.Join(small.cause, large.cause, moving.cause) != nil {
		t.Fatal("a reader was evicted though there was room")
	}
	moving.Add(2 << 20)
	if pass(time.Minute); !errors.Is(large.cause, ErrSlowReader) || small.cause != nil || moving.cause != nil {
		t.Fatalf("the large reader got %v, the small one %v and the moving one %v", large.cause, small.cause, moving.cause)
	}
	large.Add(-2 << 20)
	small.Close()
	moving.Close()
	if used := c.Replies.used.Load(); used != 0 {
		t.Fatalf("%d bytes are held by nobody", used)
	}
}

func TestTheCeilingEvictsWhoHasStalledAndAnEmptyConnectionIsAlwaysServed(t *testing.T) {
	c := New(Config{ReplyBytes: 10 << 20})
	stalled := newReader(c, 60<<20)
	c.Replies.sweep()
	if g := stalled.Reserve(1 << 20); g != (Grant{}) {
		t.Fatalf("a stalled reader was granted %+v", g)
	}
	healthy := newReader(c, 0)
	if g := healthy.Reserve(1 << 20); g != (Grant{Bytes: LeanReply, AtLeastOne: true}) {
		t.Fatalf("a healthy reader was granted %+v", g)
	}
	healthy.Add(-LeanReply)
	if healthy.Add(90 << 20); !errors.Is(stalled.cause, ErrGreedyReader) || healthy.cause != nil {
		t.Fatalf("the stalled reader got %v, and the healthy one %v", stalled.cause, healthy.cause)
	}
}

func TestSweepsBeginAgainAfterARest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New(Config{ReplyBytes: 10 << 20})
		go c.Run(t.Context().Done())
		for range 2 {
			time.Sleep(time.Minute)
			evicted, began := make(chan error), time.Now()
			c.Replies.Open(func(cause error) { evicted <- cause }).Add(8 << 20)
			if cause := <-evicted; !errors.Is(cause, ErrSlowReader) || time.Since(began) != ReplyGrace {
				t.Fatalf("a stalled reader got %v after %v", cause, time.Since(began))
			}
		}
	})
}
