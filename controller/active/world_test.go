package active

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/metadata/metadatatest"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

const heartbeatInterval = 500 * time.Millisecond

// world stands in for Raft, the network and the brokers, and writes down what the machine does.
type world struct {
	t       *testing.T
	now     time.Time
	wake    time.Time
	config  Config
	machine *Machine
	image   *metadata.Image

	processes map[string]*process
	streams   []*process // by number, from 1
	refusing  map[id.Node]bool
	// While holding, an entry stays in held until the story commits it.
	holding bool
	held    *clusterv1.Entry
	tracing bool
	seen    []string
}

// process is one run of a broker, named by its node id and perhaps a letter.
type process struct {
	name     string
	register *clusterv1.Register
	stream   Stream
	epoch    int64
	image    *metadata.Image
	status   *clusterv1.Heartbeat
	beat     time.Time
	// speaks is set while it is registered and sends heartbeats.
	speaks bool
}

func newWorld(t *testing.T) *world {
	w := &world{
		t: t, now: time.Unix(0, 0), image: metadata.EmptyFor(metadata.Support{Max: 9}), streams: []*process{nil},
		config:    Config{Node: 101, Cluster: metadatatest.ID[id.Cluster]("cluster")},
		processes: map[string]*process{}, refusing: map[id.Node]bool{},
	}
	w.startTerm()
	w.seen = nil
	return w
}

func (w *world) startTerm() {
	w.machine, w.held = New(w.now, w.config, w.image), nil
	w.step(Tick{})
}

func (w *world) sayf(format string, args ...any) {
	w.seen = append(w.seen, fmt.Sprintf(format, args...))
}

func (w *world) tracef(format string, args ...any) {
	if w.tracing {
		w.sayf(format, args...)
	}
}

func (w *world) step(event Event) {
	actions := w.machine.Step(w.now, event)
	w.wake = actions.Wake
	for _, send := range actions.Sends {
		w.deliver(send)
	}
	for _, stream := range actions.Closes {
		p := w.streams[stream]
		w.tracef("close %s", p.name)
		if p.stream == stream {
			p.stream, p.speaks = noStream, false
		}
	}
	for _, reply := range actions.Replies {
		w.hearReply(reply.Response)
	}
	if actions.Log != nil {
		if w.held != nil {
			w.t.Fatal("two entries are in flight")
		}
		if w.held = actions.Log; !w.holding {
			w.commit()
		}
	}
	for _, probe := range actions.Probes {
		w.step(Probed{Probe: probe, Refused: w.refusing[probe.Node]})
	}
}

func (w *world) commit() {
	before := w.image
	next, err := before.Apply(before.Version()+1, w.held)
	if err != nil {
		w.t.Fatal(err)
	}
	w.image, w.held = next, nil
	w.checkInvariants(before)
	w.describe(before)
	w.step(Committed{Image: next})
}

func (w *world) deliver(send Send) {
	p := w.streams[send.Stream]
	if p.stream != send.Stream {
		w.t.Fatalf("a message for %s on a stream that has ended: %v", p.name, send.Message)
	}
	var err error
	switch m := send.Message; {
	case send.Snapshot != nil:
		w.tracef("snapshot to %s", p.name)
		var data []byte
		for part := range SnapshotParts(send.Snapshot) {
			data = append(data, part.GetSnapshot().GetData()...)
		}
		p.image, err = metadata.UnmarshalFor(metadata.SupportOf(p.register.GetSupport()), data)
	case m.GetCommitted() != nil:
		w.tracef("entry to %s", p.name)
		p.image, err = p.image.Apply(id.ImageVersion(m.GetCommitted().GetVersion()), m.GetCommitted().GetEntry())
	case m.GetRegistered() != nil:
		p.epoch, p.speaks, p.beat = m.GetRegistered().GetBrokerEpoch(), true, w.now
		w.tracef("welcome %s epoch=%d", p.name, p.epoch)
	case m.GetRejected() != nil:
		w.sayf("reject %s %s", p.name, errcode.Code(m.GetRejected().GetCode()))
	case m.GetHeartbeatAck() != nil:
		w.tracef("ack %s", p.name)
	case m.GetRefusals() != nil:
		w.sayf("refuse %s", p.name)
	}
	if err != nil {
		w.t.Fatalf("broker %s: %v", p.name, err)
	}
}

