package wire

import (
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluicemq/sluice/errcode"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// maxErrorText bounds an error's message, which may quote what a caller sent. A status carries it twice, in
// trailers of which most gRPC libraries accept only 8 KiB.
const maxErrorText = 1024

// NewError returns err as the API's Error, and nil for nil.
func NewError(err error) *sluicev1.Error {
	if err == nil {
		return nil
	}
	code, text := errcode.Of(err), errcode.Message(err)
	if len(text) > maxErrorText {
		text = text[:maxErrorText] + "..."
	}
	return &sluicev1.Error{
		Code:           int32(code),
		Name:           code.String(),
		Message:        strings.ToValidUTF8(text, "?"),
		Retriable:      code.Retriable(),
		OutcomeUnknown: code.OutcomeUnknown(),
	}
}

// Status returns the gRPC error with which a whole call fails for e.
func Status(e *sluicev1.Error) error {
	s := status.New(statusCode(errcode.Code(e.GetCode())), e.GetName()+": "+e.GetMessage())
	if detailed, err := s.WithDetails(e); err == nil {
		s = detailed
	}
	return s.Err()
}

// ErrorOf returns the Error in a failed call's status. It is nil if there is none, as when the transport failed.
func ErrorOf(err error) *sluicev1.Error {
	for _, detail := range status.Convert(err).Details() {
		if e, ok := detail.(*sluicev1.Error); ok {
			return e
		}
	}
	return nil
}

var statusCodes = map[errcode.Code]codes.Code{
	errcode.UnknownServerError: codes.Internal,
	errcode.RequestTimedOut:    codes.DeadlineExceeded,
	errcode.OffsetOutOfRange:   codes.OutOfRange,
	errcode.TopicAlreadyExists: codes.AlreadyExists,
	errcode.DamagedLog:         codes.DataLoss,

	errcode.SASLAuthenticationFailed: codes.Unauthenticated,
	errcode.UnsupportedSASLMechanism: codes.Unauthenticated,

	errcode.TopicAuthorizationFailed:           codes.PermissionDenied,
	errcode.GroupAuthorizationFailed:           codes.PermissionDenied,
	errcode.ClusterAuthorizationFailed:         codes.PermissionDenied,
	errcode.TransactionalIDAuthorizationFailed: codes.PermissionDenied,

	errcode.UnknownTopicOrPartition: codes.NotFound,
	errcode.UnknownTopicID:          codes.NotFound,
	errcode.GroupIDNotFound:         codes.NotFound,

	errcode.DiskFull:                codes.ResourceExhausted,
	errcode.ThrottlingQuotaExceeded: codes.ResourceExhausted,

	errcode.CorruptMessage:             codes.InvalidArgument,
	errcode.InvalidConfig:              codes.InvalidArgument,
	errcode.InvalidGroupID:             codes.InvalidArgument,
	errcode.InvalidRegularExpression:   codes.InvalidArgument,
	errcode.InvalidSessionTimeout:      codes.InvalidArgument,
	errcode.UnsupportedAssignor:        codes.InvalidArgument,
	errcode.InvalidPartitions:          codes.InvalidArgument,
	errcode.InvalidRecord:              codes.InvalidArgument,
	errcode.InvalidReplicaAssignment:   codes.InvalidArgument,
	errcode.InvalidReplicationFactor:   codes.InvalidArgument,
	errcode.InvalidRequest:             codes.InvalidArgument,
	errcode.InvalidRequiredAcks:        codes.InvalidArgument,
	errcode.InvalidTimestamp:           codes.InvalidArgument,
	errcode.InvalidTopic:               codes.InvalidArgument,
	errcode.MessageTooLarge:            codes.InvalidArgument,
	errcode.RecordListTooLarge:         codes.InvalidArgument,
	errcode.UnsupportedCompressionType: codes.InvalidArgument,
}

func statusCode(c errcode.Code) codes.Code {
	if code, ok := statusCodes[c]; ok {
		return code
	}
	if c.Retriable() {
		return codes.Unavailable
	}
	return codes.FailedPrecondition
}
