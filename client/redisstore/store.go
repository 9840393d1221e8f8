// Package redisstore keeps a consumer's offsets in Redis, as a [client.OffsetStore].
//
// Each partition of a group is one hash, at PREFIX:TOPIC:PARTITION:GROUP, with the fields version, owner, offset,
// leader_epoch and topic_id. A script checks the owner and writes in one step, so a former owner cannot overwrite
// its successor. Each script touches one key, as Redis Cluster requires.
//
// The offsets last as well as the server's data does: turn on its append-only file, and keep it from evicting.
package redisstore

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/record"
)

const formatVersion = "1"

// Numbers pass through the scripts as text, since Lua's would round a large one.
const (
	claimScript = `
local version = redis.call('HGET', KEYS[1], 'version')
if version and version ~= ARGV[1] then
	return redis.error_reply('ERR the hash has format version ' .. version .. ', and this SDK knows only ' .. ARGV[1])
end
redis.call('HSET', KEYS[1], 'version', ARGV[1], 'owner', ARGV[2])
return redis.call('HMGET', KEYS[1], 'offset', 'leader_epoch', 'topic_id')`

	saveScript = `
if redis.call('HGET', KEYS[1], 'owner') ~= ARGV[1] then
	return 0
end
redis.call('HSET', KEYS[1], 'offset', ARGV[2], 'leader_epoch', ARGV[3], 'topic_id', ARGV[4])
return 1`
)

// Store is an offset store in Redis.
type Store struct {
	redis  redis.Cmdable
	prefix string
}

// New returns a store whose keys begin with prefix, such as "sluice". The connection stays the caller's to close.
func New(connection redis.Cmdable, prefix string) *Store {
	return &Store{redis: connection, prefix: prefix}
}

// key puts the group last, because only its name may hold a colon.
func (s *Store) key(group string, tp client.TopicPartition) string {
	return fmt.Sprintf("%s:%s:%d:%s", s.prefix, tp.Topic, tp.Partition, group)
}

// Claim implements [client.OffsetStore]. The owner's number is random, so that not even a server that has lost
// its last writes gives one twice.
func (s *Store) Claim(ctx context.Context, group string, partitions []client.TopicPartition) ([]client.Checkpoint, error) {
	owner, pipe := rand.Int64(), s.redis.Pipeline()
	replies := make([]*redis.Cmd, len(partitions))
	for i, tp := range partitions {
		replies[i] = pipe.Eval(ctx, claimScript, []string{s.key(group, tp)}, formatVersion, owner)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, fmt.Errorf("claim offsets of group %q in Redis: %w", group, err)
	}
	checkpoints := make([]client.Checkpoint, len(partitions))
	for i, tp := range partitions {
		checkpoints[i] = client.Checkpoint{TopicPartition: tp, Offset: client.NoOffset, LeaderEpoch: record.NoLeaderEpoch, Owner: owner}
		if err := parse(replies[i], &checkpoints[i]); err != nil {
			return nil, fmt.Errorf("the Redis key %q holds no valid offset: %w", s.key(group, tp), err)
		}
	}
	return checkpoints, nil
}

// parse fills in the fields that the hash has.
func parse(reply *redis.Cmd, into *client.Checkpoint) error {
	fields, err := reply.Slice()
	if err != nil {
		return err
	}
	var failures [3]error
	if len(fields) != len(failures) {
		return fmt.Errorf("the server gave %d fields for %d", len(fields), len(failures))
	}
	var n int64
	if text, ok := fields[0].(string); ok {
		n, failures[0] = strconv.ParseInt(text, 10, 64)
		into.Offset = client.Offset(n)
	}
	if text, ok := fields[1].(string); ok {
		n, failures[1] = strconv.ParseInt(text, 10, 32)
		into.LeaderEpoch = record.LeaderEpoch(n)
	}
	if text, ok := fields[2].(string); ok {
		failures[2] = into.TopicID.UnmarshalText([]byte(text))
	}
	return errors.Join(failures[:]...)
}

// Save implements [client.OffsetStore].
func (s *Store) Save(ctx context.Context, group string, checkpoints []client.Checkpoint) (fenced []client.TopicPartition, err error) {
	pipe := s.redis.Pipeline()
	replies := make([]*redis.Cmd, len(checkpoints))
	for i, c := range checkpoints {
		replies[i] = pipe.Eval(ctx, saveScript, []string{s.key(group, c.TopicPartition)},
			c.Owner, int64(c.Offset), int32(c.LeaderEpoch), c.TopicID.String())
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, fmt.Errorf("save offsets of group %q in Redis: %w", group, err)
	}
	for i, reply := range replies {
		if saved, _ := reply.Bool(); !saved { // Exec has returned any error
			fenced = append(fenced, checkpoints[i].TopicPartition)
		}
	}
	return fenced, nil
}
