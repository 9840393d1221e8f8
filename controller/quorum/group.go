package quorum

import (
	"cmp"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// group is what the leader knows at one moment. Its methods are the rules for changing the group, and do no I/O.
type group struct {
	leader    identity
	image     *metadata.Image
	servers   []raft.Server
	committed uint64
	// standings are those of the controllers that have just answered, members or not.
	standings []*clusterv1.Standing
}

func (m *Member) group() group {
	return group{leader: m.self, image: m.Image(), servers: m.servers(), committed: m.raft.CommitIndex(), standings: m.survey()}
}

// serversOf returns a node's servers. It has two while it is replacing its former self.
func (g group) serversOf(node id.Node) []raft.Server {
	return slices.DeleteFunc(slices.Clone(g.servers), func(s raft.Server) bool { return identityAt(s.Address).node != node })
}

// standingOf returns what a server has said, or nil if it has not answered.
func (g group) standingOf(server raft.Server) *clusterv1.Standing {
	for _, s := range g.standings {
		if identityOf(s).serverID() == server.ID {
			return s
		}
	}
	return nil
}

func (g group) members() (nodes []id.Node) {
	for _, server := range g.servers {
		nodes = append(nodes, identityAt(server.Address).node)
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// checkLog refuses a controller whose log is not a beginning of this group's.
func (g group) checkLog(s *clusterv1.Standing) error {
	var what string
	switch cluster := id.FromBytes[id.Cluster](s.GetClusterId()); {
	case s.GetLastIndex() == 0:
		return nil
	case cluster.IsZero() || cluster != g.image.Cluster():
		what = "the data of another cluster"
	case id.Recovery(s.GetRecovery()) != g.image.Recovery():
		what = "a log that is not from the cluster's last recovery"
	default:
		return nil
	}
	return errcode.New(errcode.InconsistentClusterID, "controller %d at %q has %s; it can only join with an empty data folder",
		s.GetNode(), s.GetPeerAddress(), what)
}

// checkRelease refuses a controller that will exit once it learns the metadata version. It can store the log before
// it applies it, and a vote given to it then would be missing from every majority.
func (g group) checkRelease(s *clusterv1.Standing) error {
	if support := metadata.SupportOf(s.GetSupport()); !support.Has(g.image.Level()) {
		return errcode.New(errcode.UnsupportedVersion, "the cluster has metadata version %d, and controller %d's %s; start it with the release that the others run",
			g.image.Level(), s.GetNode(), support)
	}
	return nil
}

// joiner returns the controller to add as node, or nil if that is a member already.
func (g group) joiner(node id.Node) (*identity, error) {
	found := slices.DeleteFunc(slices.Clone(g.standings), func(s *clusterv1.Standing) bool { return id.Node(s.GetNode()) != node })
	switch {
	case len(g.serversOf(node)) > 0:
		return nil, nil //nolint:nilnil // there is nothing to do
	case g.image.Broker(node) != nil:
		return nil, errcode.New(errcode.InvalidRequest, "%d is the id of a broker; give the controller another node.id", node)
	case len(g.members()) >= maxControllers:
		return nil, errcode.New(errcode.PolicyViolation, "the quorum has %d controllers, which is the limit; remove one first", maxControllers)
	case len(found) == 0:
		return nil, errcode.New(errcode.InvalidRequest,
			"the active controller reaches no controller with the id %d; start it with this cluster's cluster.name and cluster.seeds", node)
	case len(found) > 1:
		return nil, errcode.New(errcode.InvalidRequest, "the controllers at %q and %q both have the id %d; stop one",
			found[0].GetPeerAddress(), found[1].GetPeerAddress(), node)
	}
	return new(identityOf(found[0])), cmp.Or(g.checkLog(found[0]), g.checkRelease(found[0]))
}

// checkRemoval refuses to leave a group that could not commit the removal itself.
func (g group) checkRemoval(node id.Node) error {
	if len(g.serversOf(node)) == 0 {
		return g.errNoMember(node)
	}
	var voters, down []id.Node
	for _, server := range g.servers {
		if other := identityAt(server.Address).node; other != node && server.Suffrage == raft.Voter {
			if voters = append(voters, other); g.standingOf(server) == nil {
				down = append(down, other)
			}
		}
	}
	switch {
	case len(voters) == 0:
		return errcode.New(errcode.PolicyViolation, "controller %d is the only one with a vote; add another first", node)
	case len(voters)-len(down) <= len(voters)/2:
		return errcode.New(errcode.PolicyViolation,
			"without controller %d the quorum would be lost: it would need %d of %v, and %v cannot be reached; start or remove those first",
			node, len(voters)/2+1, voters, down)
	}
	return nil
}

// heir returns the voter that can take the lead as node, or with [id.NoNode] the other one that has the longest log.
func (g group) heir(node id.Node) (identity, error) {
	var fit []*clusterv1.Standing
	for _, server := range g.servers {
		other, s := identityAt(server.Address).node, g.standingOf(server)
		if s != nil && server.Suffrage == raft.Voter && (other == node || node == id.NoNode && other != g.leader.node) {
			fit = append(fit, s)
		}
	}
	nobody := identity{node: id.NoNode}
	switch {
	case len(fit) > 0:
		return identityOf(slices.MaxFunc(fit, func(a, b *clusterv1.Standing) int { return cmp.Compare(a.GetLastIndex(), b.GetLastIndex()) })), nil
	case node == id.NoNode:
		return nobody, errcode.New(errcode.PolicyViolation, "controller %d reaches no other voter that could take over", g.leader.node)
	case len(g.serversOf(node)) == 0:
		return nobody, g.errNoMember(node)
	}
	return nobody, errcode.New(errcode.PolicyViolation, "controller %d cannot take over: it cannot be reached, or has no vote yet", node)
}

func (g group) errNoMember(node id.Node) error {
	return errcode.New(errcode.InvalidRequest, "%d is not one of the controllers, which are %v", node, g.members())
}
