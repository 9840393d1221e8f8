package txn

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sluicemq/sluice/coordinator"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
	"github.com/sluicemq/sluice/record"
)

const (
	// MaxCalls bounds the calls, and the answers, in one message.
	MaxCalls = 2048
	// AnswerTimeout is how long a call waits for its answer before it is made again.
	AnswerTimeout = coordinator.CommitTimeout + time.Second
	// After a failure, a call pauses for a time that doubles between these bounds, or until its leader changes.
	shortestPause, longestPause = 2 * time.Millisecond, 500 * time.Millisecond
)

// call is a message for the leader of a partition, whoever that is.
type call struct {
	to id.TopicPartition
	// known is an image that has the partition. If a later one lacks it, the call ends with UnknownTopicID.
	known id.ImageVersion
	// The message is one of these.
	check  *clusterv1.TxnCheck
	marker *clusterv1.TxnMarker
	// deadline is zero for a call that is made until it succeeds or is cancelled.
	deadline  time.Time
	cancelled func() bool
	// final picks the errors that end the call.
	final func(errcode.Code) bool
	// done is called once, with no lock held, unless the call is cancelled.
	done func(now time.Time, answer *clusterv1.TxnAnswer, err error)

	// Of the present attempt:
	leader  id.Node
	epoch   record.LeaderEpoch
	paused  bool
	pause   time.Duration
	failure error
}

// Courier takes calls to the leaders of partitions, and repeats them until they are answered. All that waits for one
// broker goes in one message. Only the answer to a call's latest attempt counts. The number of calls is bounded by
// the writes that the gate holds and by the partitions of the transactions being completed.
type Courier struct {
	node  id.Node
	image func() *metadata.Image
	ready func(id.Node)
	wake  chan struct{}

	mu       sync.Mutex
	attempts map[uint64]*call
	unsent   map[id.Node]map[uint64]*call
	timers   coordinator.Timers[uint64]
	number   uint64 // of the last attempt
	serial   uint64 // of the last message
	seen     *metadata.Image
	due      time.Time // what the last Tick returned, or an earlier time since signalled
	retired  bool
	after    []func() // run at unlock
}

func newCourier(node id.Node, image func() *metadata.Image, ready func(id.Node)) *Courier {
	return &Courier{
		node: node, image: image, ready: ready, wake: make(chan struct{}, 1),
		attempts: map[uint64]*call{}, unsent: map[id.Node]map[uint64]*call{},
	}
}

func (c *Courier) unlock() {
	if due := c.timers.Due(); !coordinator.Earlier(due, c.due).Equal(c.due) {
		c.due = due
		select {
		case c.wake <- struct{}{}:
		default:
		}
	}
	after := c.after
	c.after = nil
	c.mu.Unlock()
	for _, do := range after {
		do()
	}
}

func (c *Courier) send(now time.Time, calls ...*call) {
	c.mu.Lock()
	defer c.unlock()
	for _, k := range calls {
		c.attempt(now, k)
	}
}

// attempt queues a call for its partition's leader, unless it is over.
func (c *Courier) attempt(now time.Time, k *call) {
	leader, epoch, deleted := k.route(c.image())
	k.leader, k.epoch = leader, epoch
	switch {
	case k.cancelled != nil && k.cancelled():
	case c.retired:
		c.finish(now, k, nil, errcode.New(errcode.NotLeaderOrFollower, "broker %d is stopping", c.node))
	case deleted:
		c.finish(now, k, nil, errcode.New(errcode.UnknownTopicID, "the topic of %s has been deleted", k.to))
	case !k.deadline.IsZero() && !now.Before(k.deadline) && k.failure != nil:
		c.finish(now, k, nil, errcode.New(errcode.CoordinatorNotAvailable, "%s", errcode.Message(k.failure)))
	case leader == id.NoNode:
		c.rest(now, k, errcode.New(errcode.LeaderNotAvailable, "its partition has no leader"))
	default:
		k.paused, k.failure = false, errcode.New(errcode.RequestTimedOut, "broker %d has not answered", leader)
		number := c.enter(k, now.Add(AnswerTimeout))
		if c.unsent[leader] == nil {
			c.unsent[leader] = map[uint64]*call{}
		}
		if c.unsent[leader][number] = k; len(c.unsent[leader]) == 1 {
			c.after = append(c.after, func() { c.ready(leader) })
		}
	}
}

func (k *call) route(image *metadata.Image) (leader id.Node, epoch record.LeaderEpoch, deleted bool) {
	_, p := image.Partition(k.to)
	if p == nil {
		return id.NoNode, record.NoLeaderEpoch, image.Version() >= k.known
	}
	return p.Leader, p.LeaderEpoch, false
}

