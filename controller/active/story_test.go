package active

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/metadata/metadatatest"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// TestStories plays testdata/*.txt, whose language is in testdata/README.md.
func TestStories(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.txt")
	if len(files) == 0 {
		t.Fatal("there are no stories")
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, story := range strings.Split(string(text), "== ")[1:] {
			title, body, _ := strings.Cut(story, "\n")
			t.Run(strings.TrimSuffix(filepath.Base(file), ".txt")+"/"+title, func(t *testing.T) { play(t, body) })
		}
	}
}

type beat struct {
	command string
	want    []string
}

func play(t *testing.T, story string) {
	var beats []beat
	for line := range strings.Lines(story) {
		line, _, _ = strings.Cut(line, "#")
		command, outcome, _ := strings.Cut(line, "->")
		if command = strings.TrimSpace(command); command != "" {
			beats = append(beats, beat{command: command})
		}
		for item := range strings.SplitSeq(outcome, ";") {
			if item = strings.TrimSpace(item); item != "" {
				beats[len(beats)-1].want = append(beats[len(beats)-1].want, item)
			}
		}
	}
	w := newWorld(t)
	for i, b := range beats {
		got := w.do(b.command)
		if len(got) == 0 {
			got = []string{"nothing"}
		}
		if b.want != nil && !slices.Equal(got, b.want) {
			t.Fatalf("command %d, %q:\n got %s\nwant %s", i+1, b.command, strings.Join(got, "; "), strings.Join(b.want, "; "))
		}
	}
}

// arguments are the words of a command: plain ones in order, options as key=value, and topic settings, whose
// keys have dots.
type arguments struct {
	words             []string
	options, settings map[string]string
}

func (a arguments) has(word string) bool { return slices.Contains(a.words, word) }

func (a arguments) number(key string, otherwise int64) int64 {
	if value, ok := a.options[key]; ok {
		return int64(number(value))
	}
	return otherwise
}

func (a arguments) drain() clusterv1.DrainReason {
	return clusterv1.DrainReason(clusterv1.DrainReason_value["DRAIN_REASON_"+strings.ToUpper(a.options["drain"])])
}

func number(text string) int32 {
	n, err := strconv.Atoi(strings.TrimRight(text, "abcdefghijklmnopqrstuvwxyz"))
	if err != nil {
		panic(err)
	}
	return int32(n)
}

func numbers(text string) (ns []int32) {
	for _, item := range metadata.SplitList(text) {
		ns = append(ns, number(item))
	}
	return ns
}

func duration(text string) time.Duration {
	d, err := time.ParseDuration(text)
	if err != nil {
		panic(err)
	}
	return d
}

// do runs one command, and returns what came of it.
func (w *world) do(command string) []string {
	fields := strings.Fields(command)
	a := arguments{options: map[string]string{}, settings: map[string]string{}}
	for _, field := range fields[1:] {
		switch key, value, isPair := strings.Cut(field, "="); {
		case !isPair:
			a.words = append(a.words, field)
		case strings.Contains(key, "."):
			a.settings[key] = value
		default:
			a.options[key] = value
		}
	}
	w.seen = nil
	if !w.doBroker(fields[0], a) && !w.doReplica(fields[0], a) && !w.doChange(fields[0], a) && !w.doCluster(fields[0], a) && !w.doController(fields[0], a) {
		w.t.Fatalf("unknown command %q", command)
	}
	w.checkBrokersAgree()
	return w.seen
}

func (w *world) doBroker(verb string, a arguments) bool {
	switch verb {
	case "brokers":
		for _, name := range a.words {
			w.register(name, a)
		}
	case "register":
		w.register(a.words[0], a)
	case "heartbeat":
		p := w.processes[a.words[0]]
		p.status = &clusterv1.Heartbeat{Drain: a.drain(), Unreachable: numbers(a.options["unreachable"])}
		w.heartbeat(p)
	case "mute":
		for _, name := range a.words {
			w.processes[name].speaks = false
		}
	case "hang-up":
		for _, name := range a.words {
			w.hangUp(w.processes[name])
		}
	case "kill":
		for _, name := range a.words {
			w.refusing[id.Node(number(name))] = true
			w.hangUp(w.processes[name])
		}
	default:
		return false
	}
	return true
}

