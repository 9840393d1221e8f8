package group

import (
	"slices"

	"github.com/sluicemq/sluice/coordinator/group/assign"
	"github.com/sluicemq/sluice/errcode"
)

// Sight returns the test of whether a member may see a topic. Its answers change only with the image's ACLs.
type Sight func(Profile) func(topic string) bool

// seenBy leaves out the topics that a member may not see, so that their partitions go to members that may.
func (g *group) seenBy(m *assignedMember, topics []assign.Topic) []assign.Topic {
	if g.machine.config.Sight == nil {
		return topics
	}
	sees := g.machine.config.Sight(m.Profile)
	return slices.DeleteFunc(topics, func(t assign.Topic) bool { return !sees(t.Name) })
}

// checkPrincipal keeps a caller from carrying on as a member whose partitions were chosen by another's rights.
func (g *group) checkPrincipal(m *assignedMember, principal string) error {
	if g.machine.config.Sight == nil || m.Principal == principal {
		return nil
	}
	return errcode.New(errcode.FencedMemberEpoch, "member %q of group %q joined as another user; join again", m.id, g.name)
}
