package config

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/sluicemq/sluice/internal/id"
)

func fromFlags(role id.Role, flags ...string) (*Node, error) {
	given, err := FromFlags(flags)
	if err != nil {
		return nil, err
	}
	return Resolve(role, given)
}

func fromFile(t *testing.T, name, text string) (*Node, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	given, err := FromFile(path)
	if err != nil {
		return nil, err
	}
	return Resolve(id.RoleBroker, given)
}

func TestDefaultsStayOnLoopbackAndFindEachOther(t *testing.T) {
	broker, err := fromFlags(id.RoleBroker)
	if err != nil {
		t.Fatal(err)
	}
	controller, err := fromFlags(id.RoleController)
	if err != nil {
		t.Fatal(err)
	}
	for _, n := range []*Node{broker, controller} {
		for _, name := range ListenersOf(n.Role) {
			if !strings.HasPrefix(n.Listeners[name], "127.0.0.1:") {
				t.Errorf("a %s's %s listener is %q", n.Role, name, n.Listeners[name])
			}
		}
	}
	if !slices.Equal(broker.Seeds, []string{controller.Listeners[Peer]}) || broker.ID == controller.ID {
		t.Errorf("broker %d looks at %v, and controller %d is at %s", broker.ID, broker.Seeds, controller.ID, controller.Listeners[Peer])
	}
	if broker.SessionTimeout != 3*time.Second || broker.ReplicaLagTime != 10*time.Second || broker.AutoCreateTopics || len(broker.TopicDefaults) > 0 {
		t.Errorf("a broker's defaults are %+v", broker)
	}
}

func TestOnlyAControllerWithoutSeedsRunsAloneUnasked(t *testing.T) {
	for flags, want := range map[string]int{
		"": 1, "cluster.seeds=c:1": 3, "controller.quorum.size=5": 5, "cluster.seeds=c:1 controller.quorum.size=1": 1,
	} {
		if n, err := fromFlags(id.RoleController, strings.Fields(flags)...); err != nil || n.QuorumSize != want {
			t.Errorf("%q gave %+v, %v; want a quorum of %d", flags, n, err, want)
		}
	}
}

func TestLaterValuesWinAndOnlyPrefixedVariablesCount(t *testing.T) {
	given := FromEnvironment([]string{
		"SLUICE_SET_NODE_ID=7", "SLUICE_SET_BROKER_RACK=a=b", "SLUICE_SET_LISTENERS=plaintext://:1",
		"SLUICE_PORT=tcp://10.0.0.1:7071", "SLUICE_BROKERS=x", "NODE_ID=9",
	})
	flags, _ := FromFlags([]string{"node.id=8", "listeners=GRPC://[::1]:2", "log.flush.interval.messages=1"})
	n, err := Resolve(id.RoleBroker, append(given, flags...))
	if err != nil {
		t.Fatal(err)
	}
	const listeners = "GRPC://[::1]:2,HTTP://127.0.0.1:7081,KAFKA://:1,PEER://127.0.0.1:7091"
	if n.ID != 8 || n.Rack != "a=b" || n.Listeners.String() != listeners || n.value(Listeners).Text != listeners ||
		!reflect.DeepEqual(n.TopicDefaults, map[string]string{"flush.messages": "1"}) {
		t.Errorf("got id %d, rack %q, listeners %s, topic defaults %v", n.ID, n.Rack, n.Listeners, n.TopicDefaults)
	}
}

func TestRefusalsSayWhatToDo(t *testing.T) {
	for flag, want := range map[string]string{
		"node.id":                              "must have the form KEY=VALUE",
		"num.partition=3":                      `--set: "num.partition" is not a setting; the nearest is "num.partitions"`,
		"flush.messages=1":                     `use "log.flush.interval.messages"`,
		"preallocate=true":                     "of topics only",
		"log.retention.hours=1":                `use "log.retention.ms"`,
		"controller.quorum.size=3":             "not a setting of a broker; give it to the controllers",
		"node.id=-1":                           `node.id cannot be "-1": it must be a whole number from 0 to 2147483647`,
		"broker.session.timeout.ms=3s":         "from 100 to 3600000",
		"min.insync.replicas=0":                "a whole number from 1 to",
		"auto.create.topics.enable=yes":        "true or false",
		"log.dirs=/a,/b":                       "exactly one folder",
		`log.dirs="/a"`:                        "quotes",
		"broker.rack=a # first":                "comment",
		"broker.rack=a\x1b[2J":                 `cannot be "a\x1b[2J"`,
		"listeners=localhost:9092":             "NAME://host:port",
		"listeners=SSL://:9093":                `no listener "SSL", only [GRPC KAFKA PEER HTTP EXTERNAL_GRPC EXTERNAL_KAFKA]`,
		"listeners=KAFKA://:1,PLAINTEXT://:2":  "KAFKA listener twice",
		"listeners=GRPC://:70000":              "up to 65535",
		"advertised.listeners=PEER://[::]:701": "nobody can dial",
		"cluster.seeds=a:1 b:1":                "host:port",
		"cluster.seeds=a/b:1":                  "neither a host name nor",
		"cluster.seeds=":                       "at least one",
	} {
		if _, err := fromFlags(id.RoleBroker, flag); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", flag, err, want)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const (
		dotted     = "# zone\nnode.id: 010\nbroker.rack: Zürich\ncluster.seeds: a:1, b:2\n"
		nested     = "---\nnode: {id: '10'}\nbroker:\n  rack: Zürich\ncluster:\n  seeds:\n    - a:1\n    - b:2\n---\n"
		properties = "# zone\nnode.id=1\nnode.id = 10 \nbroker.rack: Zürich\ncluster.seeds=a:1,\\\n  b:2"
	)
	encodings := map[string]encoding.Encoding{
		"UTF-8": unicode.UTF8, "UTF-8 with a BOM": unicode.UTF8BOM, "Windows-1252": charmap.Windows1252,
		"UTF-16LE": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), "UTF-16BE": unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
		"bare UTF-16LE": unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
	}
	for name, text := range map[string]string{
		"a.yaml": dotted, "b.YML": nested, "c.properties": properties, "d.conf": properties, "e": dotted,
	} {
		for encodingName, e := range encodings {
			for _, lineEnd := range []string{"\n", "\r\n", "\r"} {
				saved, _ := e.NewEncoder().String(strings.ReplaceAll(text, "\n", lineEnd))
				n, err := fromFile(t, name, saved)
				if err != nil || n.ID != 10 || n.Rack != "Zürich" || !slices.Equal(n.Seeds, []string{"a:1", "b:2"}) {
					t.Errorf("%s in %s with %q gave %+v, %v", name, encodingName, lineEnd, n, err)
				}
			}
		}
	}
}

func TestBadYAMLNamesItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"\nnode:\n  idd: 1":          `a.yaml:3: "node.idd" is not a setting; the nearest is "node.id"`,
		"node.id: 1\nnode: {id: 2}":  `a.yaml:2: "node.id" is also given on line 1`,
		"node.id:":                   `a.yaml:1: node.id cannot be ""`,
		"node.id=1":                  ".properties",
		"node:\n\tid: 1":             "line 2: found character that cannot start any token; indent YAML with spaces",
		"cluster.seeds: [{host: a}]": "plain values",
		"a: &a {b: *a}":              "more than 4096 keys",
		"node.id: 1\x00\x00":         "not text",
	} {
		if _, err := fromFile(t, "a.yaml", text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}
