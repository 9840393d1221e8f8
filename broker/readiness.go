package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
)

// maxNamedLagging bounds the partitions that are named as the reason why a broker has not caught up.
const maxNamedLagging = 10

var (
	errDiskUnfit   = errors.New("its disk is full, failing or stalled")
	errCatchingUp  = errors.New("catching up: not yet in the ISR of all its partitions")
	errRegistering = errors.New("waiting to be registered by the active controller")
)

// AwaitCaughtUp waits until the broker is in the ISRs that it belongs in, and reports whether that happened before
// it retired or ctx ended. From then on, stopping another broker leaves no partition short of two replicas.
func (b *Broker) AwaitCaughtUp(ctx context.Context) bool {
	return b.awaitImage(ctx, func(image *metadata.Image) bool { return lagging(image, b.ID(), b.process) == nil })
}

// CatchingUp returns what [Broker.AwaitCaughtUp] waits for, or nil.
func (b *Broker) CatchingUp() error { return lagging(b.image(), b.ID(), b.process) }

// CatchingUpInPublic is [Broker.CatchingUp] for anybody to read. Where topics may be hidden, it names none.
func (b *Broker) CatchingUpInPublic() error {
	err := b.CatchingUp()
	if err == nil || errors.Is(err, errRegistering) || b.authenticator == nil && !b.guard.Enabled() {
		return err
	}
	return errCatchingUp
}

// DiskTrouble returns why the broker's disk is unfit to hold replicas, or nil.
func (b *Broker) DiskTrouble() error {
	if !b.replicas.DiskFit() {
		return errDiskUnfit
	}
	return nil
}

// lagging returns why a process does not yet stand in full for its broker, or nil.
//
// Two kinds of partition are not waited for. One without a leader may need other brokers, which may be waiting to be
// started until this one is ready. A replica that a move is adding may take hours, and the partition is whole without it.
func lagging(image *metadata.Image, node id.Node, process id.Process) error {
	// Until the image has this process's registration, a place in an ISR is that of the process before.
	if self := image.Broker(node); self == nil || self.Process != process || self.State != metadata.Active {
		return errRegistering
	}
	var named []string
	missing := 0
	for tp, p := range image.Partitions() {
		if p.Leader == id.NoNode || !slices.Contains(p.Origin(), node) || slices.Contains(p.ISR, node) {
			continue
		}
		if missing++; missing <= maxNamedLagging {
			named = append(named, fmt.Sprintf("%s/%d", image.TopicByID(tp.Topic).Name, tp.Partition))
		}
	}
	if missing == 0 {
		return nil
	}
	list := strings.Join(named, ", ")
	if missing > len(named) {
		list += fmt.Sprintf(" and %d more", missing-len(named))
	}
	return fmt.Errorf("catching up: not yet in the ISR of %s", list)
}
