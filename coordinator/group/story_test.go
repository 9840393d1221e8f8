package group

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/coordinator"
	"github.com/sluicemq/sluice/coordinator/group/assign"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/record"
)

// TestStories plays each story in testdata, whose README gives the language.
func TestStories(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatalf("no stories: %v", err)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			text, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			s := newStory(t)
			for i, line := range strings.Split(string(text), "\n") {
				line, _, _ = strings.Cut(line, "#")
				event, want, _ := strings.Cut(line, "->")
				if got := s.play(event); got != strings.TrimSpace(want) {
					t.Errorf("%s:%d: %s\n got: %s\nwant: %s", file, i+1, event, got, strings.TrimSpace(want))
				}
			}
		})
	}
}

type story struct {
	*world
	args    map[string]string
	heard   []string
	streams map[string]*storyStream
}

func newStory(t *testing.T) *story {
	return &story{world: newWorld(t), streams: map[string]*storyStream{}}
}

func (s *story) say(format string, args ...any) {
	s.heard = append(s.heard, fmt.Sprintf(format, args...))
}

// refused says the codes of any errors.
func (s *story) refused(prefix string, errs ...error) (some bool) {
	for _, err := range errs {
		if err != nil {
			s.say("%s%s", prefix, errcode.Of(err))
			some = true
		}
	}
	return some
}

type storyStream struct {
	story *story
	Session
	serial int64
}

func (st *storyStream) Assign(a Assignment) {
	st.serial = a.Serial
	st.story.say("%s@%d %s", st.Member, a.Epoch, spell(a.Partitions))
}

func (st *storyStream) End(err error) { st.story.refused(st.Member+" ", err) }

func spell(topics []TopicPartitions) string {
	var words []string
	for _, t := range topics {
		for _, p := range t.Partitions {
			words = append(words, fmt.Sprint(t.Topic, p))
		}
	}
	return "[" + strings.Join(words, " ") + "]"
}

func (s *story) number(text string) int {
	n, err := strconv.Atoi(text)
	if err != nil {
		s.t.Fatal(err)
	}
	return n
}

func (s *story) duration(text string) time.Duration {
	d, err := time.ParseDuration(text)
	if err != nil {
		s.t.Fatal(err)
	}
	return d
}

func (s *story) has(key string) bool { _, ok := s.args[key]; return ok }

func (s *story) list(key string) []string {
	if !s.has(key) {
		return nil
	}
	return append([]string{}, strings.FieldsFunc(s.args[key], func(r rune) bool { return r == ',' })...)
}

func (s *story) optional(key string) *string {
	if s.has(key) {
		return new(s.args[key])
	}
	return nil
}

func (s *story) partition(word string) id.TopicPartition {
	last := len(word) - 1
	tp := id.TopicPartition{Partition: id.Partition(s.number(word[last:]))}
	if topic := s.cluster.Image().Topic(word[:last]); topic != nil {
		tp.Topic = topic.ID
	}
	return tp
}

func (s *story) partitions(key string) []id.TopicPartition {
	if !s.has(key) {
		return nil
	}
	partitions := []id.TopicPartition{}
	for _, word := range s.list(key) {
		partitions = append(partitions, s.partition(word))
	}
	return partitions
}

func (s *story) profile() Profile {
	return Profile{ClientID: "client", ClientHost: "host",
		Session: s.duration(cmp.Or(s.args["session"], "10s")), Rebalance: s.duration(cmp.Or(s.args["rebalance"], "30s"))}
}

func (s *story) subscription() Subscription {
	sub := Subscription{Topics: s.list("topics"), Pattern: s.args["pattern"], Assignor: s.args["assignor"]}
	if name, value, ok := strings.Cut(s.args["option"], ":"); ok {
		sub.Options = assign.Options{name: value}
	}
	return sub
}

// play returns all that an event makes the coordinator say.
func (s *story) play(event string) string {
	words := append(strings.Fields(event), "", "", "")
	s.args, s.heard = map[string]string{}, nil
	for _, word := range words[1:] {
		key, value, _ := strings.Cut(word, "=")
		s.args[key] = value
	}
	switch words[0] {
	case "":
	case "topic":
		s.resize(words[1], s.number(words[2]))
	case "advance":
		s.advance(s.duration(words[1]))
	case "failover":
		s.failOver()
	case "marker":
		s.mark(record.ProducerID(s.number(words[1])), words[2] == "commit")
	default:
		who := Identity{Group: cmp.Or(s.args["group"], "g"), Member: strings.TrimPrefix(words[1], "-"), Instance: s.args["instance"]}
		epoch := Epoch(s.number(cmp.Or(s.args["epoch"], "0")))
		s.step(func(step *coordinator.Step) { s.refused("", s.operate(step, words[0], who, epoch)...) })
	}
	return strings.Join(s.heard, "; ")
}

