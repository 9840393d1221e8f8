package client

import (
	"log/slog"
	"sync"
	"time"

	"github.com/sluicemq/sluice/client/internal/cluster"
	"github.com/sluicemq/sluice/client/internal/fetch"
	"github.com/sluicemq/sluice/client/internal/produce"
)

// maxWaitingEvents bounds the events that wait for slow hooks.
const maxWaitingEvents = 1 << 16

// observer carries events to the application's hooks.
type observer struct {
	// Hooks only queue their event, so they may be called under any lock. One that nobody has set is nil.
	Hooks
	logger *slog.Logger
	tasks  sync.WaitGroup

	mu       sync.Mutex
	waiting  []func()
	missed   int
	overflow []func(OverflowEvent)
	running  bool
	closed   bool
}

func newObserver(options []Option, logger *slog.Logger) *observer {
	o := &observer{logger: logger}
	for _, option := range options {
		h, ok := option.(hooksOption)
		if !ok {
			continue
		}
		subscribe(o, &o.OnConnect, h.OnConnect)
		subscribe(o, &o.OnDisconnect, h.OnDisconnect)
		subscribe(o, &o.OnBatch, h.OnBatch)
		subscribe(o, &o.OnBufferWait, h.OnBufferWait)
		subscribe(o, &o.OnThrottle, h.OnThrottle)
		subscribe(o, &o.OnFetch, h.OnFetch)
		subscribe(o, &o.OnRebalance, h.OnRebalance)
		subscribe(o, &o.OnCommit, h.OnCommit)
		subscribe(o, &o.OnTransaction, h.OnTransaction)
		if h.OnOverflow != nil {
			o.overflow = append(o.overflow, h.OnOverflow)
		}
	}
	return o
}

// subscribe makes announce queue a call of hook, after whatever it did before.
func subscribe[E any](o *observer, announce *func(E), hook func(E)) {
	if hook == nil {
		return
	}
	earlier := *announce
	*announce = func(e E) {
		if earlier != nil {
			earlier(e)
		}
		o.post(func() { hook(e) })
	}
}

func (o *observer) post(call func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case o.closed:
	case len(o.waiting) == maxWaitingEvents:
		o.missed++
	default:
		if o.waiting = append(o.waiting, call); !o.running {
			o.running = true
			o.tasks.Go(o.deliver)
		}
	}
}

func (o *observer) deliver() {
	for {
		o.mu.Lock()
		calls, missed := o.waiting, o.missed
		o.waiting, o.missed, o.running = nil, 0, len(calls) > 0
		o.mu.Unlock()
		if len(calls) == 0 {
			return
		}
		for _, call := range calls {
			o.run(call)
		}
		if missed > 0 {
			o.logger.Warn("The hooks are too slow, and have missed events", "events", missed)
			for _, hook := range o.overflow {
				o.run(func() { hook(OverflowEvent{Events: missed}) })
			}
		}
	}
}

func (o *observer) run(call func()) {
	if err := guarded("a hook", call); err != nil {
		o.logger.Warn("A hook failed", "error", err)
	}
}

// close waits until the hooks have had every event so far. There are no later ones.
func (o *observer) close() {
	o.mu.Lock()
	o.closed = true
	o.mu.Unlock()
	o.tasks.Wait()
}

func (o *observer) ofConnections() (watch cluster.Observer) {
	if o.OnConnect != nil {
		watch.Connected = func(address string, took time.Duration, err error) {
			o.OnConnect(ConnectEvent{Address: address, Duration: took, Err: err})
		}
	}
	if o.OnDisconnect != nil {
		watch.Disconnected = func(address string, age time.Duration) { o.OnDisconnect(DisconnectEvent{Address: address, Age: age}) }
	}
	return watch
}

func (o *observer) ofProducer() (watch produce.Observer) {
	if o.OnBatch != nil {
		watch.Settled = func(s produce.Summary) {
			o.OnBatch(BatchEvent{
				Topic: s.Topic, Partition: Partition(s.Partition),
				Records: s.Records, Bytes: s.PlainBytes, CompressedBytes: s.Bytes,
				QueueTime: s.Queued, Latency: s.Latency, Retries: s.Retries,
				BufferedBytes: s.MemoryUsed, BufferMemory: s.MemoryLimit, Err: s.Err, MaybeWritten: s.MaybeWritten,
			})
		}
	}
	if o.OnBufferWait != nil {
		watch.Waited = func(topic string, partition int32, took time.Duration, err error) {
			o.OnBufferWait(BufferWaitEvent{Topic: topic, Partition: Partition(partition), Duration: took, Err: err})
		}
	}
	watch.Throttled = o.ofThrottling(false)
	return watch
}

func (o *observer) ofFetcher(group string) (watch fetch.Observer) {
	if o.OnFetch != nil {
		watch.Fetched = func(a fetch.Arrival) {
			o.OnFetch(FetchEvent{
				Topic: a.Topic, Partition: Partition(a.Partition), Group: group,
				Records: a.Records, Bytes: a.Bytes, Lag: a.Lag, BufferedBytes: a.Buffered, Err: a.Err,
			})
		}
	}
	watch.Throttled = o.ofThrottling(true)
	return watch
}

func (o *observer) ofThrottling(fetching bool) func(string, time.Duration) {
	if o.OnThrottle == nil {
		return nil
	}
	return func(address string, pause time.Duration) {
		o.OnThrottle(ThrottleEvent{Address: address, Fetching: fetching, Pause: pause})
	}
}

func (o *observer) rebalanced(e RebalanceEvent) {
	if o.OnRebalance != nil {
		o.OnRebalance(e)
	}
}

func (o *observer) committed(e CommitEvent) {
	if o.OnCommit != nil {
		o.OnCommit(e)
	}
}

func (o *observer) finished(t *Transaction) {
	if o.OnTransaction == nil {
		return
	}
	e := TransactionEvent{TransactionalID: t.producer.id, Duration: time.Since(t.began), EndDuration: time.Since(t.endBegan)}
	if t.result != nil {
		e.Err = t.result
	}
	o.OnTransaction(e)
}
