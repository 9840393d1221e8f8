package frame

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/api/limit"
)

const testIdle = time.Hour

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func prefix(size int) []byte { return binary.BigEndian.AppendUint32(nil, uint32(size)) }

func payload(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(data)
	return data
}

func next(ctx context.Context, r *Reader) ([]byte, error) {
	if _, _, err := r.Peek(ctx); err != nil {
		return nil, err
	}
	f, err := r.Read(ctx)
	if err != nil {
		return nil, err
	}
	defer f.Release()
	return bytes.Clone(f.Data), nil
}

// replay is a connection that gives fixed bytes, at most chunk at a time, and counts the reads.
type replay struct {
	net.Conn
	data         []byte
	chunk, reads int
}

func (c *replay) SetReadDeadline(time.Time) error { return nil }

func (c *replay) Read(p []byte) (int, error) {
	if len(c.data) == 0 {
		return 0, io.EOF
	}
	n := copy(p[:min(len(p), c.chunk)], c.data)
	c.data = c.data[n:]
	c.reads++
	return n, nil
}

// sender returns a reader of a peer that sends data and then stays silent.
func sender(t *testing.T, budget *limit.Budget, data ...[]byte) *Reader {
	client, server := net.Pipe()
	t.Cleanup(func() { _ = client.Close() })
	go func() { _, _ = client.Write(slices.Concat(data...)) }()
	return NewReader(server, budget, testIdle)
}

func checkRepaid(t *testing.T, b *limit.Budget, room int) {
	t.Helper()
	if b.Free() != room || b.Contended() {
		t.Fatalf("%d of %d bytes are free; contended %t", b.Free(), room, b.Contended())
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	loan := b.Loan()
	if err := loan.Grow(ended, room+1, room+1); err != nil {
		t.Fatal("the budget is still overdrawn")
	}
	loan.Shrink(0)
}

func TestFramesOfAnySizeArriveWholeHoweverTheyAreCut(t *testing.T) {
	sizes := []int{
		MinSize, inboxSize - PrefixSize, inboxSize, inboxSize + 1, 9, 100_000,
		maxFirstBuffer, maxFirstBuffer + 1, 10, bufferGrowth*maxFirstBuffer + 2, 11,
	}
	var stream []byte
	for _, size := range sizes {
		stream = append(append(stream, prefix(size)...), payload(size)...)
	}
	for _, chunk := range []int{7, inboxSize, len(stream)} {
		budget := limit.NewBudget(1 << 20)
		r := NewReader(&replay{data: stream, chunk: chunk}, budget, testIdle)
		for _, size := range sizes {
			if got, err := next(t.Context(), r); err != nil || !bytes.Equal(got, payload(size)) {
				t.Fatalf("in chunks of %d, a frame of %d came as %d bytes, %v", chunk, size, len(got), err)
			}
		}
		if _, err := next(t.Context(), r); !errors.Is(err, io.EOF) {
			t.Fatalf("the end came as %v", err)
		}
		checkRepaid(t, budget, 1<<20)
	}
}

func TestSmallFramesShareARead(t *testing.T) {
	conn := &replay{data: bytes.Repeat(append(prefix(100), payload(100)...), 30), chunk: 1 << 20}
	r := NewReader(conn, limit.NewBudget(0), testIdle)
	for i := range 30 {
		_, err := next(t.Context(), r)
		must(t, err)
		if r.More() != (i < 29) {
			t.Fatalf("after frame %d, More is %t", i, r.More())
		}
	}
	if conn.reads != 1 {
		t.Fatalf("%d reads", conn.reads)
	}
}

func TestSilenceEndsAConnection(t *testing.T) {
	for name, tc := range map[string]struct {
		sent  []byte
		want  error
		after time.Duration
	}{
		"between requests":     {nil, ErrIdle, testIdle},
		"in the prefix":        {[]byte{0, 0}, ErrStalled, StallTimeout},
		"in a small request":   {append(prefix(100), payload(50)...), ErrStalled, StallTimeout},
		"in a large request":   {append(prefix(100_000), payload(inboxSize)...), ErrStalled, StallTimeout},
		"after a boastful one": {append(prefix(1<<31-1), payload(inboxSize)...), ErrStalled, StallTimeout},
	} {
		synctest.Test(t, func(t *testing.T) {
			budget, start := limit.NewBudget(8<<20), time.Now()
			if _, err := next(t.Context(), sender(t, budget, tc.sent)); !errors.Is(err, tc.want) || time.Since(start) != tc.after {
				t.Errorf("%s: got %v after %s, want %v after %s", name, err, time.Since(start), tc.want, tc.after)
			}
			checkRepaid(t, budget, 8<<20)
		})
	}
}

func TestAClaimedSizeIsNotWhatIsAllocated(t *testing.T) {
	for sent, held := range map[int]int64{100: 0, inboxSize: maxFirstBuffer, maxFirstBuffer: bufferGrowth * maxFirstBuffer} {
		synctest.Test(t, func(t *testing.T) {
			budget := limit.NewBudget(1 << 30)
			r := sender(t, budget, prefix(1<<29), payload(sent))
			go func() { _, _ = next(t.Context(), r) }()
			synctest.Wait()
			if got := 1<<30 - int64(budget.Free()); got != held {
				t.Fatalf("%d bytes sent hold %d, want %d", sent, got, held)
			}
		})
	}
}

func TestStalledSendersGiveWayToThoseThatWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const room = 2 * maxFirstBuffer
		budget, start := limit.NewBudget(room), time.Now()
		liars := make(chan error)
		for range 3 { // two fill the budget, and one overdraws it
			r := sender(t, budget, prefix(maxFirstBuffer-PrefixSize), payload(inboxSize))
			go func() {
				_, err := next(t.Context(), r)
				liars <- err
			}()
		}
		synctest.Wait()

		for _, honest := range []struct {
			size int
			wait time.Duration
		}{{1000, 0}, {500_000, paceInterval}} {
			_, err := next(t.Context(), sender(t, budget, prefix(honest.size), payload(honest.size)))
			if err != nil || time.Since(start) != honest.wait {
				t.Fatalf("a request of %d bytes got %v after %s", honest.size, err, time.Since(start))
			}
		}
		if errs := errors.Join(<-liars, <-liars, <-liars); !errors.Is(errs, ErrSlow) {
			t.Fatalf("the stalled senders got %v", errs)
		}
		checkRepaid(t, budget, room)
	})
}

func TestHalfReadFramesDoNotWaitForEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const room, size = 2 * maxFirstBuffer, 3 * maxFirstBuffer
		budget, results := limit.NewBudget(room), make(chan error)
		for range 5 {
			r := sender(t, budget, prefix(size), payload(size))
			go func() {
				_, err := next(t.Context(), r)
				results <- err
			}()
		}
		for range 5 {
			must(t, <-results)
		}
		checkRepaid(t, budget, room)
	})
}

func TestEndOfTheContextStopsEveryWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget, start, results := limit.NewBudget(0), time.Now(), make(chan error)
		ctx, cancel := context.WithCancel(t.Context())
		large := append(prefix(100_000), payload(inboxSize)...)
		for _, sent := range [][]byte{nil, large, large} { // idle, reading, and waiting for budget
			r := sender(t, budget, sent)
			context.AfterFunc(ctx, r.Interrupt)
			go func() {
				_, err := next(ctx, r)
				results <- err
			}()
		}
		synctest.Wait()
		cancel()
		for range 3 {
			if err := <-results; !errors.Is(err, context.Canceled) || time.Since(start) != 0 {
				t.Fatalf("got %v after %s", err, time.Since(start))
			}
		}
		checkRepaid(t, budget, 0)
	})
}

// FuzzReader compares the reader with the plainest way to split a stream. The padding lets short inputs reach
// the paths for large frames.
func FuzzReader(f *testing.F) {
	f.Add(slices.Concat(prefix(8), payload(8), prefix(20), payload(20)), uint16(5), uint16(0))
	f.Add(slices.Concat(prefix(9), payload(9), prefix(5000)), uint16(999), uint16(5003))
	f.Add(prefix(-1), uint16(0), uint16(8))
	f.Fuzz(func(t *testing.T, head []byte, chunk, padding uint16) {
		stream, budget := slices.Concat(head, payload(int(padding)), head), limit.NewBudget(10_000)
		r := NewReader(&replay{data: stream, chunk: int(chunk) + 1}, budget, testIdle)
		defer checkRepaid(t, budget, 10_000)
		for {
			got, err := next(t.Context(), r)
			size := 0
			if len(stream) >= PrefixSize {
				size = int(int32(binary.BigEndian.Uint32(stream)))
			}
			if size < MinSize || size > len(stream)-PrefixSize {
				if err == nil || errors.Is(err, io.EOF) != (len(stream) == 0) {
					t.Fatalf("%d bytes that claim %d gave %v", len(stream), size, err)
				}
				return
			}
			if err != nil || !bytes.Equal(got, stream[PrefixSize:][:size]) {
				t.Fatalf("a frame of %d came as %d bytes, %v", size, len(got), err)
			}
			stream = stream[PrefixSize+size:]
		}
	})
}
