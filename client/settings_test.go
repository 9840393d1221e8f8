package client

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/golden"
	"github.com/sluicemq/sluice/record"
)

const guide = "../docs/producer.md"

func resolved(options ...ProducerOption) (producerConfig, error) {
	config := defaultProducerConfig()
	for _, o := range options {
		if err := o.applyToProducer(&config); err != nil {
			return config, err
		}
	}
	return config, config.resolve()
}

func TestPropertiesFileEqualsOptions(t *testing.T) {
	path := filepath.Join(t.TempDir(), "producer.properties")
	text := "\uFEFFbootstrap.servers=a:1, \\\r\n  b:2\r\n# a comment\r\nclient.id=${USER}\r\nacks = 1 \r\nlinger.ms: 20\r\n" +
		"compression.type=zstd\r\ncompression.zstd.level=7\r\ncompression.gzip.level=1\r\nmax.block.ms=9223372036854775807"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	loaded, err := LoadSettings(path)
	if err != nil {
		t.Fatal(err)
	}
	got, err := resolved(loaded)
	want, _ := resolved(WithAcks(AcksLeader), WithLinger(20*time.Millisecond), WithCompression(record.Zstd), WithCompressionLevel(7), WithMaxBlock(maxWait))
	if err != nil || !reflect.DeepEqual(got.Config, want.Config) {
		t.Errorf("got %+v and %v, want %+v", got.Config, err, want.Config)
	}
	config := defaultClientConfig()
	if err := loaded.applyToClient(&config); err != nil || fmt.Sprint(config.Seeds, config.ClientID) != "[a:1 b:2]${USER}" {
		t.Errorf("got %+v and %v", config, err)
	}
}

func TestIdempotenceIsOnUnlessRuledOutAndRefusedIfAskedForThen(t *testing.T) {
	if config, err := resolved(); err != nil || !config.Idempotent {
		t.Errorf("by default: idempotent=%t, %v", config.Idempotent, err)
	}
	for name, against := range map[string]ProducerOption{
		"acks is 0": WithAcks(AcksNone), "acks is 1": WithAcks(AcksLeader), "retries": WithRetries(0), "it is 6": WithMaxInFlight(6),
	} {
		if config, err := resolved(against); err != nil || config.Idempotent {
			t.Errorf("%s: idempotent=%t, %v", name, config.Idempotent, err)
		}
		if _, err := resolved(WithIdempotence(true), against); !errors.Is(err, errcode.InvalidConfig) || !strings.Contains(err.Error(), name) {
			t.Errorf("%s with idempotence: %v", name, err)
		}
	}
}

func TestBadSettingIsRefusedByName(t *testing.T) {
	for want, option := range map[string]ProducerOption{
		`there is no setting "lingerms": the nearest is "linger.ms"`:                            Settings{"lingerms": "1"},
		`"key.serializer" names Java code: remove it, and use the Go option or a TypedProducer`: Settings{"key.serializer": "x"},
		`linger.ms is "5ms": use a whole number of milliseconds, from 0`:                        Settings{"linger.ms": "5ms"},
		`acks is "2": "2" is not a value of acks: use 0, 1 or all`:                              Settings{"acks": "2"},
		`enable.idempotence is "yes": use true or false`:                                        Settings{"enable.idempotence": "yes"},
		`batch.size is -1, and must be at least 0`:                                              WithBatchSize(-1),
		`max.in.flight.requests.per.connection is 0, and must be at least 1`:                    WithMaxInFlight(0),
		`acks is 3: use 0, 1 or all`:                                                            WithAcks(3),
		`codec 9 is unknown: use none, gzip, snappy, lz4 or zstd`:                               WithCompression(9),
		`the partitioner is nil`:                                                                WithPartitioner(nil),
		`delivery.timeout.ms (2m0s) leaves no time to send after linger.ms (1h0m0s)`:            WithLinger(time.Hour),
	} {
		if _, err := resolved(option); err == nil || err.Error() != "INVALID_CONFIG: "+want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	for _, option := range []Option{WithBrokers(), WithBrokers("localhost"), WithBrokers("http://a:1"), WithClientID("a\nb"), WithConnectTimeout(0)} {
		if _, err := New(option); !errors.Is(err, errcode.InvalidConfig) {
			t.Errorf("got %v, want INVALID_CONFIG", err)
		}
	}
}

func TestGuideListsTheSettings(t *testing.T) {
	defaults := configs{client: new(defaultClientConfig()), producer: new(defaultProducerConfig())}
	table := "| name | option | default | meaning |\n|---|---|---|---|\n"
	for _, s := range settings {
		table += fmt.Sprintf("| `%s` | `%s` | %s | %s |\n", s.name, s.option, s.show(defaults), s.doc)
	}
	golden.Section(t, guide, "settings", table)
}

func TestGuideShowsTheExamples(t *testing.T) {
	source, err := os.ReadFile("example_test.go")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"Example", "ExampleProducer_SendFunc", "ExampleProduceError", "ExampleTypedProducer", "ExampleInterceptor", "ExampleReader"} {
		body := regexp.MustCompile(`(?s)\nfunc ` + name + `\(\) \{\n(?:\tctx, c := exampleClient\(\)\n\tdefer c.Close\(\)\n\n)?(.*?)\n\}\n`).FindSubmatch(source)
		code := strings.ReplaceAll("\n"+string(body[1]), "\n\t", "\n")
		golden.Section(t, guide, name, "```go"+code+"\n```")
		if name == "Example" {
			golden.Section(t, "../README.md", name, "```go"+code+"\n```")
		}
	}
}
