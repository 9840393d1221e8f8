package frame

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/api/limit"
)

func reserve(t *testing.T, w *Writer, weight int) Ticket {
	t.Helper()
	must(t, w.AwaitRoom())
	return w.Reserve(weight)
}

func tcpPair(t *testing.T) (client, server net.Conn) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer l.Close()
	client, err = net.Dial("tcp", l.Addr().String())
	must(t, err)
	server, err = l.Accept()
	must(t, err)
	t.Cleanup(func() { _, _ = client.Close(), server.Close() })
	return client, server
}

func TestRepliesKeepTheirOrderAndShareAWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server := net.Pipe()
		w := NewWriter(server)
		a, silent, b := reserve(t, w, 1), reserve(t, w, 1), reserve(t, w, 1)
		go func() { _ = w.Write(&net.Buffers{[]byte("last")}, account()) }()
		w.Fill(b, []byte("b"), false)
		w.Fill(silent, nil, false)
		synctest.Wait()
		w.Fill(a, []byte("a"), false)
		for _, want := range []string{"ab", "last"} {
			got := make([]byte, 10)
			if n, err := client.Read(got); err != nil || string(got[:n]) != want {
				t.Fatalf("read %q, %v; want %q", got[:n], err, want)
			}
		}
	})
}

func TestRepliesFromManyGoroutinesSurviveAFullSocket(t *testing.T) {
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	client, server := tcpPair(t)
	received := make(chan []byte)
	go func() {
		all, _ := io.ReadAll(client)
		received <- all
	}()

	w := NewWriter(server)
	var want []byte
	var fillers sync.WaitGroup
	for i := range 3000 {
		reply, more := bytes.Repeat([]byte{byte(i)}, random.IntN(300)), random.IntN(2) == 0
		if i%1000 == 0 {
			must(t, w.Drain())
			reply, more = payload(5<<20), false // more than a socket takes at once
		}
		want = append(want, reply...)
		ticket := reserve(t, w, 1)
		fillers.Go(func() { w.Fill(ticket, reply, more) })
	}
	must(t, w.Drain())
	fillers.Wait()
	must(t, server.Close())
	if got := <-received; !bytes.Equal(got, want) {
		t.Fatalf("received %d bytes that differ from the %d sent", len(got), len(want))
	}
}

func TestALoneReplyIsWrittenByItsFillerWithoutAllocating(t *testing.T) {
	_, server := tcpPair(t)
	w, reply := NewWriter(server), []byte("reply")
	allocations := testing.AllocsPerRun(100, func() {
		if w.Fill(reserve(t, w, 1), reply, false); w.writing {
			t.Fatal("the reply was left to another goroutine")
		}
	})
	if allocations != 0 {
		t.Fatalf("%v allocations", allocations)
	}
}

func TestRequestsInFlightAreBounded(t *testing.T) {
	for weight, room := range map[int]int{1: MaxInFlight, MaxWeight / 2: 2, 10 * MaxWeight: 1} {
		synctest.Test(t, func(t *testing.T) {
			_, server := net.Pipe()
			w, tickets := NewWriter(server), make(chan Ticket, 2*MaxInFlight)
			go func() {
				for w.AwaitRoom() == nil {
					tickets <- w.Reserve(weight)
				}
			}()
			defer w.Abort(io.EOF)
			for range 2 {
				if synctest.Wait(); len(tickets) != room {
					t.Fatalf("%d requests of weight %d are in flight, want %d", len(tickets), weight, room)
				}
				w.Fill(<-tickets, nil, false)
			}
		})
	}
}

func TestAClientThatDoesNotReadIsHeldBackAndThenClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server := net.Pipe()
		w, start, filled := NewWriter(server), time.Now(), 0
		err := w.AwaitRoom()
		for ; err == nil && filled < 10*maxUnsent; err = w.AwaitRoom() {
			w.Fill(w.Reserve(1), make([]byte, 1024), false)
			filled += 1024
		}
		if !errors.Is(err, ErrUnread) || time.Since(start) != StallTimeout || filled > 2*maxUnsent {
			t.Fatalf("got %v after %s and %d bytes", err, time.Since(start), filled)
		}
		if _, err := client.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Fatalf("the client read %v", err)
		}
	})
}

func account() *limit.Account { return limit.New(limit.Config{}).Replies.Open(func(error) {}) }

func TestALargeReplyArrivesWholeThoughItIsWrittenInPieces(t *testing.T) {
	client, server := net.Pipe()
	parts := net.Buffers{payload(10), payload(piece - 10), payload(2*piece + 7), nil, payload(piece), payload(3)}
	want := bytes.Join(parts, nil)
	go func() {
		_ = NewWriter(server).Write(&parts, account()) // a failure shows as a short reply
		_ = server.Close()
	}()
	if got, err := io.ReadAll(client); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("read %d bytes and %v, which are not the %d that were sent", len(got), err, len(want))
	}
}