func (w *world) register(name string, a arguments) {
	p, node := w.processes[name], number(name)
	if p == nil {
		p = &process{name: name, image: metadata.EmptyFor(a.support()), register: &clusterv1.Register{
			Support: a.support().Message(),
			Node:    node, SessionTimeoutMs: a.number("timeout", 3000), TopicDefaults: a.settings,
			DiskId:     metadatatest.ID[id.Disk](fmt.Sprint(node, a.options["disk"])).Bytes(),
			ProcessId:  metadatatest.ID[id.Process](name).Bytes(),
			ClusterId:  metadatatest.ID[id.Cluster](cmp.Or(a.options["cluster"], "cluster")).Bytes(),
			CleanEpoch: a.number("clean", 0),
		}}
		w.processes[name] = p
	}
	w.hangUp(p)
	w.refusing[id.Node(node)] = false
	p.stream, w.streams = Stream(len(w.streams)), append(w.streams, p)
	p.status = &clusterv1.Heartbeat{Drain: a.drain()}
	p.register.Drain, p.register.ImageVersion = a.drain(), uint64(a.number("image", int64(p.image.Version())))
	w.send(p, &clusterv1.SessionRequest{Message: &clusterv1.SessionRequest_Register{Register: p.register}})
}

// partition reads topic/number. A topic's id follows from its name.
func (w *world) partition(text string) (id.TopicPartition, *metadata.Partition) {
	name, n, _ := strings.Cut(text, "/")
	tp := id.TopicPartition{Topic: metadatatest.ID[id.Topic](name), Partition: id.Partition(number(n))}
	_, p := w.image.Partition(tp)
	return tp, p
}

func (w *world) doReplica(verb string, a arguments) bool {
	if verb != "propose" && verb != "loss" && verb != "report" {
		return false
	}
	from := w.processes[a.words[0]]
	tp, p := w.partition(a.words[1])
	topic, partition := tp.Topic.Bytes(), int32(tp.Partition)
	epoch, version := int32(a.number("epoch", int64(p.LeaderEpoch))), int32(a.number("version", int64(p.Version)))
	requests := &clusterv1.PartitionRequests{BrokerEpoch: a.number("broker-epoch", from.epoch)}
	switch verb {
	case "propose":
		proposal := &clusterv1.ISRProposal{TopicId: topic, Partition: partition, LeaderEpoch: epoch, Version: version}
		for _, item := range metadata.SplitList(a.options["isr"]) {
			node, brokerEpoch, _ := strings.Cut(item, "@")
			proposal.Isr = append(proposal.Isr, &clusterv1.ISRMember{Node: number(node), BrokerEpoch: int64(number(cmp.Or(brokerEpoch, "0")))})
		}
		requests.Proposals = append(requests.Proposals, proposal)
	case "loss":
		requests.Losses = append(requests.Losses, &clusterv1.Loss{TopicId: topic, Partition: partition, Version: version})
	case "report":
		var earlier []*clusterv1.EpochEnd
		for _, item := range metadata.SplitList(a.options["earlier"]) {
			before, end, _ := strings.Cut(item, ":")
			earlier = append(earlier, &clusterv1.EpochEnd{Epoch: number(before), EndOffset: int64(number(end))})
		}
		requests.Reports = append(requests.Reports, &clusterv1.LogReport{
			TopicId: topic, Partition: partition, LeaderEpoch: epoch,
			LastEpoch: int32(a.number("last", 0)), EndOffset: a.number("end", 0), Damaged: a.has("damaged"), EarlierEpochs: earlier,
		})
	}
	w.send(from, &clusterv1.SessionRequest{Message: &clusterv1.SessionRequest_Partitions{Partitions: requests}})
	return true
}

