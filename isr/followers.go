package isr

import (
	"slices"
	"time"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/record"
)

// Member is a replica under one registration of its broker.
type Member struct {
	Node  id.Node
	Epoch id.BrokerEpoch
}

// Proposal is a compare-and-set of the ISR. Only the members that it adds carry a broker epoch.
type Proposal struct {
	Version id.PartitionVersion
	ISR     []Member
}

func (p *Proposal) has(node id.Node) bool {
	return p != nil && slices.ContainsFunc(p.ISR, func(m Member) bool { return m.Node == node })
}

type follower struct {
	node   id.Node
	inISR  bool
	stored record.Offset
	// candidate is the broker epoch under which the follower fetches, if it may join under that epoch.
	candidate id.BrokerEpoch
	// refused is a broker epoch that the controller has turned down for the current version.
	refused id.BrokerEpoch
	// excused is the time before which no lag counts against the follower.
	excused time.Time
	// left is when it was last in the ISR, or when the leader first knew of it.
	left time.Time
}

// Proposal returns the ISR change in flight, or nil. It is to be repeated until it is no longer returned.
func (l *Leader[W]) Proposal() *Proposal { return l.proposal }

// Fetched records that a follower, whose log agrees with the leader's, has written all below stored.
// Only a follower that mayJoin is proposed for the ISR: one whose broker is active under from.Epoch.
func (l *Leader[W]) Fetched(now time.Time, from Member, stored record.Offset, mayJoin bool) Actions {
	f := l.follower(from.Node)
	if f == nil {
		return Actions{}
	}
	f.stored, f.candidate = min(stored, l.end), id.NoBrokerEpoch
	if mayJoin {
		f.candidate = from.Epoch
	}
	propose := !f.inISR && l.expand(now)
	return Actions{Propose: propose, Advanced: l.advance()}
}

// Gone records that a follower has stopped fetching. It leaves the ISR only by lag or by the controller.
func (l *Leader[W]) Gone(node id.Node) {
	if f := l.follower(node); f != nil {
		f.candidate = id.NoBrokerEpoch
	}
}

// Refused rolls back the proposal in flight, if p is that one. The caller must know that no copy of p
// was or will be accepted; a lost answer or a "stale version" does not tell it that (KIP-497).
func (l *Leader[W]) Refused(now time.Time, p Proposal) Actions {
	if l.proposal == nil || p.Version != l.proposal.Version || !slices.Equal(p.ISR, l.proposal.ISR) {
		return Actions{}
	}
	l.proposal = nil
	for _, m := range p.ISR {
		if f := l.follower(m.Node); f != nil && !f.inISR {
			f.refused = m.Epoch
		}
	}
	return Actions{Advanced: l.advance(), Propose: l.expand(now)}
}

// Excuse forgives all lag so far. It is for a leader that was itself the cause, by a pause or a bad disk.
func (l *Leader[W]) Excuse(now time.Time) {
	for i := range l.followers {
		l.followers[i].excused = now
	}
}

// adopt makes state the committed one.
func (l *Leader[W]) adopt(now time.Time, state State) {
	followers := make([]follower, 0, len(state.Replicas))
	for _, node := range state.Replicas {
		if node == l.self {
			continue
		}
		// A member of the ISR holds all that is committed, so that is what it has until it says more.
		f := follower{node: node, stored: l.watermark, excused: now, left: now}
		if known := l.follower(node); known != nil {
			f = *known
		}
		inISR := slices.Contains(state.ISR, node)
		// One that is behind must fetch again to return. One that has caught up meanwhile has no more to say.
		if f.inISR && !inISR && f.stored < l.end {
			f.candidate = id.NoBrokerEpoch
		}
		if f.inISR {
			f.left = now
		}
		f.inISR, f.refused = inISR, id.NoBrokerEpoch
		followers = append(followers, f)
	}
	l.committed, l.followers = state, followers
}

// expand proposes one follower that has caught up. One at a time, so that a refusal names its cause.
func (l *Leader[W]) expand(now time.Time) bool {
	if l.proposal != nil {
		return false
	}
	for i := range l.followers {
		f := &l.followers[i]
		if f.inISR || f.candidate == id.NoBrokerEpoch || f.candidate == f.refused {
			continue
		}
		// The epoch's start too, because the last leader may have committed more than we have heard of.
		if f.stored >= l.watermark && f.stored >= l.epochStart {
			f.excused = now
			l.propose(l.committed.ISR, Member{f.node, f.candidate})
			return true
		}
	}
	return false
}

// shrink proposes the ISR without the followers that have lacked an append for too long.
func (l *Leader[W]) shrink(now time.Time) bool {
	lags := func(node id.Node) bool {
		f := l.follower(node)
		return f != nil && now.Sub(f.excused) > l.appends.maxLag && l.appends.overdue(now, f.stored)
	}
	if l.proposal != nil || !slices.ContainsFunc(l.committed.ISR, lags) {
		return false
	}
	l.propose(slices.DeleteFunc(slices.Clone(l.committed.ISR), lags))
	return true
}

func (l *Leader[W]) propose(keep []id.Node, add ...Member) {
	l.proposal = &Proposal{Version: l.committed.Version}
	for _, node := range keep {
		l.proposal.ISR = append(l.proposal.ISR, Member{Node: node})
	}
	l.proposal.ISR = append(l.proposal.ISR, add...)
}

func (l *Leader[W]) follower(node id.Node) *follower {
	for i := range l.followers {
		if l.followers[i].node == node {
			return &l.followers[i]
		}
	}
	return nil
}
