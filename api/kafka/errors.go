package kafkaapi

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/sluicemq/sluice/errcode"
)

// maxMessage bounds the text of an error in a reply.
const maxMessage = 1024

// kafkaCode returns the code that Kafka has for err, or the nearest that makes a client do the right thing.
func kafkaCode(err error) errcode.Code {
	switch c := errcode.Of(err); {
	case c == errcode.LeaderEpochEnded:
		return errcode.NotLeaderOrFollower
	case c == errcode.DiskFull, c == errcode.DamagedLog:
		return errcode.StorageError
	case c == errcode.TLSHandshakeFailed: // only the SDK raises it
		return errcode.SASLAuthenticationFailed
	case c == errcode.NoController, c == errcode.UnknownServerError && errors.Is(err, context.Canceled):
		return errcode.RequestTimedOut
	default:
		return c
	}
}

func codeOf(err error) int16 { return int16(kafkaCode(err)) }

// dataCode is kafkaCode for Produce and Fetch, whose oldest versions come from before STORAGE_ERROR. Their
// clients would take it for a final error.
func dataCode(err error, knowsStorageError bool) errcode.Code {
	c := kafkaCode(err)
	if c == errcode.StorageError && !knowsStorageError {
		return errcode.NotLeaderOrFollower
	}
	return c
}

func textOf(err error) string {
	text := errcode.Message(err)
	return strings.ToValidUTF8(text[:min(len(text), maxMessage)], "?")
}

// outcome returns the code and the message of a reply, which are 0 and null for success.
func outcome(err error) (int16, *string) {
	if err == nil {
		return 0, nil
	}
	return codeOf(err), new(textOf(err))
}

const (
	// defaultTimeout is for a request that gives no time-out, or one of 0 or less.
	defaultTimeout = 30 * time.Second
	// maxTimeout bounds every wait. A connection does not notice that its client has gone while a request waits.
	maxTimeout = 2 * time.Minute
)

func timeoutOf(millis int32) time.Duration {
	if millis <= 0 {
		return defaultTimeout
	}
	return min(time.Duration(millis)*time.Millisecond, maxTimeout)
}

// byName rewords the broker's answer, which is about a topic id, for a client that gave the topic's name.
func byName(err error) error {
	if errcode.Of(err) == errcode.UnknownTopicID {
		return errcode.New(errcode.UnknownTopicOrPartition, "the topic has been deleted")
	}
	return err
}