func (w *world) doChange(verb string, a arguments) bool {
	request := &clusterv1.ChangeRequest{ValidateOnly: a.options["only"] == "validate"}
	topic := func() []byte { return metadatatest.ID[id.Topic](a.words[0]).Bytes() }
	switch verb {
	case "create":
		create := &clusterv1.CreateTopic{
			TopicId: topic(), Name: cmp.Or(a.options["name"], a.words[0]), Settings: a.settings,
			Partitions: int32(a.number("partitions", 1)), Replicas: int32(a.number("replicas", 3)),
		}
		for _, nodes := range a.words[1:] {
			create.Placement = append(create.Placement, &clusterv1.ReplicaList{Nodes: numbers(nodes)})
		}
		request.Change = &clusterv1.ChangeRequest_CreateTopic{CreateTopic: create}
	case "grow":
		request.Change = &clusterv1.ChangeRequest_GrowTopic{GrowTopic: &clusterv1.GrowTopic{TopicId: topic(), Partitions: number(a.words[1])}}
	case "delete":
		request.Change = &clusterv1.ChangeRequest_DeleteTopic{DeleteTopic: &clusterv1.DeleteTopic{TopicId: topic()}}
	case "set":
		configure := &clusterv1.ConfigureTopic{TopicId: topic()}
		for key, value := range a.settings {
			configure.Edits = append(configure.Edits, &clusterv1.SettingEdit{Op: clusterv1.SettingEdit_OP_SET, Key: key, Value: value})
		}
		request.Change = &clusterv1.ChangeRequest_ConfigureTopic{ConfigureTopic: configure}
	case "elect":
		tp, _ := w.partition(a.words[0])
		elect := &clusterv1.ElectLeader{TopicId: tp.Topic.Bytes(), Partition: int32(tp.Partition), Unclean: a.has("unclean")}
		request.Change = &clusterv1.ChangeRequest_ElectLeader{ElectLeader: elect}
	case "move", "cancel":
		tp, _ := w.partition(a.words[0])
		target := &clusterv1.PartitionTarget{TopicId: tp.Topic.Bytes(), Partition: int32(tp.Partition)}
		if verb == "move" {
			target.Replicas = &clusterv1.ReplicaList{Nodes: numbers(a.options["to"])}
		}
		request.Change = &clusterv1.ChangeRequest_Reassign{Reassign: &clusterv1.Reassign{Targets: slices.Repeat([]*clusterv1.PartitionTarget{target}, int(a.number("times", 1)))}}
	case "decommission":
		request.Change = &clusterv1.ChangeRequest_Decommission{Decommission: &clusterv1.Decommission{Node: number(a.words[0])}}
	case "recommission":
		request.Change = &clusterv1.ChangeRequest_Recommission{Recommission: &clusterv1.Recommission{Node: number(a.words[0])}}
	case "producer-ids":
		request.Change = &clusterv1.ChangeRequest_AllocateProducerIds{}
	default:
		return false
	}
	w.step(Requested{Change: request})
	return true
}

func (w *world) doController(verb string, a arguments) bool {
	switch verb {
	case "advance":
		w.advance(duration(a.words[0]))
	case "freeze":
		w.now = w.now.Add(duration(a.words[0]))
		w.step(Tick{})
	case "hold":
		w.holding = true
	case "commit":
		w.commit()
	case "release":
		if w.holding = false; w.held != nil {
			w.commit()
		}
	case "failover":
		w.step(Resigned{})
		w.holding = false
		for _, name := range a.words {
			w.refusing[id.Node(number(name))] = true
		}
		w.config.RebalanceInterval = duration(cmp.Or(a.options["rebalance"], "0s"))
		w.startTerm()
	case "trace":
		w.tracing = a.has("on")
	default:
		return false
	}
	return true
}
