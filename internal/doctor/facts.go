package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/terminal"
	"github.com/sluicemq/sluice/record"
)

const (
	// patience is how long the questions may take, which are asked side by side. It outlasts the SDK's wait for one
	// silent broker, so that the answers of the others count.
	patience = 8 * time.Second
	// secondLook is the time between two looks at the moves.
	secondLook = 2 * time.Second
	// settingsAtOnce is how many topics are asked for their settings at a time.
	settingsAtOnce = 16
	// probeName stands for any topic or transactional id. Listings leave out silently what the caller may not see, but
	// a question about one name is refused.
	probeName = "__sluice_doctor"

	uncleanSetting = "unclean.leader.election.enable"
)

// Facts is what a cluster has told. A part that it has not is empty, and named in Gaps.
type Facts struct {
	Time    time.Time
	Status  client.ClusterStatus
	Quorum  client.Quorum
	Brokers []client.BrokerStats
	Topics  []client.Topic
	// Unclean has the topics that permit unclean elections, and where that is set.
	Unclean map[string]client.SettingSource
	Events  []client.PartitionEvent
	Groups  []client.GroupLag

	Transactions []client.TransactionInfo
	Orphans      []client.OpenTransaction
	// EarlierMoves is from a few seconds before Moves.
	Moves, EarlierMoves []client.MoveStatus

	Gaps []Gap
}

// Gather examines a cluster, in 8 s at most. It changes nothing, and fails only if no broker tells it anything.
func Gather(ctx context.Context, admin *client.Admin) (Facts, error) {
	brief, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	g := gatherer{admin: admin}
	questions := []func(context.Context) []Gap{g.nodes, g.brokers, g.topics, g.events, g.groups, g.transactions, g.moves}
	gaps := make([][]Gap, len(questions))
	var asking sync.WaitGroup
	for i, ask := range questions {
		asking.Go(func() { gaps[i] = ask(brief) })
	}
	asking.Wait()
	switch {
	case errors.Is(ctx.Err(), context.Canceled):
		return Facts{}, ctx.Err()
	case g.statusErr != nil && g.topicsErr != nil:
		return Facts{}, g.statusErr
	}
	g.Time, g.Gaps = time.Now(), slices.Concat(gaps...)
	return g.Facts, nil
}

// gatherer's questions each write fields of their own.
type gatherer struct {
	Facts
	admin                *client.Admin
	statusErr, topicsErr error
}

func gap(what string, err error) []Gap {
	if err == nil {
		return nil
	}
	return []Gap{{what, err.Error()}}
}

func (g *gatherer) nodes(ctx context.Context) []Gap {
	if g.Status, g.statusErr = g.admin.ClusterStatus(ctx); g.statusErr != nil || g.Status.ControllerErr != nil {
		return gap("brokers, controllers, racks and leaders", g.statusErr)
	}
	var err error
	g.Quorum, err = g.admin.DescribeQuorum(ctx)
	return gap("the controllers", err)
}

func (g *gatherer) brokers(ctx context.Context) []Gap {
	var err error
	g.Brokers, err = g.admin.BrokerStats(ctx)
	gaps := gap("disks and followers", err)
	for _, b := range g.Brokers {
		if errors.Is(b.Err, errcode.ClusterAuthorizationFailed) {
			return gap("disks and followers", b.Err)
		}
		gaps = append(gaps, gap(fmt.Sprintf("the disk and followers of broker %d", b.Broker), b.Err)...)
	}
	return gaps
}

