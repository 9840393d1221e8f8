package console

import (
	"cmp"
	"context"
	"slices"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/client"
)

func (c *Console) groups(ctx context.Context, q *query) (any, error) {
	view, matches, topic := groupsView{page: q.page(usualRows, maxRows)}, q.matcher(), q.Get("topic")
	if q.err != nil {
		return nil, q.err
	}
	sdk, giveBack, err := c.lend(ctx)
	if err != nil {
		return nil, err
	}
	defer giveBack()
	groups, err := sdk.Admin().GroupLags(ctx)
	groups = slices.DeleteFunc(groups, func(g client.GroupLag) bool {
		return !matches(g.Name) || topic != "" && !slices.ContainsFunc(g.Lanes, func(l client.LaneLag) bool { return l.Topic == topic })
	})
	view.Error = problemOf(err)
	view.Groups = each(onPage(&view.page, groups), func(g client.GroupLag) groupSummary {
		return groupSummary{
			Name: g.Name, Type: g.Type, State: g.State, Members: g.Members, Lag: g.Records, LagMs: g.Age.Milliseconds(),
			Lanes: each(first(g.Lanes, usualRows), func(l client.LaneLag) laneLag {
				return laneLag{Topic: l.Topic, Lane: l.Lane, Lag: l.Records, LagMs: l.Age.Milliseconds(), Partial: l.Unmeasured > 0}
			}),
		}
	})
	return view, nil
}

func (c *Console) group(ctx context.Context, q *query) (any, error) {
	name, rows := q.required("name"), q.page(usualRows, maxRows)
	if q.err != nil {
		return nil, q.err
	}
	if err := c.broker.Guard().Check(auth.CallerOf(ctx), auth.Describe, auth.Group(name)); err != nil {
		return nil, err
	}
	sdk, giveBack, err := c.lend(ctx)
	if err != nil {
		return nil, err
	}
	defer giveBack()
	d, err := sdk.Admin().DescribeGroup(ctx, name)
	if err != nil {
		return nil, err
	}
	view := groupView{groupSummary: sumUp(d), Assignor: d.Assignor, page: rows}
	view.MemberList = each(first(d.Members, maxRows), func(m client.GroupMember) memberView {
		return memberView{ID: m.ID, InstanceID: m.InstanceID, ClientID: m.ClientID, Host: m.Host, Partitions: len(m.Partitions)}
	})
	view.Partitions = each(onPage(&view.page, d.Partitions), func(p client.GroupPartition) groupPartition {
		lagMs := p.LagTime.Milliseconds()
		if p.LagTime == client.UnknownLag {
			lagMs = absent
		}
		return groupPartition{
			Topic: p.Topic, Partition: int32(p.Partition), Lane: p.Lane, Member: p.Member, Committed: long(p.Committed),
			CommittedAt: millis(p.CommittedAt), End: long(p.EndOffset), Lag: p.Lag, LagMs: lagMs, Error: problemOf(p.Err),
		}
	})
	return view, nil
}

// sumUp adds up a group's lag from its partitions, so that the page's sums agree with its rows.
func sumUp(d client.GroupDescription) groupSummary {
	s := groupSummary{Name: d.Name, Type: d.Type, State: d.State, Members: len(d.Members), Lanes: []laneLag{}}
	indexes := map[[2]string]int{}
	for _, p := range d.Partitions {
		i, seen := indexes[[2]string{p.Topic, p.Lane}]
		if !seen {
			i, indexes[[2]string{p.Topic, p.Lane}] = len(s.Lanes), len(s.Lanes)
			s.Lanes = append(s.Lanes, laneLag{Topic: p.Topic, Lane: p.Lane})
		}
		lane, lag, age := &s.Lanes[i], max(p.Lag, 0), p.LagTime.Milliseconds()
		lane.Lag, lane.LagMs, lane.Partial = lane.Lag+lag, max(lane.LagMs, age), cmp.Or(lane.Partial, p.Err != nil, p.Lag == client.UnknownLag)
		s.Lag, s.LagMs = s.Lag+lag, max(s.LagMs, age)
	}
	s.Lanes = first(s.Lanes, maxRows)
	return s
}
