package client

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/magiconair/properties"

	"github.com/sluicemq/sluice/client/internal/cluster"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/suggest"
	"github.com/sluicemq/sluice/record"
)

// Settings holds settings by Kafka's names, such as "linger.ms". It is an [Option], a [ProducerOption] and a
// [ConsumerOption]: each takes the settings that are its own, and all refuse a name that nothing has.
type Settings map[string]string

// LoadSettings reads a .properties file in UTF-8.
func LoadSettings(path string) (Settings, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read settings: %w", err)
	}
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	// As Windows editors save it, the loader would miss the first name and the lines that continue.
	text = bytes.ReplaceAll(bytes.TrimPrefix(text, []byte("\uFEFF")), []byte("\r\n"), []byte("\n"))
	loaded, err := loader.LoadBytes(text)
	if err != nil {
		return nil, errcode.New(errcode.InvalidConfig, "%q is not a .properties file: %v", path, err)
	}
	return loaded.Map(), nil
}

func (s Settings) applyToClient(c *cluster.Config) error {
	if err := s.apply(configs{c, new(defaultProducerConfig()), new(consumerConfig)}); err != nil {
		return err
	}
	return s.secure(c)
}

func (s Settings) applyToProducer(c *producerConfig) error {
	return s.apply(configs{new(cluster.Config), c, new(consumerConfig)})
}

func (s Settings) applyToConsumer(c *consumerConfig) error {
	return s.apply(configs{new(cluster.Config), new(defaultProducerConfig()), c})
}