func (w *world) hearReply(r *clusterv1.ChangeResponse) {
	switch {
	case r.GetError() != nil:
		w.sayf("error %s", errcode.Code(r.GetError().GetCode()))
	case r.GetTargetErrors()[0] != nil:
		w.sayf("error %s", errcode.Code(r.GetTargetErrors()[0].GetCode()))
	case r.GetImageVersion() != uint64(w.image.Version()):
		w.t.Fatalf("a reply names version %d, and the image is at %d", r.GetImageVersion(), w.image.Version())
	case r.GetProducerIdCount() > 0:
		w.sayf("ids %d+%d", r.GetFirstProducerId(), r.GetProducerIdCount())
	case r.GetLeader() > 0:
		w.sayf("chose %d end=%d", r.GetLeader(), r.GetLeaderEndOffset())
	default:
		w.sayf("ok")
	}
}

func (w *world) send(p *process, message *clusterv1.SessionRequest) {
	if p.stream == noStream {
		w.t.Fatalf("broker %s has no stream", p.name)
	}
	w.step(Received{Stream: p.stream, Message: message})
}

func (w *world) heartbeat(p *process) {
	p.beat, p.status.AppliedVersion = w.now, uint64(p.image.Version())
	w.send(p, &clusterv1.SessionRequest{Message: &clusterv1.SessionRequest_Heartbeat{Heartbeat: p.status}})
}

func (w *world) hangUp(p *process) {
	if stream := p.stream; stream != noStream {
		p.stream, p.speaks = noStream, false
		w.step(Closed{Stream: stream})
	}
}

// advance lets time pass, with a tick only when the machine has asked for one.
func (w *world) advance(d time.Duration) {
	for end := w.now.Add(d); w.now.Before(end); {
		names, moments := slices.Sorted(maps.Keys(w.processes)), []time.Time{end, w.wake}
		for _, p := range w.processes {
			if p.speaks {
				moments = append(moments, p.beat.Add(heartbeatInterval))
			}
		}
		if next := slices.MinFunc(moments, time.Time.Compare); next.After(w.now) {
			w.now = next
		}
		if !w.now.Before(w.wake) {
			w.step(Tick{})
		}
		for _, name := range names {
			if p := w.processes[name]; p.speaks && w.now.Sub(p.beat) >= heartbeatInterval {
				w.heartbeat(p)
			}
		}
	}
}

// describe writes down what an entry changed.
func (w *world) describe(before *metadata.Image) {
	if w.image.Level() != before.Level() {
		w.sayf("level %d", w.image.Level())
	}
	for _, b := range w.image.Registrations() {
		if was := before.Broker(b.ID); was == nil || was.Epoch != b.Epoch {
			w.sayf("broker %d %s epoch=%d", b.ID, b.State, b.Epoch)
		} else if was.State != b.State {
			w.sayf("broker %d %s", b.ID, b.State)
		}
		if was := before.Broker(b.ID); was != nil && was.Standing != b.Standing {
			w.sayf("broker %d %s", b.ID, [...]string{"member", "leaving", "removed"}[b.Standing])
		}
	}
	var lines []string
	for _, tp := range metadata.Diff(before, w.image).Changed {
		_, was := before.Partition(tp)
		if t, p := w.image.Partition(tp); was == nil || was.Version != p.Version {
			lines = append(lines, fmt.Sprintf("%s/%d %s", t.Name, tp.Partition, stateOf(was, p)))
		}
	}
	slices.Sort(lines)
	w.seen = append(w.seen, lines...)
	for stone := range w.image.Tombstones() {
		if !before.Deleted(stone.Topic) {
			w.sayf("tombstone for %s", list(stone.Holders))
		}
	}
	for stone := range before.Tombstones() {
		if !w.image.Deleted(stone.Topic) {
			w.sayf("tombstone dropped")
		}
	}
}

