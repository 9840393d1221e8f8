package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluicemq/sluice/client/internal/cluster"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

// maxOffsetsPerCall is the most that a coordinator takes in one request.
const maxOffsetsPerCall = 1 << 16

// Checkpoint is how far a partition has been processed.
type Checkpoint struct {
	TopicPartition
	// TopicID tells the topic from an earlier one of its name. The zero value is not checked.
	TopicID TopicID
	// Offset is the next to read, or [NoOffset] if nothing is stored.
	Offset Offset
	// LeaderEpoch is that of the last record processed, by which a truncated log is noticed, or
	// [record.NoLeaderEpoch].
	LeaderEpoch record.LeaderEpoch
	// Owner is the number that [OffsetStore.Claim] gave the partition's owner.
	Owner int64
}

// GroupOffsets is checkpoints, and the member of a group that may commit them.
type GroupOffsets struct {
	Group string
	// MemberID is empty for a consumer that has its partitions by [Consumer.Assign].
	MemberID    string
	MemberEpoch int32
	InstanceID  string
	Checkpoints []Checkpoint
}

// OffsetStore keeps offsets outside the cluster: see [FileStore] and package redisstore. It must be safe for
// concurrent use. A call that fails is repeated. The group is empty for a consumer that has none.
type OffsetStore interface {
	// Claim gives each partition a new owner, whose number none before it had, and returns the checkpoints with
	// that number, in the order of the partitions. For each partition the two must be one atomic step.
	Claim(ctx context.Context, group string, partitions []TopicPartition) ([]Checkpoint, error)
	// Save stores each checkpoint whose owner is still the partition's newest, and returns the other partitions.
	// So a former owner cannot overwrite its successor.
	Save(ctx context.Context, group string, checkpoints []Checkpoint) (fenced []TopicPartition, err error)
}

// storeError is a failure of an [OffsetStore].
type storeError struct{ cause error }

func (e *storeError) Error() string { return "the offset store failed: " + e.cause.Error() }
func (e *storeError) Unwrap() error { return e.cause }

// useStore makes a call of the application's store.
func useStore(call func() error) (err error) {
	if panicked := guarded("it", func() { err = call() }); panicked != nil {
		err = panicked
	}
	if err != nil {
		return &storeError{err}
	}
	return nil
}

func (c *Consumer) groupOffsets() GroupOffsets {
	offsets := GroupOffsets{Group: c.config.group}
	if c.member != nil {
		offsets.MemberID, offsets.MemberEpoch, offsets.InstanceID = c.member.ID, c.followed.GetMemberEpoch(), c.config.instance
	}
	return offsets
}

// load gives searches in one topic their checkpoints, or else their trouble.
func (c *Consumer) load(ctx context.Context, life TopicID, searches []*search) {
	ctx, cancel := context.WithTimeout(ctx, commitPatience)
	defer cancel()
	switch {
	case len(searches) == 0:
	case c.config.store != nil:
		c.loadFromStore(ctx, searches)
	case c.coordinator != nil:
		for searches := range slices.Chunk(searches, maxOffsetsPerCall) {
			c.loadFromGroup(ctx, life, searches)
		}
	default:
		for _, s := range searches {
			s.checkpoint = &Checkpoint{Offset: NoOffset}
		}
	}
}

func (c *Consumer) loadFromStore(ctx context.Context, searches []*search) {
	partitions := make([]TopicPartition, len(searches))
	for i, s := range searches {
		partitions[i] = s.claim.TopicPartition
	}
	var checkpoints []Checkpoint
	err := useStore(func() (err error) {
		if checkpoints, err = c.config.store.Claim(ctx, c.config.group, partitions); err == nil && len(checkpoints) != len(partitions) {
			err = fmt.Errorf("it gave %d checkpoints for %d partitions", len(checkpoints), len(partitions))
		}
		return err
	})
	for i, s := range searches {
		if s.trouble = err; err == nil {
			s.checkpoint = &checkpoints[i]
		}
	}
}

