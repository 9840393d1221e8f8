package workload

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/sluicemq/sluice/internal/chaos/history"
	"github.com/sluicemq/sluice/record"
)

// auditInterval passes between two looks at a group's offsets.
const auditInterval = 100 * time.Millisecond

// An auditor follows a group's committed offsets in one topic.
type auditor struct {
	stage        *Stage
	group, topic string
	// saw, if set, is told of each change.
	saw func(history.Commit)

	mu      sync.Mutex
	offsets map[history.Partition]record.Offset
}

func (s *Stage) newAuditor(group, topic string) *auditor {
	return &auditor{stage: s, group: group, topic: topic, offsets: map[history.Partition]record.Offset{}}
}

func (a *auditor) run(ctx context.Context) error {
	c, err := a.stage.connect("audit")
	if err != nil {
		return err
	}
	defer c.Close()
	for Sleep(ctx, auditInterval) {
		described, err := c.Admin().DescribeGroup(ctx, a.group)
		if err != nil {
			continue // a fault; if it lasts, drained says so
		}
		offsets := map[history.Partition]record.Offset{}
		for _, p := range described.Partitions {
			offsets[partitionOf(p.Topic, p.Partition)] = max(p.Committed, 0)
		}
		a.mu.Lock()
		for _, p := range partitionsOf(a.topic) {
			if offsets[p] != a.offsets[p] && a.saw != nil {
				a.saw(history.Commit{Partition: p, Offset: offsets[p], At: a.stage.Recorder.Now()})
			}
		}
		a.offsets = offsets
		a.mu.Unlock()
	}
	return nil
}

func (*auditor) settle(context.Context) error { return nil }

// drained returns nil if the group has committed all that was written.
func (a *auditor) drained() error {
	last := a.stage.lastWritten(a.topic)
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, p := range partitionsOf(a.topic) {
		if a.offsets[p] <= last[p] {
			return fmt.Errorf("group %s is stuck at offset %d of %s, which has a record at %d", a.group, a.offsets[p], p, last[p])
		}
	}
	return nil
}