func (s *story) operate(step *coordinator.Step, verb string, who Identity, epoch Epoch) []error {
	m, stream := s.machine, s.streams[who.Member]
	var err error
	var results []error
	switch verb {
	case "enrol":
		stream = &storyStream{story: s}
		stream.Session, s.streams[who.Member] = Session{who, stream}, stream
		err = m.Enrol(step, Enrolment{Session: stream.Session, Epoch: epoch, Profile: s.profile(), Subscription: s.subscription()})
	case "subscribe":
		err = m.Subscribe(step, stream.Session, s.subscription())
	case "ack":
		err = m.Acknowledge(step, stream.Session, stream.serial-int64(s.number(cmp.Or(s.args["behind"], "0"))))
	case "beat":
		err = m.KeepAlive(step, stream.Session, s.duration(cmp.Or(s.args["busy"], "0s")))
	case "quit":
		err = m.Quit(step, stream.Session)
	case "close":
		m.Disconnect(step, stream.Session)
	case "poll":
		err = s.poll(step, who, epoch)
	case "join":
		err = s.join(step, who)
	case "sync":
		err = s.sync(step, who, epoch)
	case "heartbeat":
		err = m.Heartbeat(step, who, epoch)
	case "leave":
		results = m.Leave(step, who.Group, []Identity{who})
	case "commit":
		results, err = s.commit(step, who, epoch)
	case "fetch":
		err = s.fetch(step, who)
	case "forget":
		results, err = m.DeleteOffsets(step, who.Group, s.partitions("partitions"))
	case "delete":
		err = m.Delete(step, who.Group)
	case "describe":
		err = s.describe(step, who.Group)
	default:
		s.t.Fatalf("there is no event %q", verb)
	}
	if err != nil {
		return []error{err}
	}
	return results
}

func (s *story) poll(step *coordinator.Step, who Identity, epoch Epoch) error {
	p := Poll{
		Identity: who, Epoch: epoch, Topics: s.list("topics"), Owned: s.partitions("owned"),
		Pattern: s.optional("pattern"), Assignor: s.optional("assignor"), Rack: s.optional("rack"),
	}
	if epoch == JoinEpoch || s.has("rebalance") {
		p.Rebalance = new(s.profile().Rebalance)
	}
	answer, err := s.machine.Poll(step, p)
	if answer.Assigned {
		s.say("%s@%d %s", who.Member, answer.Epoch, spell(answer.Partitions))
	}
	return err
}

func (s *story) join(step *coordinator.Step, who Identity) error {
	name := who.Member
	j := Join{
		Identity: who, Profile: s.profile(), ProtocolType: cmp.Or(s.args["type"], ConsumerProtocol),
		NewID: name, Introduce: s.has("introduce"), CanSkip: s.has("skip"),
	}
	if s.has("new") {
		j.Member = ""
	}
	wishes := kmsg.ConsumerMemberMetadata{Topics: s.list("topics"), UserData: []byte(s.args["data"])}
	for protocol := range strings.SplitSeq(cmp.Or(s.args["protocols"], "range"), ",") {
		j.Protocols = append(j.Protocols, Protocol{protocol, wishes.AppendTo(nil)})
	}
	return s.machine.Join(step, j, func(answer Joined, err error) {
		if s.refused(name+" ", err) {
			return
		}
		text := fmt.Sprintf("%s@%d %s leader=%s", answer.Member, answer.Generation, answer.Protocol, answer.Leader)
		for _, m := range answer.Members {
			text += " +" + m.Member
		}
		if answer.SkipAssignment {
			text += " skip"
		}
		s.say("%s", text)
	})
}

func (s *story) sync(step *coordinator.Step, who Identity, generation Epoch) error {
	request := Sync{Identity: who, Generation: generation, Protocol: s.args["protocol"], Assignments: map[string][]byte{}}
	for _, gift := range s.list("give") {
		member, share, _ := strings.Cut(gift, ":")
		request.Assignments[member] = []byte(share)
	}
	return s.machine.Sync(step, request, func(answer Synced, err error) {
		if !s.refused(who.Member+" ", err) {
			s.say("%s gets %q", who.Member, answer.Assignment)
		}
	})
}

func (s *story) commit(step *coordinator.Step, who Identity, epoch Epoch) ([]error, error) {
	c := Commit{Identity: who, Epoch: epoch}
	if who.Member == "" {
		c.Epoch = NoEpoch
	}
	if s.has("txn") {
		c.Txn = &Txn{Producer: record.ProducerID(s.number(s.args["txn"]))}
	}
	for _, word := range s.list("offsets") {
		partition, offset, _ := strings.Cut(word, ":")
		c.Offsets = append(c.Offsets, Offset{
			Partition: s.partition(partition), Next: record.Offset(s.number(offset)), LeaderEpoch: 3,
			Metadata: strings.Repeat("m", s.number(cmp.Or(s.args["metadata"], "1"))),
		})
	}
	return s.machine.Commit(step, c)
}

func (s *story) fetch(step *coordinator.Step, who Identity) error {
	found, err := s.machine.Fetch(step, Fetch{Group: who.Group, All: !s.has("partitions"), Partitions: s.partitions("partitions"), Stable: s.has("stable")})
	for _, o := range found {
		if name := fmt.Sprint(o.Topic, o.Partition.Partition); !s.refused(name+" ", o.Err) {
			s.say("%s:%d", name, o.Next)
		}
	}
	return err
}

func (s *story) describe(step *coordinator.Step, name string) error {
	d, err := s.machine.Describe(step, name)
	if err == nil {
		s.say("%s %s", d.Kind, d.State)
	}
	for _, m := range d.Members {
		s.say("%s %s", m.Member, spell(m.Owned))
	}
	return err
}
