package coordinator

import "sync"

// outbox releases a shard's answers in order. Its length is bounded by the requests that the doors have in
// flight, each for at most [CommitTimeout].
type outbox struct {
	mu       sync.Mutex
	queue    []*parcel
	holders  int
	draining bool
}

// parcel is the answers of one step.
type parcel struct {
	outbox  *outbox
	answers []func(error)
	ready   bool
	err     error
}

// hold leaves the answers that become ready to the matching resume.
func (o *outbox) hold() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.holders++
}

func (o *outbox) resume() {
	o.mu.Lock()
	o.holders--
	o.drainAndUnlock()
}

// add queues answers that wait for the parcel's Answer.
func (o *outbox) add(answers []func(error)) *parcel {
	return o.push(&parcel{outbox: o, answers: answers})
}

// fail queues answers that wait only for those before them. The outbox must be held.
func (o *outbox) fail(err error, answers ...func(error)) {
	o.push(&parcel{answers: answers, ready: true, err: err})
}

func (o *outbox) push(p *parcel) *parcel {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.queue = append(o.queue, p)
	return p
}

// Answer is how the replica says that the wait has ended.
func (p *parcel) Answer(err error) {
	o := p.outbox
	o.mu.Lock()
	p.ready = true
	if err != nil {
		p.err = unavailable(err)
	}
	if o.holders > 0 {
		o.mu.Unlock()
		return
	}
	o.drainAndUnlock()
}

func (o *outbox) drainAndUnlock() {
	if o.draining {
		o.mu.Unlock()
		return
	}
	o.draining = true
	for len(o.queue) > 0 && o.queue[0].ready {
		p := o.queue[0]
		o.queue[0], o.queue = nil, o.queue[1:]
		o.mu.Unlock()
		for _, answer := range p.answers {
			answer(p.err)
		}
		o.mu.Lock()
	}
	o.draining = false
	o.mu.Unlock()
}
