package group

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/coordinator"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/record"
)

const (
	// lingerTime is how long a group with neither members nor offsets is kept, at most.
	lingerTime = 10 * time.Minute
	// expiryStep is the least time between two searches of a group for expired offsets.
	expiryStep = time.Minute
)

// Offset is a group's position in a partition.
type Offset struct {
	Partition id.TopicPartition
	// Next is the offset to read next, and LeaderEpoch that of the record before it.
	Next        record.Offset
	LeaderEpoch record.LeaderEpoch
	Metadata    string
	// Committed is set by the coordinator.
	Committed record.Timestamp
}

// position is the records of one key that still matter. The last in the log wins, as it does in compaction, but
// one in a transaction only once that has committed.
type position struct {
	committed *Offset
	pending   []pendingOffset // later than committed, in the order of the log
}

type pendingOffset struct {
	producer record.ProducerID
	offset   *Offset
}

type offsetKey struct {
	group     string
	partition id.TopicPartition
}

// Txn names a producer's open transaction.
type Txn struct {
	Producer record.ProducerID
	Epoch    record.ProducerEpoch
}

// Commit is a request to store offsets. One from outside the group has no member and [NoEpoch].
type Commit struct {
	Identity
	Epoch   Epoch
	Offsets []Offset
	// Txn is set if the offsets are to count only once that transaction has committed.
	Txn *Txn
}

// Commit stores offsets, and returns for each why it was not stored, if it was not. After an error none was.
func (m *Machine) Commit(step *coordinator.Step, c Commit) ([]error, error) {
	if err := checkGroupName(c.Group); err != nil {
		return nil, err
	}
	results, size := make([]error, len(c.Offsets)), 0
	var valid []Offset
	for i, o := range c.Offsets {
		if results[i] = checkOffset(step.Image, o); results[i] == nil {
			o.Metadata, o.Committed = strings.ToValidUTF8(o.Metadata, "\uFFFD"), record.TimestampOf(step.Now)
			valid, size = append(valid, o), size+len(o.Metadata)+len(c.Group)+offsetOverhead
		}
	}
	if size > MaxCommitBytes {
		return nil, errcode.New(errcode.InvalidCommitOffsetSize, "the commit takes %d bytes, and the limit is %d; split it", size, MaxCommitBytes)
	}
	g := m.lookup(c.Group)
	c.Offsets = valid
	if err := g.checkCommitter(step, c); err != nil || len(valid) == 0 {
		return results, err
	}
	if err := g.grow(step.Now, g.growthBy(valid)); err != nil {
		return nil, err
	}
	if err := g.admit(step, g.kind); err != nil {
		return nil, err
	}
	if c.Txn == nil {
		g.storeOffsets(step, record.NoProducerID, valid)
	} else {
		step.InTransaction(c.Txn.Producer, c.Txn.Epoch, func() { g.storeOffsets(step, c.Txn.Producer, valid) })
	}
	return results, nil
}

func checkOffset(image *metadata.Image, o Offset) error {
	if len(o.Metadata) > MaxOffsetMetadata {
		return errcode.New(errcode.OffsetMetadataTooLarge, "the metadata has %d bytes, and the limit is %d", len(o.Metadata), MaxOffsetMetadata)
	}
	return checkPartition(image, o.Partition)
}

func checkPartition(image *metadata.Image, tp id.TopicPartition) error {
	switch topic, partition := image.Partition(tp); {
	case topic == nil:
		return errcode.New(errcode.UnknownTopicID, "the coordinator knows no topic with the id %s", tp.Topic)
	case partition == nil:
		return errcode.New(errcode.UnknownTopicOrPartition, "%s has partitions 0 to %d, not %d", topic.Name, len(topic.Partitions)-1, tp.Partition)
	}
	return nil
}

// checkCommitter fences whoever may no longer own the partitions.
func (g *group) checkCommitter(step *coordinator.Step, c Commit) error {
	outsider := c.Member == "" && c.Instance == "" && c.Epoch < 0
	switch {
	case g.size() == 0 && c.Epoch < 0:
		return nil
	case outsider && c.Txn != nil:
		return nil // a producer from before KIP-447 names no member, and only its transactional id fences it
	case outsider:
		return g.errNotEmpty()
	case g.kind == Classic:
		return g.checkClassicCommit(step, c)
	default:
		return g.checkAssignedCommit(step, c)
	}
}

func (g *group) storeOffsets(step *coordinator.Step, producer record.ProducerID, offsets []Offset) {
	for _, o := range offsets {
		g.applyOffset(producer, o)
		g.saveOffset(step, o)
	}
}

func (g *group) applyOffset(producer record.ProducerID, o Offset) {
	p := g.offsets[o.Partition]
	if p == nil {
		p = &position{}
		g.offsets[o.Partition] = p
	}
	if producer == record.NoProducerID {
		*p = position{committed: &o}
		return
	}
	if i := p.pendingOf(producer); i >= 0 {
		p.pending = slices.Delete(p.pending, i, i+1)
	} else {
		g.machine.transactions[producer] = append(g.machine.transactions[producer], offsetKey{g.name, o.Partition})
	}
	p.pending = append(p.pending, pendingOffset{producer, &o})
}

func (p *position) pendingOf(producer record.ProducerID) int {
	return slices.IndexFunc(p.pending, func(o pendingOffset) bool { return o.producer == producer })
}

