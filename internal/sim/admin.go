package sim

import (
	"slices"
	"strconv"

	"github.com/sluicemq/sluice/controller/active"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
	"github.com/sluicemq/sluice/record"
)

// admin is the operator, who makes one change at a time.
type admin struct {
	// changing is set until the last change has been committed, refused or lost.
	changing bool
	requests active.Request
}

// request asks the active controller for a change, and reports whether it could.
func (w *world) request(change *clusterv1.ChangeRequest) bool {
	t := w.quorum.leader
	if w.admin.changing || t == nil || !t.runs(controlLane) {
		return false
	}
	w.admin.changing = true
	w.admin.requests++
	t.step(active.Requested{Request: w.admin.requests, Change: change})
	return true
}

// createMissingTopic asks for a topic of the plan that does not exist, and says so. It returns "" if all do.
func (w *world) createMissingTopic() string {
	for _, t := range w.plan.topics {
		if w.quorum.image.Topic(t.name) == nil {
			topic := w.uuid()
			w.request(&clusterv1.ChangeRequest{Change: &clusterv1.ChangeRequest_CreateTopic{CreateTopic: &clusterv1.CreateTopic{
				TopicId: topic[:], Name: t.name, Partitions: int32(t.partitions), Replicas: int32(t.replicas), Settings: t.settings,
			}}})
			return "topic " + t.name + " does not exist"
		}
	}
	return ""
}

func (w *world) deleteTopic(r *replica) {
	if w.chance(0.3) && !r.internal() {
		w.request(&clusterv1.ChangeRequest{Change: &clusterv1.ChangeRequest_DeleteTopic{
			DeleteTopic: &clusterv1.DeleteTopic{TopicId: r.tp.Topic.Bytes()},
		}})
	}
}

func (w *world) electPreferred(r *replica) {
	w.request(&clusterv1.ChangeRequest{Change: &clusterv1.ChangeRequest_ElectLeader{
		ElectLeader: &clusterv1.ElectLeader{TopicId: r.tp.Topic.Bytes(), Partition: int32(r.tp.Partition)},
	}})
}

func (w *world) changeMinISR(r *replica) {
	minISR, siblings := 1+w.IntN(len(r.replicas)), w.partitionsOf(r)
	for _, p := range siblings {
		if len(slices.DeleteFunc(slices.Clone(p.replicas), func(r *replica) bool { return !r.lost })) >= minISR {
			return // the new setting would not cover what has been lost already
		}
	}
	if w.configure(r, metadata.MinISRSetting, strconv.Itoa(minISR)) {
		for _, p := range siblings {
			p.promise.copies = min(p.promise.copies, minISR)
		}
	}
}

func (w *world) changeFlush(r *replica) {
	value := pick(w.dice, "1", "1", "5", "1000000")
	if w.configure(r, flushSetting, value) && value != "1" {
		for _, p := range w.partitionsOf(r) {
			p.promise.synced = false
		}
	}
}

func (w *world) configure(r *replica, key, value string) bool {
	return w.request(&clusterv1.ChangeRequest{Change: &clusterv1.ChangeRequest_ConfigureTopic{ConfigureTopic: &clusterv1.ConfigureTopic{
		TopicId: r.tp.Topic.Bytes(), Edits: []*clusterv1.SettingEdit{{Op: clusterv1.SettingEdit_OP_SET, Key: key, Value: value}},
	}}})
}

// partitionsOf returns the partitions of a replica's topic.
func (w *world) partitionsOf(r *replica) []*partition {
	return slices.DeleteFunc(slices.Clone(w.partitions), func(p *partition) bool { return p.tp.Topic != r.tp.Topic })
}

// deleteRecords asks for a new start, which may lie inside a batch or beyond what is committed.
func (w *world) deleteRecords(some *replica) {
	r := some.replicaOn(some.findLeader())
	if !r.broker.up() || r.internal() {
		return
	}
	r.broker.process.after(w.latency(), dataLane, func() {
		if r.live == nil || slices.ContainsFunc(r.replicas, func(r *replica) bool { return r.flip != nil && holdsHistory(r.flip.file) }) {
			return
		}
		l := &r.ledger
		before := max(l.end+2-record.Offset(w.Int64N(int64(l.end)>>w.IntN(5)+1)), 0)
		l.deletedBelow = max(l.deletedBelow, min(before, l.end))
		_, _, err := r.live.DeleteBefore(w.now(), before)
		w.notef("%s is asked to delete the records below %d; error: %v", r, before, err)
	})
}
