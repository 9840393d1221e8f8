package client

import (
	"errors"
	"fmt"
	"time"
)

var consumerSettings = []setting{
	{"group.id", "WithGroup", "The group whose partitions and offsets the consumer shares.",
		field(func(c configs) *string { return &c.consumer.group }, parseText)},
	{"group.instance.id", "WithInstanceID", "Makes the member static: its partitions wait for its restart.",
		field(func(c configs) *string { return &c.consumer.instance }, parseText)},
	{"group.remote.assignor", "WithAssignor", "`sticky` (or `uniform`), `range` or `roundrobin`.",
		field(func(c configs) *Assignor { return &c.consumer.assignor }, parseAssignor)},
	{"partition.assignment.strategy", "WithAssignor", "The same, by librdkafka's name. It takes `cooperative-sticky` too.",
		field(func(c configs) *Assignor { return &c.consumer.assignor }, parseAssignor)},
	{"session.timeout.ms", "WithSessionTimeout", "How long a silent member keeps its partitions.",
		duration(func(c configs) *time.Duration { return &c.consumer.sessionTimeout })},
	{"max.poll.interval.ms", "WithMaxPollInterval", "How long the application may make no progress before it loses its partitions.",
		duration(func(c configs) *time.Duration { return &c.consumer.maxPollInterval })},
	{"max.poll.records", "WithMaxPollRecords", "Messages in one `Poll`.",
		field(func(c configs) *int { return &c.consumer.maxPoll }, parseInt)},
	{"prefetch.bytes", "WithPrefetchBytes", "Bytes fetched ahead, over all partitions.",
		field(func(c configs) *int { return &c.consumer.Prefetch }, parseInt)},
	{"enable.auto.commit", "WithAutoCommit", "Commit finished messages at intervals, and when a partition is given up.",
		field(func(c configs) *bool { return &c.consumer.autoCommit }, parseBool)},
	{"auto.commit.interval.ms", "WithAutoCommitInterval", "That interval.",
		duration(func(c configs) *time.Duration { return &c.consumer.commitInterval })},
	{"auto.offset.reset", "WithOffsetReset", "Where to read without a usable offset: `earliest`, `latest` or `none`.", value{
		set:  setOffsetReset,
		show: func(c configs) string { return fmt.Sprint(c.consumer.reset) },
	}},
	{"isolation.level", "WithIsolation", "`read_committed` or `read_uncommitted`.",
		field(func(c configs) *Isolation { return &c.consumer.isolation }, ParseIsolation)},
	{"enable.at.most.once", "AtMostOnce", "Commit messages before they are handed out.",
		field(func(c configs) *bool { return &c.consumer.atMostOnce }, parseBool)},
	{"enable.continuity.check", "WithContinuityCheck", "Stop if a record does not follow the last one processed.",
		field(func(c configs) *bool { return &c.consumer.continuity }, parseBool)},
	{"handler.concurrency", "WithConcurrency", "Partitions that `Run` works on at a time.",
		field(func(c configs) *int { return &c.consumer.concurrency }, parseInt)},
	{"handler.retries", "WithHandlerRetries", "How often `Run` calls a failing handler again.",
		field(func(c configs) *int { return &c.consumer.retries }, parseInt)},
	{"handler.backoff.ms", "WithHandlerBackoff", "The first pause before that. It doubles, and varies by a fifth.",
		duration(func(c configs) *time.Duration { return &c.consumer.backoff.First })},
	{"handler.backoff.max.ms", "WithHandlerBackoff", "The longest such pause.",
		duration(func(c configs) *time.Duration { return &c.consumer.backoff.Max })},
	{"dead.letter.topic", "WithDeadLetterTopic", "Where `Run` puts a message whose retries are used up.",
		field(func(c configs) *string { return &c.consumer.deadLetters }, parseText)},
}

func parseText(text string) (string, error) { return text, nil }

func parseAssignor(text string) (Assignor, error) {
	if text == "uniform" || text == "cooperative-sticky" {
		return AssignSticky, nil
	}
	return Assignor(text), nil
}

func setOffsetReset(c configs, text string) error {
	switch text {
	case "earliest":
		c.consumer.reset = new(Earliest())
	case "latest":
		c.consumer.reset = new(Latest())
	case "none":
		c.consumer.reset = nil
	default:
		return errors.New("use earliest, latest or none")
	}
	return nil
}
