package group

import (
	"errors"
	"testing"

	"github.com/sluicemq/sluice/coordinator"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
)

func TestAFullShardRefusesOnlyWhatWouldAddToIt(t *testing.T) {
	w := newWorld(t)
	w.resize("orders", 1)
	offset := Offset{Partition: id.TopicPartition{Topic: w.machine.image.Topic("orders").ID}, Metadata: "m"}
	commit := func(group string) (err error) {
		w.step(func(step *coordinator.Step) {
			_, err = w.machine.Commit(step, Commit{Identity: Identity{Group: group}, Epoch: NoEpoch, Offsets: []Offset{offset}})
		})
		return err
	}
	if err := commit("old"); err != nil {
		t.Fatal(err)
	}

	w.machine.scale = scale{bytes: MaxShardBytes, weighed: w.now} // as if others had filled it a moment ago
	if err := commit("new"); !errors.Is(err, errcode.PolicyViolation) {
		t.Fatalf("a new offset got %v", err)
	}
	if err := commit("old"); err != nil {
		t.Fatalf("an offset that replaces another got %v", err)
	}
	w.advance(reweighInterval)
	if err := commit("new"); err != nil {
		t.Fatalf("once the others had gone, a new offset got %v", err)
	}
	if want := 2 * (offsetWeight + len(offset.Metadata)); w.machine.scale.bytes != want {
		t.Fatalf("the shard weighs %d bytes, want %d", w.machine.scale.bytes, want)
	}
}
