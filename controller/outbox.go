package controller

import (
	"github.com/sluicemq/sluice/controller/active"
	"github.com/sluicemq/sluice/internal/id"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// outboxSize is how many messages may wait for one broker. One that falls further behind loses its stream,
// and gets a snapshot on the next.
const outboxSize = 1024

// outbox carries messages from a term to one broker's stream, so that no broker can hold up the term.
type outbox struct {
	node   id.Node
	queue  chan active.Send
	closed chan struct{}
}

func newOutbox(node id.Node) *outbox {
	return &outbox{node: node, queue: make(chan active.Send, outboxSize), closed: make(chan struct{})}
}

func (o *outbox) offer(send active.Send) bool {
	select {
	case o.queue <- send:
		return true
	default:
		return false
	}
}

// close lets drain end after what is queued. Nothing may be offered afterwards.
func (o *outbox) close() {
	close(o.queue)
	close(o.closed)
}

// drain writes messages until the outbox is closed and empty, or a write fails.
func (o *outbox) drain(write func(*clusterv1.SessionResponse) error) error {
	for send := range o.queue {
		if send.Snapshot == nil {
			if err := write(send.Message); err != nil {
				return err
			}
			continue
		}
		for part := range active.SnapshotParts(send.Snapshot) {
			if err := write(part); err != nil {
				return err
			}
		}
	}
	return nil
}
