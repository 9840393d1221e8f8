package broker

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/coordinator"
	"github.com/sluicemq/sluice/coordinator/group"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
)

// maxMemberPrefix bounds the part of a classic member's id that its client chose.
const maxMemberPrefix = 128

// Groups is the operations on the groups that a broker coordinates. Each waits until its answer is committed, and
// fails with [errcode.NotCoordinator] for any other group. What it is given must not be changed afterwards.
type Groups struct {
	b       *Broker
	runtime *coordinator.Runtime[*group.Machine]
}

// Groups returns the operations on consumer groups.
func (b *Broker) Groups() Groups { return Groups{b, b.groups} }

func (b *Broker) newGroups() *coordinator.Runtime[*group.Machine] {
	return newRuntime(b, metadata.OffsetsTopic, func() *group.Machine {
		return group.New(group.Config{Retention: b.config.OffsetsRetention, PolledSession: b.config.PolledSession, Sight: b.sight()})
	})
}

// askGroup runs an operation on the shard that holds a group, if the caller has that right to the group.
func askGroup[T any](
	ctx context.Context, g Groups, right auth.Operation, do submit[*group.Machine], name string,
	op func(*group.Machine, *coordinator.Step) (T, error),
) (result T, err error) {
	if err := g.b.require(ctx, right, auth.Group(name)); err != nil {
		return result, err
	}
	p, err := g.runtime.Locate(name)
	if err != nil {
		return result, err
	}
	return ask(ctx, do, p, op)
}

// run is askGroup for an operation of a member that has no result.
func (g Groups) run(ctx context.Context, do submit[*group.Machine], name string, op coordinator.Operation[*group.Machine]) error {
	_, err := askGroup(ctx, g, auth.Read, do, name, func(m *group.Machine, step *coordinator.Step) (struct{}, error) { return struct{}{}, op(m, step) })
	return err
}

// awaitRound runs an operation whose answer may wait for the other members of a classic group.
func awaitRound[T any](
	ctx context.Context, g Groups, name string, op func(*group.Machine, *coordinator.Step, func(T, error)) error,
) (none T, err error) {
	results, done := make(chan T, 1), make(chan error, 1)
	err = g.run(ctx, g.runtime.Do, name, func(m *group.Machine, step *coordinator.Step) error {
		return op(m, step, func(result T, err error) {
			results <- result
			done <- err
		})
	})
	if err != nil {
		return none, err
	}
	err = await(ctx, done)
	select {
	case result := <-results:
		return result, err
	default:
		return none, err
	}
}

// Join waits until a classic member is in a generation. It chooses j.NewID.
func (g Groups) Join(ctx context.Context, j group.Join) (group.Joined, error) {
	prefix := cmp.Or(j.Instance, j.Profile.ClientID)
	j.NewID = strings.ToValidUTF8(prefix[:min(len(prefix), maxMemberPrefix)], "") + "-" + NewMemberID()
	return awaitRound(ctx, g, j.Group, func(m *group.Machine, step *coordinator.Step, done func(group.Joined, error)) error {
		return m.Join(step, j, done)
	})
}

// NewMemberID returns an id for a member whose client does not choose its own.
func NewMemberID() string { return rand.Text() }

// Sync waits for a classic member's share of its generation.
func (g Groups) Sync(ctx context.Context, s group.Sync) (group.Synced, error) {
	return awaitRound(ctx, g, s.Group, func(m *group.Machine, step *coordinator.Step, done func(group.Synced, error)) error {
		return m.Sync(step, s, done)
	})
}

// Heartbeat renews a classic member's session.
func (g Groups) Heartbeat(ctx context.Context, who group.Identity, generation group.Epoch) error {
	return g.run(ctx, g.runtime.View, who.Group, func(m *group.Machine, step *coordinator.Step) error {
		return m.Heartbeat(step, who, generation)
	})
}

// Leave removes classic members, and returns for each why it could not.
func (g Groups) Leave(ctx context.Context, name string, members []group.Identity) ([]error, error) {
	return askGroup(ctx, g, auth.Read, g.runtime.Do, name, func(m *group.Machine, step *coordinator.Step) ([]error, error) {
		return m.Leave(step, name, members), nil
	})
}

// Poll is the heartbeat of a member of an assigned group that holds no stream.
func (g Groups) Poll(ctx context.Context, p group.Poll) (group.Polled, error) {
	if err := g.CheckMember(ctx, p.Group, p.Topics); err != nil {
		return group.Polled{}, err
	}
	p.Principal = string(auth.CallerOf(ctx).Principal)
	return askGroup(ctx, g, auth.Read, g.runtime.Do, p.Group, func(m *group.Machine, step *coordinator.Step) (group.Polled, error) {
		return m.Poll(step, p)
	})
}

