package quorum

import (
	"cmp"
	"errors"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// Releases asks every server of the group, voter or not, what it supports. The answers are in order of node.
func (m *Member) Releases() []*clusterv1.ControllerRelease {
	standings := m.survey()
	var releases []*clusterv1.ControllerRelease
	for _, server := range m.servers() {
		release := &clusterv1.ControllerRelease{Node: int32(identityAt(server.Address).node)}
		if i := slices.IndexFunc(standings, func(s *clusterv1.Standing) bool { return identityOf(s).serverID() == server.ID }); i >= 0 {
			release.Support = cmp.Or(standings[i].GetSupport(), &clusterv1.Support{})
		}
		releases = append(releases, release)
	}
	slices.SortFunc(releases, func(a, b *clusterv1.ControllerRelease) int { return cmp.Compare(a.GetNode(), b.GetNode()) })
	return releases
}

// settledLevel returns the cluster's level if this member leads and has applied all that earlier leaders
// committed, and otherwise 0. Any other member's image may be from before an upgrade.
func (m *Member) settledLevel() metadata.Level {
	if m.raft.State() != raft.Leader || m.barrierTerm.Load() != m.raft.CurrentTerm() || m.Image().Cluster().IsZero() {
		return 0
	}
	return m.Image().Level()
}

// checkLevel returns an error if this member's release is too new for the cluster. One that is too old finds
// out when it is sent an entry or a snapshot that it cannot read.
func (m *Member) checkLevel() error {
	leader, address := m.Leader()
	if m.config.Support.Has(m.Image().Level()) || leader == id.NoNode || leader == m.self.node {
		return nil // a leader checks at its barrier
	}
	if standing, _ := m.streams.ask(address); standing.GetLevel() != 0 {
		return m.config.Support.Check(metadata.Level(standing.GetLevel()))
	}
	return nil
}

// passBarrier takes note that the image has all that was committed before the term, and ends a member that
// must not write at that image's level.
func (m *Member) passBarrier(term uint64) (*metadata.Image, error) {
	if m.doomed.Load() {
		// From an image that stopped at an entry that it cannot read, it would turn brokers away for good.
		return nil, errors.New("this controller has failed, and is about to exit")
	}
	image := m.Image()
	if err := m.config.Support.Check(image.Level()); err != nil && !image.Cluster().IsZero() {
		m.fail(err)
		return nil, err
	}
	m.barrierTerm.Store(term)
	return image, nil
}
