package bench

import (
	"context"
	"math/rand/v2"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// A Load says what to write. It ends after Records or after Duration, whichever comes first; zero is no bound.
type Load struct {
	Topic      string
	Records    int64
	Duration   time.Duration
	RecordSize int
	Keys       int  // how many different keys the records take in turn; zero is no key
	Writers    int  // goroutines that share the producer
	Sync       bool // each writer waits for a record's result before it sends the next
	Rate       int  // records a second, of all writers together; zero is as many as they can
}

const (
	// timedEvery is how many records share one latency sample when they are sent fast, where reading the
	// clock twice for each would cost a good part of the CPU. It is a prime, so that the samples fall on every
	// place in a batch.
	timedEvery = 17
	// fewRecords is the size of a run below which every record is timed.
	fewRecords = 200_000
	// fastRate is the rate of one writer from which the same goes for a schedule. The records between two samples are
	// then sent with the first, which is at most a third of a millisecond early.
	fastRate = 50_000
)

// stride returns how many records there are to each that is timed.
func (l Load) stride() int64 {
	if l.Sync || l.Rate > 0 && l.Rate < fastRate*l.Writers || l.Records > 0 && l.Records < fewRecords {
		return 1
	}
	return timedEvery
}

// due returns how long after the start the record with this index is to be sent.
func (l Load) due(index int64) time.Duration {
	return time.Duration(float64(index) / float64(l.Rate) * float64(time.Second))
}

// key appends to into the key of the record with this index, if records have keys.
func (l Load) key(into []byte, index int64) []byte {
	if l.Keys == 0 {
		return nil
	}
	return strconv.AppendInt(into, index%int64(l.Keys), 10)
}

// letterPool is how many random letters values are cut from. It is more than a batch holds, so that a codec
// finds no repeats.
const letterPool = 4 << 20

// letters hands out values of random capital letters, which compress to about 60%.
type letters struct {
	pool     []byte
	size, at int
}

func newLetters(size int) letters {
	pool := make([]byte, letterPool+size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(pool) // never fails
	for i, b := range pool {
		pool[i] = 'A' + b%26
	}
	return letters{pool: pool, size: size}
}

// from returns letters that share the pool, and begin at the given fraction of it.
func (l letters) from(part, parts int) letters {
	l.at = letterPool / parts * part
	return l
}

func (l *letters) next() []byte {
	l.at = (l.at + l.size) % letterPool
	return l.pool[l.at : l.at+l.size]
}

const (
	// timerSlack is how late Go's timers may fire in an idle process. That would count as latency.
	timerSlack = 1500 * time.Microsecond
	// shortestNap bounds the wake-ups a second at a high rate.
	shortestNap = 100 * time.Microsecond
)

// sleepUntil returns once it is t or ctx has ended. It leaves the last of the wait to the kernel.
func sleepUntil(ctx context.Context, t time.Time) {
	for wait := time.Until(t); wait > 0 && ctx.Err() == nil; wait = time.Until(t) {
		if wait <= timerSlack {
			nap := unix.NsecToTimeval(max(wait, shortestNap).Nanoseconds())
			_, _ = unix.Select(0, nil, nil, nil, &nap) // a signal only ends the nap early
			continue
		}
		const longestSleep = 100 * time.Millisecond // between looks at ctx
		time.Sleep(min(wait-timerSlack, longestSleep))
	}
}
