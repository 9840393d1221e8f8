package demo

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"iter"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/storage"
)

// Records are sent in bursts, so that a round lasts long enough for a kill to land among writes in flight.
const (
	burstSize     = 40
	burstInterval = 2 * time.Millisecond
)

// A ledger remembers what was acknowledged, to hold the cluster to it afterwards.
type ledger struct {
	mu      sync.Mutex
	offsets []client.Offset // of each record, by its number
	failure error
	lastAck time.Time
	pause   time.Duration // the longest of the round between two acknowledgements
}

func order(number int) []byte { return fmt.Appendf(nil, "order %d", number) }

// write sends count more records, and returns the longest pause between their acknowledgements. Halfway, if
// set, runs beside the second half of them.
func (l *ledger) write(ctx context.Context, producer *client.Producer, count int, halfway func() error) (time.Duration, error) {
	first := len(l.offsets)
	l.offsets = append(l.offsets, make([]client.Offset, count)...)
	l.lastAck, l.pause = time.Now(), 0
	var beside errgroup.Group
	var err error
	for i := 0; i < count && err == nil; i++ {
		if i == count/2 && halfway != nil {
			beside.Go(halfway)
		} else if i%burstSize == 0 {
			time.Sleep(burstInterval)
		}
		err = cmp.Or(ctx.Err(), producer.SendFunc(ctx, client.Record{Topic: topic, Value: order(first + i)},
			func(receipt client.Receipt, err error) { l.enter(first+i, receipt, err) }))
	}
	err = cmp.Or(err, beside.Wait(), producer.Flush(ctx))
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.pause, cmp.Or(err, l.failure)
}

func (l *ledger) enter(number int, receipt client.Receipt, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	l.offsets[number], l.failure = receipt.Offset, cmp.Or(l.failure, err)
	l.pause, l.lastAck = max(l.pause, now.Sub(l.lastAck)), now
}

// check returns an error unless messages are the acknowledged records and no others, in order and in place.
func (l *ledger) check(messages iter.Seq2[client.Message, error]) error {
	number := 0
	for m, err := range messages {
		switch {
		case err != nil:
			return err
		case number == len(l.offsets):
			return fmt.Errorf("offset %d holds %q, after the last record that was acknowledged", m.Offset, m.Value)
		case !bytes.Equal(m.Value, order(number)) || m.Offset != l.offsets[number]:
			return fmt.Errorf("found %q at offset %d, but the next record is %q, acknowledged at %d",
				m.Value, m.Offset, order(number), l.offsets[number])
		}
		number++
	}
	if number < len(l.offsets) {
		return fmt.Errorf("the log ends after %d of the %d records that were acknowledged", number, len(l.offsets))
	}
	return nil
}

// sameLogs returns the size of the topic's log, if each data folder has the same one with this many records.
func sameLogs(dirs []string, records int) (size int64, err error) {
	var first []byte
	for _, dir := range dirs {
		sum, count := sha256.New(), 0
		size = 0
		for at, err := range storage.Walk(vfs.OS{}, dir) {
			if err != nil {
				return 0, err
			}
			if strings.Contains(filepath.Base(filepath.Dir(at.File)), topic) {
				sum.Write(at.Batch)
				count, size = count+int(at.Batch.Count()), size+int64(len(at.Batch))
			}
		}
		if first == nil {
			first = sum.Sum(nil)
		}
		if count != records {
			return 0, fmt.Errorf("%s has %d records, not %d", filepath.Base(dir), count, records)
		} else if !bytes.Equal(sum.Sum(nil), first) {
			return 0, fmt.Errorf("the logs of %s and %s differ", filepath.Base(dirs[0]), filepath.Base(dir))
		}
	}
	return size, nil
}