func stateOf(was, p *metadata.Partition) string {
	state := fmt.Sprintf("leader=%d epoch=%d isr=%s", p.Leader, p.LeaderEpoch, list(p.ISR))
	if p.Leader == id.NoNode {
		state = fmt.Sprintf("leaderless epoch=%d", p.LeaderEpoch)
	}
	if len(p.Eligible) > 0 {
		state += " eligible=" + list(p.Eligible)
	}
	if len(p.LastKnown) > 0 {
		state += " last-known=" + list(p.LastKnown)
	}
	if was != nil && was.MinISR != p.MinISR {
		state += fmt.Sprintf(" min=%d", p.MinISR)
	}
	switch {
	case p.Move != nil:
		state += fmt.Sprintf(" moving=%s>%s", list(p.Move.From), list(p.Move.To))
		if len(p.Move.Abandoned) > 0 {
			state += " abandoned=" + list(p.Move.Abandoned)
		}
	case was != nil && !slices.Equal(was.Replicas, p.Replicas):
		state += " replicas=" + list(p.Replicas)
	}
	for _, d := range p.Departed {
		state += fmt.Sprintf(" departed=%d", d.Node)
	}
	return state
}

func list(nodes []id.Node) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(nodes), "[]"), " ", ",")
}

func (w *world) checkInvariants(before *metadata.Image) {
	for tp, p := range w.image.Partitions() {
		t, _ := w.image.Partition(tp)
		_, was := before.Partition(tp)
		must := func(holds bool, what string) {
			if !holds {
				w.t.Fatalf("%s: %+v, which was %+v", what, p, was)
			}
		}
		all := slices.Sorted(slices.Values(slices.Concat(p.ISR, p.Eligible, p.LastKnown)))
		must(len(all) > 0, "nobody is remembered as having the records")
		must(len(slices.Compact(slices.Clone(all))) == len(all), "the sets overlap")
		must(slices.Contains(p.ISR, p.Leader) || p.Leader == id.NoNode && len(p.ISR) == 0, "the leader is not in the ISR")
		must(len(p.ISR) < p.MinISR || len(p.Eligible) == 0, "replicas are eligible beside a full ISR")
		must(p.MinISR == t.Config.MinISR(len(p.Origin())), "the minimum does not follow the settings")
		must(p.Move == nil || slices.Equal(p.Replicas, slices.Concat(p.Move.To, p.Move.Removing())), "the replicas are not those of the move")
		for _, node := range all {
			must(slices.Contains(p.Replicas, node), "a set has a broker that is no replica")
		}
		for _, d := range p.Departed {
			must(!slices.Contains(p.Replicas, d.Node), "a replica may be deleted")
		}
		for _, node := range p.ISR {
			state := w.image.Broker(node).State
			must(state == metadata.Active || state == metadata.Draining && node == p.Leader, "the ISR has a broker that is not active")
		}
		for _, node := range p.Eligible {
			must(p.Leader != id.NoNode || w.image.Broker(node).State != metadata.Active, "an eligible replica was not elected")
		}
		if was != nil && was.LeaderEpoch == p.LeaderEpoch && p.Leader != id.NoNode {
			must(was.Leader == p.Leader && before.Broker(p.Leader).Epoch == w.image.Broker(p.Leader).Epoch, "a leader epoch outlived its leader")
		}
	}
}

// checkBrokersAgree fails unless every connected broker has the controller's image.
func (w *world) checkBrokersAgree() {
	for _, p := range w.processes {
		if p.speaks && !bytes.Equal(p.image.Marshal(), w.image.Marshal()) {
			w.t.Fatalf("broker %s has another image, at version %d, than the controller at %d", p.name, p.image.Version(), w.image.Version())
		}
	}
}
