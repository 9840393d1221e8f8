package active

import (
	"errors"
	"iter"

	"github.com/sluicemq/sluice/controller/decide"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// snapshotPartSize is the most bytes of a snapshot in one message.
const snapshotPartSize = 1 << 20

// SnapshotParts yields the messages that carry an image.
func SnapshotParts(image *metadata.Image) iter.Seq[*clusterv1.SessionResponse] {
	return func(yield func(*clusterv1.SessionResponse) bool) {
		for data := image.Marshal(); len(data) > 0; {
			n := min(len(data), snapshotPartSize)
			part := &clusterv1.SnapshotPart{Data: data[:n], Last: n == len(data)}
			if !yield(&clusterv1.SessionResponse{Message: &clusterv1.SessionResponse_Snapshot{Snapshot: part}}) {
				return
			}
			data = data[n:]
		}
	}
}

func errorOf(err error) *clusterv1.Error {
	if err == nil {
		return nil
	}
	return &clusterv1.Error{Code: int32(errcode.Of(err)), Message: errcode.Message(err), HoldingsWanted: errors.Is(err, decide.ErrHoldingsWanted)}
}

func errorsByIndex(errs []error) map[int32]*clusterv1.Error {
	failed := map[int32]*clusterv1.Error{}
	for i, err := range errs {
		if err != nil {
			failed[int32(i)] = errorOf(err)
		}
	}
	return failed
}

func rejected(err error) *clusterv1.SessionResponse {
	return &clusterv1.SessionResponse{Message: &clusterv1.SessionResponse_Rejected{Rejected: errorOf(err)}}
}

func registered(r *clusterv1.Registered) *clusterv1.SessionResponse {
	return &clusterv1.SessionResponse{Message: &clusterv1.SessionResponse_Registered{Registered: r}}
}

func committed(c *clusterv1.Committed) *clusterv1.SessionResponse {
	return &clusterv1.SessionResponse{Message: &clusterv1.SessionResponse_Committed{Committed: c}}
}

func heartbeatAck(token int64) *clusterv1.SessionResponse {
	return &clusterv1.SessionResponse{Message: &clusterv1.SessionResponse_HeartbeatAck{HeartbeatAck: &clusterv1.HeartbeatAck{Token: token}}}
}

func refusals(proposals []*clusterv1.ISRProposal) *clusterv1.SessionResponse {
	return &clusterv1.SessionResponse{Message: &clusterv1.SessionResponse_Refusals{Refusals: &clusterv1.Refusals{Proposals: proposals}}}
}
