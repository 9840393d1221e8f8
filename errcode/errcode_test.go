package errcode_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/golden"
)

const firstOwnCode = 1000

func TestSharedCodesAreKafkas(t *testing.T) {
	renamed := map[errcode.Code]string{
		errcode.NotLeaderOrFollower: "NOT_LEADER_FOR_PARTITION",
		errcode.InvalidTopic:        "INVALID_TOPIC_EXCEPTION",
		errcode.StorageError:        "KAFKA_STORAGE_ERROR",
	}
	for _, c := range errcode.All() {
		if c >= firstOwnCode {
			continue
		}
		kafka := kerr.TypedErrorForCode(int16(c))
		if kafka.Code != int16(c) || kafka.Message != c.String() && kafka.Message != renamed[c] {
			t.Errorf("%d is %s here, and %s in Kafka", c, c, kafka.Message)
		}
		// Waiting ends a concurrent transaction, and never makes an election needed.
		differs := c == errcode.ConcurrentTransactions || c == errcode.ElectionNotNeeded
		if kafka.Retriable != c.Retriable() && !differs {
			t.Errorf("%s: retriable is %t here, and %t in Kafka", c, c.Retriable(), kafka.Retriable)
		}
	}
}

func TestOutcomes(t *testing.T) {
	for c, unknown := range map[errcode.Code]bool{
		errcode.None: false, errcode.NotEnoughReplicas: false, errcode.NotLeaderOrFollower: false, errcode.DiskFull: false,
		errcode.NotEnoughReplicasAfterAppend: true, errcode.RequestTimedOut: true, errcode.LeaderEpochEnded: true,
		errcode.UnknownServerError: true, 9999: true,
	} {
		if c.OutcomeUnknown() != unknown {
			t.Errorf("%s: outcome unknown is %t", c, !unknown)
		}
	}
}

func TestCodeAndMessageOfAnError(t *testing.T) {
	full := errcode.New(errcode.DiskFull, "%d bytes free", 7)
	for _, tc := range []struct {
		err           error
		code          errcode.Code
		text, message string
	}{
		{full, errcode.DiskFull, "DISK_FULL: 7 bytes free", "7 bytes free"},
		{fmt.Errorf("orders/1: %w", full), errcode.DiskFull, "orders/1: DISK_FULL: 7 bytes free", "orders/1: 7 bytes free"},
		{errcode.New(errcode.StorageError, "append: %w", full), errcode.StorageError, "STORAGE_ERROR: append: 7 bytes free", "append: 7 bytes free"},
		{errcode.GroupIDNotFound, errcode.GroupIDNotFound, "GROUP_ID_NOT_FOUND", "No group has this name."},
		{&errcode.Error{Code: 9999, Message: "new"}, 9999, "ERROR_9999: new", "new"},
		{context.DeadlineExceeded, errcode.RequestTimedOut, "context deadline exceeded", "context deadline exceeded"},
		{io.EOF, errcode.UnknownServerError, "EOF", "EOF"},
	} {
		if code, message := errcode.Of(tc.err), errcode.Message(tc.err); code != tc.code || tc.err.Error() != tc.text || message != tc.message {
			t.Errorf("got %s, %q, %q; want %s, %q, %q", code, tc.err, message, tc.code, tc.text, tc.message)
		}
	}
	if errcode.Of(nil) != errcode.None || errcode.Message(nil) != "" {
		t.Error("nil is not success")
	}
}

func TestIsReachesTheCodeAndTheCause(t *testing.T) {
	err := fmt.Errorf("outer: %w", errcode.New(errcode.StorageError, "read: %w", io.ErrUnexpectedEOF))
	if !errors.Is(err, errcode.StorageError) || !errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, errcode.DiskFull) {
		t.Fatalf("errors.Is is wrong about %v", err)
	}
}

func TestReferencePageIsCurrent(t *testing.T) {
	var page strings.Builder
	page.WriteString("| number | name | retry | outcome | meaning | what to do |\n|---|---|---|---|---|---|\n")
	for _, c := range errcode.All() {
		retry, outcome := "no", "known"
		if c.Retriable() {
			retry = "yes"
		}
		if c.OutcomeUnknown() {
			outcome = "**unknown**"
		}
		fmt.Fprintf(&page, "| %d | `%s` | %s | %s | %s | %s |\n", c, c, retry, outcome, c.Meaning(), c.Advice())
	}
	golden.Section(t, "../docs/errors.md", "codes", page.String())
}
