package membership

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/internal/id"
)

// Role is what a node does in the cluster.
type Role = id.Role

// The roles.
const (
	Broker     = id.RoleBroker
	Controller = id.RoleController
)

// Member is what gossip knows of one node.
type Member struct {
	Node id.Node
	Role Role
	// PeerAddress is the advertised host:port. The host may be a name.
	PeerAddress string
	Disk        id.Disk
	// Alive is false once the node has left, or no other node has reached it for some seconds.
	Alive bool
}

// nameOf gives a node's name in memberlist. The name holds the peer address, and the transport goes by it,
// because memberlist's own addresses are IP numbers and ours are names that must be resolved at each dial.
// It also makes a node at a new address a new member, which memberlist takes at once and without conflict.
func nameOf(node id.Node, address string) string { return fmt.Sprintf("%d@%s", node, address) }

func addressIn(name string) string {
	_, address, _ := strings.Cut(name, "@")
	return address
}

// nodeIn returns [id.NoNode] for the name of a seed, which may be any node.
func nodeIn(name string) id.Node {
	digits, _, _ := strings.Cut(name, "@")
	node, err := strconv.ParseInt(digits, 10, 32)
	if err != nil {
		return id.NoNode
	}
	return id.Node(node)
}

const cardVersion = 1

// card is what a node says of itself, as JSON in memberlist's metadata. Later versions only add fields.
type card struct {
	Version int     `json:"version"`
	Node    id.Node `json:"node"`
	Role    Role    `json:"role"`
	Disk    id.Disk `json:"disk"`
	// Started is when the process began to gossip, in Unix milliseconds.
	Started int64 `json:"started"`
}

func readCard(meta []byte) (c card, ok bool) {
	err := json.Unmarshal(meta, &c)
	return c, err == nil && c.Version >= cardVersion
}

// announcement is a [memberlist.Delegate] that offers a card and nothing else.
type announcement []byte

func (a announcement) NodeMeta(int) []byte           { return a }
func (announcement) NotifyMsg([]byte)                {}
func (announcement) GetBroadcasts(_, _ int) [][]byte { return nil }
func (announcement) LocalState(bool) []byte          { return nil }
func (announcement) MergeRemoteState([]byte, bool)   {}
