package quorum

import (
	"errors"
	"strings"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

func TestAControllerOfAnUnfitReleaseGetsNoVote(t *testing.T) {
	upgraded := metadata.Empty().Edit()
	upgraded.SetLevel(2)
	old := &clusterv1.Standing{Node: 102, DiskId: id.New[id.Disk]().Bytes()}
	g := group{image: upgraded.Image, standings: []*clusterv1.Standing{old}}
	if _, err := g.joiner(102); !errors.Is(err, errcode.UnsupportedVersion) {
		t.Errorf("adding it gave %v", err)
	}
	g.servers = []raft.Server{{Suffrage: raft.Nonvoter, ID: identityOf(old).serverID(), Address: identityOf(old).serverAddress()}}
	if change, why := new(Member).changeFor(g, old); change != nil || !strings.Contains(why, "metadata version 2") {
		t.Errorf("once it has the log: %s", why)
	}
}