func (c *Courier) rest(now time.Time, k *call, failure error) {
	k.paused, k.pause, k.failure = true, min(max(2*k.pause, shortestPause), longestPause), failure
	c.enter(k, now.Add(k.pause))
}

func (c *Courier) enter(k *call, until time.Time) uint64 {
	c.number++
	c.attempts[c.number] = k
	c.timers.Set(c.number, coordinator.Earlier(until, k.deadline))
	return c.number
}

// withdraw ends an attempt, and returns its call.
func (c *Courier) withdraw(number uint64) *call {
	k := c.attempts[number]
	delete(c.attempts, number)
	delete(c.unsent[k.leader], number)
	c.timers.Set(number, time.Time{})
	return k
}

func (c *Courier) finish(now time.Time, k *call, answer *clusterv1.TxnAnswer, err error) {
	c.after = append(c.after, func() { k.done(now, answer, err) })
}

// Next returns the next message for a broker, or nil. Messages must reach it in this order, or not at all.
func (c *Courier) Next(to id.Node) *clusterv1.TxnCalls {
	c.mu.Lock()
	defer c.unlock()
	var calls []*clusterv1.TxnCall
	for _, number := range slices.Sorted(maps.Keys(c.unsent[to])) {
		switch k := c.attempts[number]; {
		case k.cancelled != nil && k.cancelled():
			c.withdraw(number)
		case len(calls) < MaxCalls:
			delete(c.unsent[to], number)
			calls = append(calls, k.encode(number))
		}
	}
	if len(calls) == 0 {
		return nil
	}
	c.serial++
	message := &clusterv1.TxnCalls{Node: int32(c.node), Serial: c.serial, Calls: calls}
	if self := c.image().Broker(c.node); self != nil {
		message.BrokerEpoch = int64(self.Epoch)
	}
	return message
}

func (k *call) encode(number uint64) *clusterv1.TxnCall {
	m := &clusterv1.TxnCall{Number: number, TopicId: k.to.Topic.Bytes(), Partition: int32(k.to.Partition), LeaderEpoch: int32(k.epoch)}
	if k.check != nil {
		m.Call = &clusterv1.TxnCall_Check{Check: k.check}
	} else {
		m.Call = &clusterv1.TxnCall_Marker{Marker: k.marker}
	}
	return m
}

// Answered takes answers to this process's calls.
func (c *Courier) Answered(now time.Time, answers ...*clusterv1.TxnAnswer) {
	c.mu.Lock()
	defer c.unlock()
	for _, answer := range answers {
		if c.attempts[answer.GetNumber()] == nil {
			continue
		}
		k, code := c.withdraw(answer.GetNumber()), errcode.Code(answer.GetErrorCode())
		if code == errcode.None {
			c.finish(now, k, answer, nil)
		} else if err := errcode.New(code, "%s", answer.GetErrorMessage()); k.final(code) {
			c.finish(now, k, nil, err)
		} else {
			c.rest(now, k, err)
		}
	}
}

// Lost says that the connection to a broker has failed. What was meant for it is sent again after a pause.
func (c *Courier) Lost(now time.Time, node id.Node, cause error) {
	c.mu.Lock()
	defer c.unlock()
	for _, number := range slices.Sorted(maps.Keys(c.attempts)) {
		if k := c.attempts[number]; k.leader == node && !k.paused {
			c.rest(now, c.withdraw(number), errcode.New(errcode.BrokerNotAvailable, "broker %d cannot be reached: %v", node, cause))
		}
	}
}

// Tick repeats the calls whose leader has changed or whose wait is over. It returns when it is next due, or the zero
// time. Call it then, after each new image, and when [Courier.Wake] receives.
func (c *Courier) Tick(now time.Time) time.Time {
	c.mu.Lock()
	defer c.unlock()
	if image := c.image(); image != c.seen {
		c.seen = image
		for _, number := range slices.Sorted(maps.Keys(c.attempts)) {
			k := c.attempts[number]
			if leader, epoch, deleted := k.route(image); deleted || leader != k.leader || epoch != k.epoch {
				k.pause = 0
				c.attempt(now, c.withdraw(number))
			}
		}
	}
	for _, number := range c.timers.Expired(now) {
		c.attempt(now, c.withdraw(number))
	}
	c.due = c.timers.Due()
	return c.due
}

// Wake receives when a tick is due sooner than the last one said.
func (c *Courier) Wake() <-chan struct{} { return c.wake }

// Retire fails every call, now and from now on.
func (c *Courier) Retire(now time.Time) {
	c.mu.Lock()
	defer c.unlock()
	c.retired = true
	for _, number := range slices.Sorted(maps.Keys(c.attempts)) {
		c.attempt(now, c.withdraw(number))
	}
}
