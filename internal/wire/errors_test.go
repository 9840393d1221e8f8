package wire

import (
	"errors"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluicemq/sluice/errcode"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

func TestErrorTravelsInStatus(t *testing.T) {
	err := Status(NewError(errcode.New(errcode.NotEnoughReplicasAfterAppend, "1 in sync, 2 needed")))
	if s := status.Convert(err); s.Code() != codes.Unavailable || s.Message() != "NOT_ENOUGH_REPLICAS_AFTER_APPEND: 1 in sync, 2 needed" {
		t.Errorf("got %v", s)
	}
	equal(t, ErrorOf(err), &sluicev1.Error{
		Code: 20, Name: "NOT_ENOUGH_REPLICAS_AFTER_APPEND", Message: "1 in sync, 2 needed", Retriable: true, OutcomeUnknown: true,
	})
	if e := ErrorOf(errors.New("connection reset")); e != nil {
		t.Errorf("a transport error gave %v", e)
	}
}

func TestLongOrBinaryTextStillFitsAStatus(t *testing.T) {
	e := ErrorOf(Status(NewError(errcode.New(errcode.InvalidTopic, "\xff%s", strings.Repeat("é", 100_000)))))
	if want := "?" + strings.Repeat("é", 511) + "?..."; e.GetMessage() != want {
		t.Errorf("got %q", e.GetMessage())
	}
}