func (g *gatherer) topics(ctx context.Context) (gaps []Gap) {
	if g.Topics, g.topicsErr = g.admin.ListTopics(ctx); g.topicsErr != nil {
		return gap("topics and partitions", g.topicsErr)
	}
	if _, err := g.admin.TopicSettings(ctx, probeName); errors.Is(err, errcode.TopicAuthorizationFailed) {
		gaps = []Gap{{"topics that are hidden from the caller, if there are any", "that takes Describe on every topic"}}
	}
	g.Unclean = map[string]client.SettingSource{}
	var (
		mu      sync.Mutex
		asking  errgroup.Group
		unknown int
	)
	asking.SetLimit(settingsAtOnce)
	for _, t := range g.Topics {
		asking.Go(func() error {
			settings, err := g.admin.TopicSettings(ctx, t.Name)
			if errors.Is(err, errcode.UnknownTopicOrPartition) {
				return nil // it has just been deleted
			} else if err == nil && len(settings) == 0 {
				err = errors.New("the caller lacks DescribeConfigs")
			}
			mu.Lock()
			defer mu.Unlock()
			for _, s := range settings {
				if s.Name == uncleanSetting && s.Value == "true" {
					g.Unclean[t.Name] = s.Source
				}
			}
			if err != nil {
				unknown++
			}
			return err
		})
	}
	err := asking.Wait()
	return append(gaps, gap("unclean elections in "+terminal.Count(unknown, "topic"), err)...)
}

func (g *gatherer) events(ctx context.Context) []Gap {
	var err error
	g.Events, err = g.admin.Events(ctx, client.EventFilter{})
	return gap("recent ISR changes", err)
}

func (g *gatherer) groups(ctx context.Context) []Gap {
	var err error
	g.Groups, err = g.admin.GroupLags(ctx)
	gaps := gap("groups", err)
	unmeasured := slices.DeleteFunc(slices.Clone(g.Groups), func(group client.GroupLag) bool { return group.Err == nil })
	if len(unmeasured) > 0 {
		gaps = append(gaps, gap("some of the lag of "+terminal.Count(len(unmeasured), "group"), unmeasured[0].Err)...)
	}
	return gaps
}

func (g *gatherer) transactions(ctx context.Context) []Gap {
	const what = "orphaned transactions"
	// A silent broker keeps this first answer back for good, and must leave time for the coordinators.
	brief, cancel := context.WithTimeout(ctx, patience/4)
	defer cancel()
	before, beforeErr := g.admin.OpenTransactions(brief)

	var err error
	if g.Transactions, err = g.admin.ListTransactions(ctx); err != nil {
		return gap("transactions", err)
	}
	if err := g.seesEveryTransaction(ctx); err != nil {
		return gap("transactions that are hidden from the caller, if there are any", err)
	}
	if len(before) == 0 {
		return gap(what, beforeErr)
	}
	after, err := g.admin.OpenTransactions(ctx)
	g.Orphans = Orphans(before, g.Transactions, after)
	return gap(what, err)
}

func (g *gatherer) seesEveryTransaction(ctx context.Context) error {
	_, err := g.admin.DescribeTransaction(ctx, probeName)
	switch {
	case errors.Is(err, errcode.TransactionalIDNotFound):
		return nil
	case errors.Is(err, errcode.TransactionalIDAuthorizationFailed):
		return errors.New("that takes Describe on every transactional id")
	}
	return err
}

// Orphans returns the transactions that are open in partitions, and that no coordinator knows of. The partitions must
// have been asked both before and after the coordinators, so that one which only began or ended in between is left out.
func Orphans(before []client.OpenTransaction, known []client.TransactionInfo, after []client.OpenTransaction) (orphans []client.OpenTransaction) {
	unfinished := map[record.ProducerID]bool{}
	for _, t := range known {
		unfinished[t.ProducerID] = !t.Started.IsZero()
	}
	for _, open := range after {
		if !unfinished[open.ProducerID] && slices.ContainsFunc(before, open.Same) {
			orphans = append(orphans, open)
		}
	}
	return orphans
}

func (g *gatherer) moves(ctx context.Context) []Gap {
	var err error
	if g.Moves, err = g.admin.Reassignments(ctx); len(g.Moves) == 0 {
		return gap("moves", err)
	}
	select {
	case <-time.After(secondLook):
	case <-ctx.Done():
	}
	later, err := g.admin.Reassignments(ctx)
	if err == nil {
		g.EarlierMoves, g.Moves = g.Moves, later
	}
	return gap("the progress of moves", err)
}
