package quorum

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/hashicorp/raft"

	"github.com/sluicemq/sluice/internal/id"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// identity is one Raft server: a controller with one particular data folder, and where it was last known.
// Its Raft id is "node/disk". Its Raft address is "node/disk@host:port", because the address is all that
// Raft gives to a dialler, which must know whom it wants.
type identity struct {
	node    id.Node
	disk    id.Disk
	address string
}

func (i identity) serverID() raft.ServerID {
	return raft.ServerID(fmt.Sprintf("%d/%s", i.node, i.disk))
}

func (i identity) serverAddress() raft.ServerAddress {
	return raft.ServerAddress(string(i.serverID()) + "@" + i.address)
}

// identityAt reads a Raft address. An empty one, as for no leader, gives [id.NoNode].
func identityAt(address raft.ServerAddress) identity {
	server, hostPort, _ := strings.Cut(string(address), "@")
	nodeText, diskText, _ := strings.Cut(server, "/")
	i := identity{address: hostPort}
	node, err := strconv.ParseInt(nodeText, 10, 32)
	if err != nil || i.disk.UnmarshalText([]byte(diskText)) != nil {
		return identity{node: id.NoNode}
	}
	i.node = id.Node(node)
	return i
}

func identityOf(s *clusterv1.Standing) identity {
	return identity{node: id.Node(s.GetNode()), disk: id.FromBytes[id.Disk](s.GetDiskId()), address: s.GetPeerAddress()}
}

// Network and String make an identity the [net.Addr] from which Raft learns its own address.
func (identity) Network() string  { return "raft" }
func (i identity) String() string { return string(i.serverAddress()) }
