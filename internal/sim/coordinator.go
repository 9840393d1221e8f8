package sim

import (
	"errors"
	"log/slog"
	"time"

	"github.com/sluicemq/sluice/coordinator"
	"github.com/sluicemq/sluice/coordinator/txn"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
	"github.com/sluicemq/sluice/record"
)

var errBroken = errors.New("the connection broke")

// coordination is a process's part in transactions. It does what packages broker and relay do with goroutines.
type coordination struct {
	*txn.Service
	process *process
	ticked  *metadata.Image
	// timer numbers the timers, of which only the last counts.
	timer int
}

func (p *process) startCoordination(logger *slog.Logger) {
	w, c := p.w, &coordination{process: p}
	c.Service = txn.NewService(txn.Config{
		Node: p.node, Replicas: p.set, Limits: txn.Limits{MaxTimeout: time.Minute, IDExpiry: time.Hour},
		Now: w.now, Spawn: p.spawn, Logger: logger,
		Ready: func(to id.Node) { p.after(w.latency()/4, dataLane, func() { c.send(to) }) },
		NewProducerID: func() (record.ProducerID, bool) {
			w.nextProducerID++
			return w.nextProducerID - 1, !w.mishap()
		},
	})
	p.coordination = c
}

// wake acts on the signals of the last step.
func (c *coordination) wake() {
	runtime, courier, image := signalled(c.Runtime.Wake()), signalled(c.Courier.Wake()), c.process.set.Image()
	if runtime || courier || image != c.ticked {
		c.ticked = image
		c.tickIn(0)
	}
}

func (c *coordination) tickIn(d time.Duration) {
	c.timer++
	w, timer := c.process.w, c.timer
	c.process.after(d, dataLane, func() {
		if c.timer != timer {
			return
		}
		if due := coordinator.Earlier(c.Runtime.Tick(w.now()), c.Courier.Tick(w.now())); !due.IsZero() {
			c.tickIn(max(due.Sub(w.now()), 0))
		}
	})
}

// send carries the courier's messages. One that goes wrong may still arrive long after its sender has given up on it,
// as from the buffers of a broken connection.
func (c *coordination) send(to id.Node) {
	p, w, peer := c.process, c.process.w, c.process.w.broker(to)
	for message := c.Courier.Next(to); message != nil; message = c.Courier.Next(to) {
		if w.options.Messages {
			w.notef("broker %d calls broker %d: %v", p.node, to, message)
		}
		reachable, delay := peer.up() && !w.isCut(p.node, to), w.latency()
		if broken := w.stormy && w.chance(w.plan.brokenCalls); broken || !reachable {
			if delay = w.outage(); peer.refuses() || w.chance(0.9) {
				p.after(w.latency(), dataLane, func() { c.Courier.Lost(w.now(), to, errBroken) })
			}
		}
		if reachable {
			c.deliver(peer.process, message, delay)
		}
		if reachable && w.mishap() {
			c.deliver(peer.process, message, w.outage())
		}
	}
}

func (c *coordination) deliver(to *process, message *clusterv1.TxnCalls, delay time.Duration) {
	p, w := c.process, c.process.w
	to.after(delay, dataLane, func() {
		to.coordination.Receive(w.now(), message, func(answer *clusterv1.TxnAnswer) {
			if answer.GetErrorCode() == int32(errcode.StaleBrokerEpoch) {
				w.counts[overtakenCalls]++
			}
			to.after(0, dataLane, func() {
				if !w.isCut(to.node, p.node) {
					p.after(w.latency(), dataLane, func() { c.Courier.Answered(w.now(), answer) })
				}
			})
		})
	})
}