// Enrol begins a member's stream.
func (g Groups) Enrol(ctx context.Context, e group.Enrolment) error {
	if err := g.CheckMember(ctx, e.Group, e.Subscription.Topics); err != nil {
		return err
	}
	e.Profile.Principal = string(auth.CallerOf(ctx).Principal)
	return g.run(ctx, g.runtime.Do, e.Group, func(m *group.Machine, step *coordinator.Step) error { return m.Enrol(step, e) })
}

// Subscribe replaces a streamed member's subscription.
func (g Groups) Subscribe(ctx context.Context, s group.Session, to group.Subscription) error {
	if err := g.CheckMember(ctx, s.Group, to.Topics); err != nil {
		return err
	}
	return g.run(ctx, g.runtime.Do, s.Group, func(m *group.Machine, step *coordinator.Step) error { return m.Subscribe(step, s, to) })
}

// Acknowledge says that a streamed member uses no partition outside the assignment with that serial.
func (g Groups) Acknowledge(ctx context.Context, s group.Session, serial int64) error {
	return g.run(ctx, g.runtime.Do, s.Group, func(m *group.Machine, step *coordinator.Step) error { return m.Acknowledge(step, s, serial) })
}

// KeepAlive renews a streamed member's session, unless its application has been busy for too long.
func (g Groups) KeepAlive(ctx context.Context, s group.Session, busy time.Duration) error {
	return g.run(ctx, g.runtime.Do, s.Group, func(m *group.Machine, step *coordinator.Step) error { return m.KeepAlive(step, s, busy) })
}

// Quit removes a streamed member that has given up its partitions.
func (g Groups) Quit(ctx context.Context, s group.Session) error {
	return g.run(ctx, g.runtime.Do, s.Group, func(m *group.Machine, step *coordinator.Step) error { return m.Quit(step, s) })
}

// Disconnect says that a member has closed its end of its stream. It does not wait: if it has no effect, the
// member's session runs out instead.
func (g Groups) Disconnect(s group.Session) {
	if p, err := g.runtime.Locate(s.Group); err == nil {
		g.runtime.Do(time.Now(), p, func(m *group.Machine, step *coordinator.Step) error {
			m.Disconnect(step, s)
			return nil
		}, func(error) {})
	}
}

// Describe returns a group with its members, less the topics that the caller may not see.
func (g Groups) Describe(ctx context.Context, name string) (group.Description, error) {
	d, err := askGroup(ctx, g, auth.Describe, g.runtime.View, name, func(m *group.Machine, step *coordinator.Step) (group.Description, error) {
		return m.Describe(step, name)
	})
	view := g.b.viewOf(ctx)
	for i, m := range d.Members {
		d.Members[i] = view.member(m)
	}
	return d, err
}

// Delete removes a group that has no members, with its offsets.
func (g Groups) Delete(ctx context.Context, name string) (err error) {
	if err := g.b.require(ctx, auth.Delete, auth.Group(name)); err != nil {
		return err
	}
	defer g.b.audit(ctx, "delete group", auth.Group(name), false, &err)
	_, err = askGroup(ctx, g, auth.Delete, g.runtime.Do, name, func(m *group.Machine, step *coordinator.Step) (struct{}, error) {
		return struct{}{}, m.Delete(step, name)
	})
	return err
}

// GroupList is the groups that one broker coordinates, in order of name.
type GroupList struct {
	Groups []group.Summary
	// Covered has the partitions of the offsets topic that the list is made from, and Total how many there are.
	Covered []id.Partition
	Total   int
}

// List returns the groups that the broker coordinates and the caller may see. As in Kafka, whoever may describe the
// cluster sees them all.
func (g Groups) List(ctx context.Context) (GroupList, error) {
	led, total := g.runtime.Led(time.Now())
	list := GroupList{Total: total}
	for _, p := range led {
		groups, err := ask(ctx, g.runtime.View, p, func(m *group.Machine, _ *coordinator.Step) ([]group.Summary, error) { return m.List(), nil })
		switch {
		case err == nil:
			list.Groups, list.Covered = append(list.Groups, groups...), append(list.Covered, p)
		case !errors.Is(err, errcode.NotCoordinator):
			return GroupList{}, err
		}
	}
	view := g.b.viewOf(ctx)
	list.Groups = slices.DeleteFunc(list.Groups, func(s group.Summary) bool { return !view.listsGroup(s.Name) })
	slices.SortFunc(list.Groups, func(a, b group.Summary) int { return cmp.Compare(a.Name, b.Name) })
	return list, nil
}