func (s Settings) apply(to configs) error {
	all := slices.Concat(settings, consumerSettings, securitySettings)
	for _, name := range slices.Sorted(maps.Keys(s)) {
		i := slices.IndexFunc(all, func(known setting) bool { return known.name == name })
		if i < 0 && s.mayBeSecret(name) {
			return badSetting("a line names no setting, and is not shown because it may be part of a password or key: " +
				`check the names, and end each line of a value that goes on with \`)
		}
		if i < 0 {
			return unknownSetting(name, all)
		}
		if err := all[i].set(to, strings.TrimSpace(s[name])); err != nil {
			return errcode.New(errcode.InvalidConfig, "%s is %q: %s", name, s[name], errcode.Message(err))
		}
	}
	return nil
}

func unknownSetting(name string, all []setting) error {
	if strings.HasSuffix(name, ".deserializer") {
		return errcode.New(errcode.InvalidConfig, "%q names Java code: remove it, and use a TypedConsumer", name)
	}
	if strings.HasSuffix(name, ".serializer") || strings.HasSuffix(name, ".class") || strings.HasSuffix(name, ".classes") {
		return errcode.New(errcode.InvalidConfig, "%q names Java code: remove it, and use the Go option or a TypedProducer", name)
	}
	if strings.HasPrefix(name, "ssl.") && strings.HasSuffix(name, ".password") {
		return errcode.New(errcode.InvalidConfig, "%q is for an encrypted key or store: remove it, and use PEM that is not encrypted", name)
	}
	names := make([]string, len(all))
	for i, s := range all {
		names[i] = s.name
	}
	if nearest := suggest.Nearest(name, names); nearest != "" {
		return errcode.New(errcode.InvalidConfig, "there is no setting %q: the nearest is %q", name, nearest)
	}
	return errcode.New(errcode.InvalidConfig, "there is no setting %q", name)
}

type configs struct {
	client   *cluster.Config
	producer *producerConfig
	consumer *consumerConfig
}

// setting is one row of the table from which settings are read, checked and documented.
type setting struct {
	name, option, doc string
	value
}

type value struct {
	set   func(to configs, text string) error
	show  func(from configs) string
	check func(*producerConfig) error // nil if every value of the type will do
}

var settings = []setting{
	{"bootstrap.servers", "WithBrokers", "gRPC addresses of some brokers, separated by commas.", value{
		set: func(c configs, text string) error {
			c.client.Seeds = strings.Fields(strings.ReplaceAll(text, ",", " "))
			return nil
		},
		show: func(c configs) string { return strings.Join(c.client.Seeds, ", ") },
	}},
	{"client.id", "WithClientID", "This program's name, as brokers see it.",
		field(func(c configs) *string { return &c.client.ClientID }, parseText)},
	{"socket.connection.setup.timeout.ms", "WithConnectTimeout", "How long a call looks for a broker that answers.",
		duration(func(c configs) *time.Duration { return &c.client.ConnectTimeout })},
	{"acks", "WithAcks", "Who must have a record before it counts: `0`, `1` (the leader) or `all`.",
		field(func(c configs) *Acks { return &c.producer.acks }, ParseAcks)},
	{"enable.idempotence", "WithIdempotence", "A retry never writes a record twice. If unset, it is off where other settings rule it out.", value{
		set: func(c configs, text string) error {
			on, err := parseBool(text)
			c.producer.idempotence = &on
			return err
		},
		show: func(c configs) string { return strconv.FormatBool(c.producer.againstIdempotence() == nil) },
	}},
	{"batch.size", "WithBatchSize", "Bytes in a batch before compression. A larger record goes alone.",
		number(0, record.MaxBatchSize, func(c *producerConfig) *int { return &c.BatchSize })},
	{"linger.ms", "WithLinger", "How long a batch waits for more records.",
		wait(0, func(c *producerConfig) *time.Duration { return &c.Linger })},
	{"buffer.memory", "WithBufferMemory", "Bytes of records that have no result yet.",
		number(1<<10, math.MaxInt, func(c *producerConfig) *int { return &c.BufferMemory })},
	{"max.block.ms", "WithMaxBlock", "How long a send waits for room in the buffer.",
		wait(0, func(c *producerConfig) *time.Duration { return &c.MaxBlock })},
	{"max.in.flight.requests.per.connection", "WithMaxInFlight", "Unanswered requests to a broker, and unanswered batches of a partition.",
		number(1, 1<<10, func(c *producerConfig) *int { return &c.MaxInFlight })},
	{"max.request.size", "WithMaxRequestSize", "Bytes of batches in a request. A larger batch goes alone.",
		number(1, record.MaxBatchSize, func(c *producerConfig) *int { return &c.MaxRequestSize })},
	{"compression.type", "WithCompression", "`none`, `gzip`, `snappy`, `lz4` or `zstd`.",
		field(func(c configs) *record.Compression { return &c.producer.Compression }, record.ParseCompression)},
	level(record.Gzip),
	level(record.LZ4),
	level(record.Zstd),
	{"retries", "WithRetries", "How often a batch is sent again.",
		number(0, math.MaxInt, func(c *producerConfig) *int { return &c.Retries })},
	{"retry.backoff.ms", "WithRetryBackoff", "The first pause after a failed try. It doubles, and varies by a fifth.",
		wait(0, func(c *producerConfig) *time.Duration { return &c.Backoff.First })},
	{"retry.backoff.max.ms", "WithRetryBackoff", "The longest such pause.",
		wait(0, func(c *producerConfig) *time.Duration { return &c.Backoff.Max })},
	{"request.timeout.ms", "WithRequestTimeout", "How long one try may go unanswered.",
		wait(time.Millisecond, func(c *producerConfig) *time.Duration { return &c.RequestTimeout })},
	{"delivery.timeout.ms", "WithDeliveryTimeout", "How long a buffered record may go without a result.",
		wait(time.Millisecond, func(c *producerConfig) *time.Duration { return &c.DeliveryTimeout })},
	{"allow.auto.create.topics", "WithAutoCreate", "Create a missing topic, if the cluster allows that.",
		field(func(c configs) *bool { return &c.producer.AutoCreate }, parseBool)},
	{"partitioner", "WithPartitioner", "The hash of keys, by librdkafka's names: `murmur2_random` or `consistent_random` (CRC-32).", value{
		set:  setPartitioner,
		show: func(configs) string { return "murmur2_random" },
	}},
	{"transactional.id", "NewTransactionalProducer", "The name under which a producer's transactions run. A newer producer with the same fences it.",
		field(func(c configs) *string { return &c.producer.TransactionalID }, parseText)},
	{"transaction.timeout.ms", "WithTransactionTimeout", "How long a transaction may stay open before the cluster aborts it.",
		wait(time.Millisecond, func(c *producerConfig) *time.Duration { return &c.transactionTimeout })},
	{"failure.journal", "WithFailureJournal", "A file that keeps the records that failed.",
		field(func(c configs) *string { return &c.producer.journal }, parseText)},
}

func field[T any](at func(configs) *T, parse func(string) (T, error)) value {
	return value{
		set: func(c configs, text string) (err error) {
			*at(c), err = parse(text)
			return err
		},
		show: func(c configs) string { return fmt.Sprint(*at(c)) },
	}
}

func number(least, most int, at func(*producerConfig) *int) value {
	v := field(func(c configs) *int { return at(c.producer) }, parseInt)
	v.check = func(c *producerConfig) error { return within(*at(c), least, most) }
	return v
}

func duration(at func(configs) *time.Duration) value {
	v := field(at, func(text string) (time.Duration, error) {
		ms, err := strconv.ParseInt(text, 10, 64)
		if err != nil || ms < 0 {
			return 0, errors.New("use a whole number of milliseconds, from 0")
		}
		return time.Duration(min(ms, maxWait.Milliseconds())) * time.Millisecond, nil
	})
	v.show = func(c configs) string { return strconv.FormatInt(at(c).Milliseconds(), 10) }
	return v
}

func wait(least time.Duration, at func(*producerConfig) *time.Duration) value {
	v := duration(func(c configs) *time.Duration { return at(c.producer) })
	v.check = func(c *producerConfig) error { return within(*at(c), least, maxWait) }
	return v
}

func level(codec record.Compression) setting {
	return setting{
		"compression." + codec.String() + ".level", "WithCompressionLevel", "The level of " + codec.String() + "; 0 is its default.",
		field(func(c configs) *int { return &c.producer.levels[codec] }, parseInt),
	}
}

func within[T int | time.Duration](have, least, most T) error {
	switch {
	case have < least:
		return fmt.Errorf("is %v, and must be at least %v", have, least)
	case have > most:
		return fmt.Errorf("is %v, and must be at most %v", have, most)
	}
	return nil
}

func parseInt(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil {
		return 0, errors.New("use a whole number")
	}
	return n, nil
}

func parseBool(text string) (bool, error) {
	on := strings.EqualFold(text, "true")
	if !on && !strings.EqualFold(text, "false") {
		return false, errors.New("use true or false")
	}
	return on, nil
}

func setPartitioner(c configs, text string) error {
	switch text {
	case "murmur2_random":
		c.producer.partitioner = KeyPartitioner{}
	case "consistent_random":
		c.producer.partitioner = KeyPartitioner{Hash: HashCRC32}
	default:
		return errors.New("use murmur2_random or consistent_random")
	}
	return nil
}