func (c *Consumer) loadFromGroup(ctx context.Context, life TopicID, searches []*search) {
	request := &sluicev1.FetchOffsetsRequest{Group: c.config.group, Stable: true, Partitions: []*sluicev1.TopicPartitions{
		{TopicId: id.Topic(life).Bytes(), Partitions: numbersOf(searches)},
	}}
	offsets, err := fetchOffsets(ctx, c.coordinator, request)
	if err == nil && len(offsets) != len(searches) {
		err = fmt.Errorf("the coordinator gave %d offsets for %d partitions", len(offsets), len(searches))
	}
	for i, s := range searches {
		if s.trouble = err; err != nil {
			continue
		}
		if s.trouble = cluster.ItemError(offsets[i].GetError()); s.trouble == nil {
			s.checkpoint = &Checkpoint{Offset: Offset(offsets[i].GetOffset()), LeaderEpoch: record.LeaderEpoch(offsets[i].GetLeaderEpoch())}
		}
	}
}

func fetchOffsets(ctx context.Context, at *cluster.Coordinator, request *sluicev1.FetchOffsetsRequest) ([]*sluicev1.GroupOffset, error) {
	answer, err := cluster.AtCoordinator(ctx, at, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.FetchOffsetsResponse, error) {
		return conn.Group.FetchOffsets(ctx, request)
	})
	return answer.GetOffsets(), err
}

// save stores offsets, and retries until ctx ends.
func (c *Consumer) save(ctx context.Context, offsets GroupOffsets) (fenced []TopicPartition, err error) {
	if c.config.store == nil {
		return nil, c.client.commitOffsets(ctx, c.coordinator, offsets)
	}
	pause := cluster.Backoff{First: 10 * time.Millisecond, Max: time.Second}
	for failures := 1; ; failures++ {
		err = useStore(func() (err error) {
			fenced, err = c.config.store.Save(ctx, offsets.Group, offsets.Checkpoints)
			return err
		})
		if err == nil {
			return fenced, nil
		}
		if c.client.cluster.Await(ctx, nil, pause.After(failures)) != nil {
			return nil, err
		}
	}
}

// commitOffsets stores offsets at their group's coordinator. Those of a deleted topic are dropped.
func (c *Client) commitOffsets(ctx context.Context, at *cluster.Coordinator, offsets GroupOffsets) error {
	for checkpoints := range slices.Chunk(offsets.Checkpoints, maxOffsetsPerCall) {
		request := &sluicev1.CommitOffsetsRequest{
			Group: offsets.Group, MemberId: offsets.MemberID, MemberEpoch: offsets.MemberEpoch, Offsets: offsetCommits(checkpoints),
		}
		err := at.Follow(ctx, func(ctx context.Context, address string) error {
			answer, err := cluster.At(ctx, c.cluster, address, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.CommitOffsetsResponse, error) {
				return conn.Group.CommitOffsets(ctx, request)
			})
			return cmp.Or(err, c.refusalOf(checkpoints, answer))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// refusalOf returns why a checkpoint of a topic that still exists was not stored. A coordinator that does not know
// a topic may only be behind, so it is the client's view that says whether the topic is gone.
func (c *Client) refusalOf(checkpoints []Checkpoint, answer *sluicev1.CommitOffsetsResponse) error {
	view, results := c.cluster.View(), answer.GetResults()
	for i, result := range results[:min(len(results), len(checkpoints))] {
		t, err := view.Topics[checkpoints[i].Topic], cluster.ItemError(result.GetError())
		if err != nil && t != nil {
			err = view.Explain(t, err)
		}
		deleted := errors.Is(err, errcode.UnknownTopicID) && (t == nil || TopicID(t.ID) != checkpoints[i].TopicID)
		if err != nil && !deleted {
			return err
		}
	}
	return nil
}

func offsetCommits(checkpoints []Checkpoint) []*sluicev1.OffsetCommit {
	commits := make([]*sluicev1.OffsetCommit, len(checkpoints))
	for i, c := range checkpoints {
		commits[i] = &sluicev1.OffsetCommit{
			TopicId: id.Topic(c.TopicID).Bytes(), Partition: int32(c.Partition), Offset: int64(c.Offset), LeaderEpoch: int32(c.LeaderEpoch),
		}
	}
	return commits
}
