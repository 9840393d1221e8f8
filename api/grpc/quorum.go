package grpcapi

import (
	"context"
	"slices"

	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/internal/id"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// backupPartSize is the most bytes of a backup in one message.
const backupPartSize = 1 << 20

type quorumService struct {
	sluicev1.UnimplementedQuorumServiceServer
	broker *broker.Broker
}

func (s *quorumService) DescribeQuorum(ctx context.Context, _ *sluicev1.DescribeQuorumRequest) (*sluicev1.DescribeQuorumResponse, error) {
	quorum, err := s.broker.DescribeQuorum(ctx)
	if err != nil {
		return nil, err
	}
	response := &sluicev1.DescribeQuorumResponse{ActiveController: int32(quorum.Active), Term: quorum.Term, CommittedIndex: quorum.Committed}
	for _, c := range quorum.Controllers {
		response.Controllers = append(response.Controllers, &sluicev1.QuorumController{
			Id: int32(c.Node), PeerAddress: c.PeerAddress, Member: c.Member, Voter: c.Voter, Reachable: c.Reachable, LastIndex: c.LastIndex,
		})
	}
	return response, nil
}

func (s *quorumService) AddController(ctx context.Context, request *sluicev1.AddControllerRequest) (*sluicev1.AddControllerResponse, error) {
	return &sluicev1.AddControllerResponse{}, s.broker.AddController(ctx, id.Node(request.GetId()), request.GetDryRun())
}

func (s *quorumService) RemoveController(ctx context.Context, request *sluicev1.RemoveControllerRequest) (*sluicev1.RemoveControllerResponse, error) {
	return &sluicev1.RemoveControllerResponse{}, s.broker.RemoveController(ctx, id.Node(request.GetId()), request.GetDryRun())
}

func (s *quorumService) TransferController(ctx context.Context, request *sluicev1.TransferControllerRequest) (*sluicev1.TransferControllerResponse, error) {
	heir, err := s.broker.TransferController(ctx, id.Node(request.GetId()), request.GetDryRun())
	return &sluicev1.TransferControllerResponse{Id: int32(heir)}, err
}

func (s *quorumService) BackupMetadata(request *sluicev1.BackupMetadataRequest, stream sluicev1.QuorumService_BackupMetadataServer) error {
	backup, err := s.broker.BackUpMetadata(stream.Context())
	if err != nil {
		return err
	}
	send := func(data []byte) error {
		return stream.Send(&sluicev1.BackupMetadataResponse{Version: uint64(backup.Image.Version()), Broker: int32(s.broker.ID()), Data: data})
	}
	if request.GetVersionOnly() {
		return send(nil)
	}
	for part := range slices.Chunk(backup.Marshal(), backupPartSize) {
		if err := send(part); err != nil {
			return err
		}
	}
	return nil
}
