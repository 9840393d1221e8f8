package active

import (
	"time"

	"github.com/sluicemq/sluice/controller/decide"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// Stream names one session stream. The caller numbers them from 1 up, and never uses a number twice.
type Stream uint64

const noStream Stream = 0

// Request names one change request. The caller chooses the numbers.
type Request uint64

// Event is something that happened: one of the types in this file that say so.
type Event interface{ happen(*Machine) }

// Tick is the event that only time has passed.
type Tick struct{}

// Received is the event that a broker sent a message. A stream begins with its first one.
type Received struct {
	Stream  Stream
	Message *clusterv1.SessionRequest
}

// Closed is the event that a stream has ended. It need not follow a close that the machine asked for.
type Closed struct{ Stream Stream }

// Probed is the event that a probe has its result.
type Probed struct {
	Probe
	// Refused is set only if nothing listens at the address.
	Refused bool
}

// Requested is the event that a broker asked for a change. It gets exactly one [Reply].
type Requested struct {
	Request Request
	Change  *clusterv1.ChangeRequest
	// Controllers is what each member of the Raft group supports. Only a raise of the level needs it.
	Controllers []*clusterv1.ControllerRelease
}

// Committed is the event that the entry from [Actions.Log] is in the log, and has made Image.
type Committed struct{ Image *metadata.Image }

// Resigned is the event that this controller no longer leads, or that its entry failed. It is the last one.
type Resigned struct{}

// Actions is what the caller must do, in the order of the fields.
type Actions struct {
	// Notes explain the entry that was just committed.
	Notes []decide.Note
	Sends []Send
	// Closes are streams to end, once all that was sent on them is on its way.
	Closes  []Stream
	Replies []Reply
	// Probes each need one [Probed] in answer.
	Probes []Probe
	// Log, if not nil, is an entry to append. It needs a [Committed] or a [Resigned] in answer.
	Log *clusterv1.Entry
	// Wake is when to send a [Tick], unless another event comes first.
	Wake time.Time
}

// Send is a message or a snapshot for one stream.
type Send struct {
	Stream  Stream
	Message *clusterv1.SessionResponse
	// Snapshot is set instead of Message if the broker needs a whole image. See [SnapshotParts].
	Snapshot *metadata.Image
}

// Reply answers a [Requested].
type Reply struct {
	Request  Request
	Response *clusterv1.ChangeResponse
}

// Probe asks whether a broker's peer port refuses connections.
type Probe struct {
	Node    id.Node
	Epoch   id.BrokerEpoch
	Address string
}
