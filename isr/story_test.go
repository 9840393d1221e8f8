package isr

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/record"
)

// TestStories plays each file in testdata. A line is an event, and after "->" all that the leader must do
// about it; a line without an arrow must cause nothing. Broker 1 leads, replicas are 1, 2 and 3, the lag
// limit is 10s, and a write is named by its end offset.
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
			s := &story{t: t, now: time.Unix(0, 0)}
			for i, line := range strings.Split(string(text), "\n") {
				line, _, _ = strings.Cut(line, "#")
				event, want, _ := strings.Cut(line, "->")
				if words := strings.Fields(event); len(words) > 0 {
					if got := s.play(words); got != strings.TrimSpace(want) {
						t.Fatalf("%s:%d: %s\n got: %s\nwant: %s", file, i+1, event, got, strings.TrimSpace(want))
					}
				}
			}
		})
	}
}

type story struct {
	t        *testing.T
	now      time.Time
	leader   *Leader[record.Offset]
	state    State
	end      record.Offset
	args     map[string]string
	proposed []Proposal
}

func (s *story) number(key string, otherwise int) int {
	text, ok := s.args[key]
	if !ok {
		return otherwise
	}
	n, err := strconv.Atoi(text)
	if err != nil {
		s.t.Fatal(err)
	}
	return n
}

func (s *story) offset(key string, otherwise record.Offset) record.Offset {
	return record.Offset(s.number(key, int(otherwise)))
}

func (s *story) nextState() State {
	s.state = State{Version: s.state.Version + 1, Replicas: []id.Node{1, 2, 3}, MinISR: s.number("min", s.state.MinISR)}
	for _, digit := range strings.ReplaceAll(s.args["isr"], ",", "") {
		s.state.ISR = append(s.state.ISR, id.Node(digit-'0'))
	}
	return s.state
}

func (s *story) play(words []string) string {
	s.args = map[string]string{}
	for _, word := range words[1:] {
		key, value, named := strings.Cut(word, "=")
		if !named {
			key, value = "", word
		}
		s.args[key] = value
	}
	deadline := s.now.Add(time.Duration(s.number("timeout", 3600)) * time.Second)
	var did Actions
	switch words[0] {
	case "leader":
		s.end = s.offset("end", 0)
		log := Log{Committed: s.offset("committed", 0), Stored: s.end, End: s.end}
		s.leader = NewLeader[record.Offset](s.now, 1, s.nextState(), log, 10*time.Second)
		did.Advanced = s.leader.HighWatermark() > log.Committed
	case "append":
		s.end += s.offset("", 1)
		did = s.leader.Appended(s.now, s.offset("stored", s.end), s.end)
		if s.args["acks"] == "1" {
			s.leader.AwaitStore(s.end, s.end, deadline)
		} else {
			s.leader.AwaitCommit(s.end, s.end, deadline)
		}
	case "repeat":
		s.leader.AwaitCommit(s.offset("", 0), s.offset("", 0), deadline)
	case "synced":
		did = s.leader.Stored(s.offset("", 0))
	case "fetch":
		from := Member{id.Node(s.number("", 0)), id.BrokerEpoch(s.number("epoch", 7))}
		did = s.leader.Fetched(s.now, from, s.offset("end", 0), s.args["broker"] != "draining")
	case "gone":
		s.leader.Gone(id.Node(s.number("", 0)))
	case "advance":
		d, err := time.ParseDuration(s.args[""])
		if err != nil {
			s.t.Fatal(err)
		}
		s.now = s.now.Add(d)
		did = s.leader.Tick(s.now)
	case "excuse":
		s.leader.Excuse(s.now)
	case "metadata":
		did = s.leader.Update(s.now, s.nextState())
	case "refuse":
		did = s.leader.Refused(s.now, s.proposed[s.number("proposal", len(s.proposed))-1])
	case "end-epoch":
		s.leader.End()
	case "settled?":
		return strconv.FormatBool(s.leader.Settled())
	case "idle?":
		return strconv.FormatBool(s.leader.Idle())
	default:
		s.t.Fatalf("unknown event %q", words[0])
	}
	return s.describe(did)
}

func (s *story) describe(did Actions) string {
	var out []string
	if did.Advanced {
		out = append(out, fmt.Sprintf("high-watermark=%d", s.leader.HighWatermark()))
	}
	for _, a := range s.leader.Answers(nil) {
		name := map[Outcome]string{Done: "ack", TooFewReplicas: "too-few", TimedOut: "timed-out", EpochEnded: "epoch-ended"}
		out = append(out, fmt.Sprintf("%s=%d", name[a.Outcome], a.Write))
	}
	if did.Propose {
		s.proposed = append(s.proposed, *s.leader.Proposal())
		var members []string
		for _, m := range s.leader.Proposal().ISR {
			members = append(members, strings.TrimSuffix(fmt.Sprintf("%d@%d", m.Node, m.Epoch), "@0"))
		}
		out = append(out, "propose isr="+strings.Join(members, ","))
	}
	return strings.Join(out, " ")
}

func TestAppendTimesStayBoundedWhileNothingCommits(t *testing.T) {
	times, now := appendTimes{maxLag: 10 * time.Second}, time.Unix(0, 0)
	for end := range record.Offset(100_000) {
		now = now.Add(10 * time.Millisecond)
		times.add(now, end+1)
	}
	if len(times.spans) > spansPerLag+2 {
		t.Errorf("%d spans, want at most %d", len(times.spans), spansPerLag+2)
	}
	if !times.overdue(now, 0) || !times.overdue(now, 98_950) || times.overdue(now, 99_000) {
		t.Error("want records of 10.5s ago and older overdue, and one of 10s ago not")
	}
}
