package metadata_test

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/metadata/metadatatest"
)

func TestEachRecoveryPassesEveryCounterAndTrustsNoISR(t *testing.T) {
	c := metadatatest.New(1, 2, 3)
	tp := id.TopicPartition{Topic: c.CreateTopic("t", 1, 3).ID}
	backup := c.Image()
	before := c.Elect(tp, 2)
	for number := uint32(1); number <= metadata.MaxRecoveries; number++ {
		restored, err := backup.Restore(metadata.Restoration{Recovery: id.NewRecovery(number)})
		if err == nil {
			restored, err = metadata.Unmarshal(restored.Marshal())
		}
		if err != nil {
			t.Fatal(err)
		}
		_, was := before.Partition(tp)
		_, p := restored.Partition(tp)
		if restored.Version() <= before.Version() || restored.NextProducerID() <= before.NextProducerID() ||
			restored.Broker(1).Epoch <= before.Broker(3).Epoch || p.LeaderEpoch <= was.LeaderEpoch || p.Version <= was.Version {
			t.Fatalf("recovery %d repeats a counter: %+v after %+v", number, p, was)
		}
		if !restored.Restored(p) || len(p.ISR)+len(p.Eligible) > 0 || !slices.Equal(restored.Awaited(), []id.Node{1, 2, 3}) {
			t.Fatalf("recovery %d has %+v, and awaits %v", number, p, restored.Awaited())
		}
		before = restored
	}
	for _, number := range []uint32{1, metadata.MaxRecoveries, metadata.MaxRecoveries + 1} {
		if _, err := before.Restore(metadata.Restoration{Recovery: id.NewRecovery(number)}); err == nil {
			t.Errorf("the number %d was accepted", number)
		}
	}
}

func TestABackupIsReadWholeOrNotAtAll(t *testing.T) {
	c := metadatatest.New(1)
	c.CreateTopic("t", 2, 1)
	data := metadata.Backup{Image: c.Image(), Taken: time.UnixMilli(1234)}.Marshal()
	if got, err := metadata.UnmarshalBackup(data); err != nil || got.Taken.UnixMilli() != 1234 || !bytes.Equal(got.Image.Marshal(), c.Image().Marshal()) {
		t.Fatalf("got %+v, %v", got, err)
	}
	for i := range data {
		flipped := bytes.Clone(data)
		flipped[i] ^= 1
		for _, bad := range [][]byte{flipped, data[:i]} {
			if _, err := metadata.UnmarshalBackup(bad); err == nil {
				t.Fatalf("damage at byte %d went unnoticed", i)
			}
		}
	}
}
