package console

import (
	"context"
	"slices"
	"time"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/metadata"
)

const (
	// patience is how long a part of an answer may take. It is short, because people look when something is down.
	patience = 3 * time.Second
	// maxCharted bounds the topics that have totals of their own.
	maxCharted = 100
)

// checkCluster says why the caller may not describe the cluster, if it may not. The pages ask on their own every few
// seconds, so this refusal is not one for the audit log.
func (c *Console) checkCluster(ctx context.Context) error {
	if caller := auth.CallerOf(ctx); !c.broker.Guard().Allows(caller, auth.Describe, auth.Cluster()) {
		return errcode.New(errcode.ClusterAuthorizationFailed, "%s may not describe the cluster; ask for an ACL that allows it", caller.Principal)
	}
	return nil
}

func (c *Console) cluster(ctx context.Context, _ *query) (any, error) {
	var status broker.ClusterStatus
	err := c.checkCluster(ctx)
	allowed := err == nil
	if allowed {
		asking, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		if status, err = c.broker.Status(asking); err == nil {
			err = status.Err
		}
	}
	view := clusterView{AnsweredBy: int32(c.broker.ID()), Error: problemOf(err)}
	if principal := auth.CallerOf(ctx).Principal; principal != auth.Anonymous {
		view.User = string(principal)
	}
	view.Controllers = each(status.Controllers, func(s broker.ControllerStatus) controllerView {
		return controllerView{ID: int32(s.Node), Peer: s.PeerAddress, Active: s.Node == status.Active, Voter: s.Voter, Alive: s.Alive}
	})
	if err := c.walk(ctx, func(v broker.View) {
		view.ID, view.RecoveryHold = v.Cluster().String(), allowed && v.ClusterConfig().Hold
		view.Brokers, _ = survey(v)
	}); err != nil {
		return nil, err
	}
	for _, s := range status.Brokers {
		if i := slices.IndexFunc(view.Brokers, func(b brokerView) bool { return b.ID == int32(s.ID) }); i >= 0 {
			view.Brokers[i].Alive = &s.Alive
		}
	}
	return view, nil
}

func (c *Console) traffic(ctx context.Context, q *query) (any, error) {
	if err := c.checkCluster(ctx); err != nil {
		return nil, err
	}
	charted := q.Values["topic"]
	if len(charted) > maxCharted {
		q.refuse("%d topics are named, and the most is %d", len(charted), maxCharted)
	}
	if q.err != nil {
		return nil, q.err
	}
	sdk, giveBack, err := c.lend(ctx)
	if err != nil {
		return nil, err
	}
	defer giveBack()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	reports, err := sdk.Admin().BrokerStats(ctx)
	if err != nil {
		return nil, err
	}
	return trafficView{Brokers: each(reports, func(s client.BrokerStats) brokerTraffic { return trafficOf(s, charted) })}, nil
}

func trafficOf(s client.BrokerStats, charted []string) brokerTraffic {
	b := brokerTraffic{
		ID: int32(s.Broker), Time: millis(s.Time), Started: millis(s.Started), Topics: map[string]totals{},
		Disk:             diskView{Total: s.Disk.Total, Free: s.Disk.Free, Logs: s.Disk.Logs, Trouble: s.Disk.Trouble},
		LaggingFollowers: len(s.Followers), Error: problemOf(s.Err),
	}
	for _, t := range s.Topics {
		if !metadata.IsInternal(t.Topic) {
			b.Totals = b.Totals.plus(t)
		}
		if slices.Contains(charted, t.Topic) {
			b.Topics[t.Topic] = totals{}.plus(t)
		}
	}
	return b
}

func (t totals) plus(s client.TopicStats) totals {
	return totals{t.BytesIn + s.BytesIn, t.BytesOut + s.BytesOut, t.RecordsIn + s.RecordsIn, t.RecordsOut + s.RecordsOut, t.LogBytes + s.LogBytes}
}

func millis(t time.Time) int64 {
	if t.IsZero() {
		return absent
	}
	return t.UnixMilli()
}