// EndTransaction applies a transaction's marker, whether it has just been logged or is being replayed.
func (m *Machine) EndTransaction(producer record.ProducerID, commit bool) {
	for _, key := range m.transactions[producer] {
		g := m.lookup(key.group)
		p := g.offsets[key.partition]
		if p == nil {
			continue
		}
		switch i := p.pendingOf(producer); {
		case i < 0: // a later record has replaced it
		case commit:
			p.committed, p.pending = p.pending[i].offset, p.pending[i+1:]
		default:
			p.pending = slices.Delete(p.pending, i, i+1)
		}
		if p.committed == nil && len(p.pending) == 0 {
			delete(g.offsets, key.partition)
		}
	}
	delete(m.transactions, producer)
}

// Fetch is a request to read offsets.
type Fetch struct {
	Group string
	// Member, if given, must belong to the group if that is an assigned one.
	Member string
	// All asks for every offset that the group has, in place of Partitions.
	All        bool
	Partitions []id.TopicPartition
	// Stable refuses an offset that an open transaction may yet change.
	Stable bool
}

// Fetched is an offset that was read. Next is [record.NoOffset] if there is none.
type Fetched struct {
	Offset
	// Topic is empty if the coordinator knows none with the id.
	Topic string
	Err   error
}

// Fetch reads offsets: those asked for in order, or all by topic name and partition.
func (m *Machine) Fetch(step *coordinator.Step, f Fetch) ([]Fetched, error) {
	g := m.lookup(f.Group)
	if f.Member != "" && g.kind == Assigned {
		if _, err := find(g, g.assigned.members, Identity{Member: f.Member}); err != nil {
			return nil, err
		}
	}
	if !f.All {
		results := make([]Fetched, len(f.Partitions))
		for i, tp := range f.Partitions {
			results[i] = g.fetch(step.Image, tp, f.Stable)
		}
		return results, nil
	}
	var results []Fetched
	for tp, p := range g.offsets {
		if found := g.fetch(step.Image, tp, f.Stable); found.Topic != "" && (p.committed != nil || f.Stable) {
			results = append(results, found)
		}
	}
	slices.SortFunc(results, func(a, b Fetched) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), a.Partition.Compare(b.Partition))
	})
	return results, nil
}

func (g *group) fetch(image *metadata.Image, tp id.TopicPartition, stable bool) Fetched {
	found := Fetched{Offset: Offset{Partition: tp, Next: record.NoOffset, LeaderEpoch: record.NoLeaderEpoch, Committed: record.NoTimestamp}}
	if topic := image.TopicByID(tp.Topic); topic != nil {
		found.Topic = topic.Name
	}
	switch p := g.offsets[tp]; {
	case p == nil:
	case stable && len(p.pending) > 0:
		found.Err = errcode.New(errcode.UnstableOffsetCommit,
			"an open transaction of producer %d may change the offset of %s/%d; ask again", p.pending[0].producer, found.Topic, tp.Partition)
	case p.committed != nil:
		found.Offset = *p.committed
	}
	return found
}

// DeleteOffsets removes offsets of topics that no member reads, and returns for each why it stays, if it does.
func (m *Machine) DeleteOffsets(step *coordinator.Step, name string, partitions []id.TopicPartition) ([]error, error) {
	g, err := m.existing(name)
	if err != nil {
		return nil, err
	}
	classicTopics, known := g.classic.topics()
	if !known {
		return nil, g.errNotEmpty()
	}
	results, doomed := make([]error, len(partitions)), map[id.TopicPartition]bool{}
	for i, tp := range partitions {
		if results[i] = checkPartition(step.Image, tp); results[i] != nil {
			continue
		}
		if topic := step.Image.TopicByID(tp.Topic).Name; classicTopics[topic] || g.assigned.reads(topic) {
			results[i] = errcode.New(errcode.GroupSubscribedToTopic, "a member of group %q reads %s; stop it first", name, topic)
		} else {
			doomed[tp] = true
		}
	}
	g.forgetOffsets(step, func(tp id.TopicPartition, _ *position) bool { return doomed[tp] })
	return results, nil
}

func (g *group) forgetOffsets(step *coordinator.Step, doomed func(id.TopicPartition, *position) bool) {
	var partitions []id.TopicPartition
	for tp, p := range g.offsets {
		if doomed(tp, p) {
			partitions = append(partitions, tp)
		}
	}
	slices.SortFunc(partitions, id.TopicPartition.Compare)
	for _, tp := range partitions {
		delete(g.offsets, tp)
		g.eraseOffset(step, tp)
		step.Break()
	}
}

// forgetDeletedTopics may trust the image: it is no older than the election of this coordinator, and so has every
// topic that an earlier one knew and that still exists.
func (g *group) forgetDeletedTopics(step *coordinator.Step) {
	g.forgetOffsets(step, func(tp id.TopicPartition, _ *position) bool { return step.Image.TopicByID(tp.Topic) == nil })
}

func (g *group) lingers() time.Duration { return min(lingerTime, g.machine.config.Retention) }

// expireOffsets removes the old offsets of a group that has long had no members, and then the group.
func (g *group) expireOffsets(step *coordinator.Step) {
	if g.size() > 0 {
		return
	}
	retention, next := g.machine.config.Retention, time.Time{}
	g.forgetOffsets(step, func(_ id.TopicPartition, p *position) bool {
		expires := step.Now.Add(expiryStep)
		if len(p.pending) == 0 {
			expires = later(g.emptied, p.committed.Committed.Time()).Add(retention)
		}
		if expires.After(step.Now) {
			next = coordinator.Earlier(next, expires)
		}
		return !expires.After(step.Now)
	})
	switch ends := g.emptied.Add(g.lingers()); {
	case len(g.offsets) > 0:
		g.wakeBy(later(next, step.Now.Add(expiryStep)))
	case ends.After(step.Now):
		g.wakeBy(ends)
	default:
		g.erase(step)
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
