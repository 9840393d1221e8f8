package client

import (
	"bytes"
	"cmp"
	"context"
	"math"
	"math/big"
	"slices"
	"time"

	"github.com/sluicemq/sluice/errcode"
)

const (
	defaultResequenceCapacity = 1000
	defaultResequenceTimeout  = time.Second
	// maxResequenceBytes ends a buffer early, whatever its capacity. The last Poll may pass it.
	maxResequenceBytes = 256 << 20
	// maxNumberLength is the longest header value that is read as a number.
	maxNumberLength = 64
)

// Resequencer describes a stage that gathers records of one topic, sorts them, and writes them to another with
// their keys, headers and timestamps. The order holds within each partition of that topic, so for one order over
// all records it needs one partition.
type Resequencer struct {
	From, To string
	// Group and TransactionalID are as in a [Processor].
	Group, TransactionalID string
	// Compare is negative if a shall come before b. Equal records keep the order in which they were read. The default
	// orders by timestamp; see also [ByHeader].
	Compare func(a, b Message) int
	// The buffer is written once it has Capacity records, or Timeout after its first. The defaults are 1000 and 1 s.
	Capacity int
	Timeout  time.Duration

	ConsumerOptions []ConsumerOption
	ProducerOptions []ProducerOption
}

// Resequence runs a resequencer, and ends as [Client.Process] does. Each buffer is written in one transaction with
// the offsets that it came from, so a crash neither loses nor repeats a record.
func (c *Client) Resequence(ctx context.Context, r Resequencer) error {
	switch {
	case r.From == "" || r.To == "" || r.From == r.To:
		return errcode.New(errcode.InvalidConfig, "a resequencer needs two different topics, and has %q and %q", r.From, r.To)
	case r.Capacity < 0 || r.Timeout < 0:
		return errcode.New(errcode.InvalidConfig, "a resequencer's capacity is %d and its time-out %v, and neither may be negative", r.Capacity, r.Timeout)
	case r.Compare == nil:
		r.Compare = func(a, b Message) int { return a.Time.Compare(b.Time) }
	}
	r.Capacity = cmp.Or(r.Capacity, defaultResequenceCapacity)
	b := &sortBuffer{Resequencer: r}
	return c.Process(ctx, Processor{
		Group: r.Group, Topics: []string{r.From}, TransactionalID: r.TransactionalID,
		CommitInterval: cmp.Or(r.Timeout, defaultResequenceTimeout), ConsumerOptions: r.ConsumerOptions, ProducerOptions: r.ProducerOptions,
		Handle: b.add, AfterTransaction: b.empty, buffer: b,
	})
}

// sortBuffer holds the messages of one transaction until its end.
type sortBuffer struct {
	Resequencer
	messages []Message
	bytes    int
}

func (b *sortBuffer) add(_ context.Context, _ *Transaction, m Message) error {
	b.messages, b.bytes = append(b.messages, m), b.bytes+len(m.Key)+len(m.Value)
	for _, h := range m.Headers {
		b.bytes += len(h.Key) + len(h.Value)
	}
	return nil
}

// room returns how many more messages fit. Without a buffer there is no limit.
func (b *sortBuffer) room() int {
	switch {
	case b == nil:
		return math.MaxInt
	case b.bytes >= maxResequenceBytes:
		return 0
	default:
		return b.Capacity - len(b.messages)
	}
}

func (b *sortBuffer) write(ctx context.Context, t *Transaction) (err error) {
	if b == nil {
		return nil
	}
	defer rescue("the resequencer's Compare", &err)
	slices.SortStableFunc(b.messages, b.Compare)
	for _, m := range b.messages {
		if err := t.Post(ctx, Record{Topic: b.To, Key: m.Key, Value: m.Value, Headers: m.Headers, Time: m.Time, Untimed: true}); err != nil {
			return err
		}
	}
	return nil
}

func (b *sortBuffer) empty(error) {
	clear(b.messages)
	b.messages, b.bytes = b.messages[:0], 0
}

// ByHeader orders messages by the last header with that name: decimal numbers by value, and after them other text
// by its bytes. Descending reverses the order among numbers and among texts. Messages without the header come last.
func ByHeader(name string, descending bool) func(a, b Message) int {
	return func(a, b Message) int {
		x, y := sortKeyOf(a, name), sortKeyOf(b, name)
		order := bytes.Compare(x.text, y.text)
		if x.kind == headerNumber && y.kind == headerNumber {
			order = x.number.Cmp(y.number)
		}
		if descending {
			order = -order
		}
		return cmp.Or(cmp.Compare(x.kind, y.kind), order)
	}
}

type headerKind int8

const (
	headerNumber headerKind = iota
	headerText
	headerMissing
)

type sortKey struct {
	kind   headerKind
	text   []byte
	number *big.Rat // exact, since sequence numbers and times in nanoseconds are too long for a float
}

func sortKeyOf(m Message, name string) sortKey {
	for _, h := range slices.Backward(m.Headers) {
		if h.Key != name {
			continue
		}
		if len(h.Value) <= maxNumberLength && len(bytes.TrimLeft(h.Value, "+-.0123456789")) == 0 {
			if number, ok := new(big.Rat).SetString(string(h.Value)); ok {
				return sortKey{headerNumber, h.Value, number}
			}
		}
		return sortKey{kind: headerText, text: h.Value}
	}
	return sortKey{kind: headerMissing}
}
