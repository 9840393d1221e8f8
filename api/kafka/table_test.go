package kafkaapi

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/golden"
)

func TestEveryRequestGoesUpToTheVersionOfKafka4(t *testing.T) {
	for _, v := range requestTable().versions() {
		newest, _ := kversion.V4_0_0().LookupMaxKeyVersion(v.ApiKey)
		if kmsg.Key(v.ApiKey) == kmsg.AddPartitionsToTxn {
			newest = 3 // the last that clients send
		}
		if v.MaxVersion != newest {
			t.Errorf("%s goes up to v%d, and in Kafka 4.0 to v%d", kmsg.NameForKey(v.ApiKey), v.MaxVersion, newest)
		}
	}
}

func TestRequestsAreJudgedByTheirFirstBytes(t *testing.T) {
	for _, tc := range []struct {
		head string
		size int
		want string
	}{
		{"\x00\x00\x00\x07", 50 << 20, "<nil>"},
		{"\x00\x12\x00\x63", 10, "<nil>"},
		{"\x00\x00\x00\x07", 101 << 20, "socket.request.max.bytes is 104857600"},
		{"\x00\x03\x00\x01", 3 << 20, "a Metadata request has 3145728 bytes"},
		{"\x00\x01\x00\x03", 10, "Fetch v3 is not supported, only v4 to v17"},
		{"\x00\x12\xff\xff", 10, "ApiVersions v-1 is not supported"},
		{"\x00\x04\x00\x00", 10, "(LeaderAndISR) is not supported"},
		{"/ HT", 1 << 30, "not the Kafka protocol"},
	} {
		_, err := requestTable().admit([]byte(tc.head), tc.size, DefaultMaxRequestBytes)
		if !strings.Contains(fmt.Sprint(err), tc.want) {
			t.Errorf("%q of %d bytes gave %v, want %q", tc.head, tc.size, err, tc.want)
		}
	}
}

func TestKafkaClientsSeeOnlyKafkasCodes(t *testing.T) {
	for _, c := range errcode.All() {
		if got := kafkaCode(c); got >= errcode.LeaderEpochEnded || got.Retriable() != c.Retriable() {
			t.Errorf("%s becomes %s", c, got)
		}
	}
}

func TestReferencePageIsCurrent(t *testing.T) {
	var requests strings.Builder
	requests.WriteString("| key | request | versions | notes |\n|---|---|---|---|\n")
	for _, k := range requestTable() {
		if k != nil {
			fmt.Fprintf(&requests, "| %d | %s | %d to %d | %s |\n", k.key, k.key.Name(), k.oldest, k.newest, k.note)
		}
	}
	golden.Section(t, "../../docs/kafka.md", "requests", requests.String())

	var codes strings.Builder
	codes.WriteString("| Sluice's code | what a Kafka client gets |\n|---|---|\n")
	for _, c := range errcode.All() {
		if kafkaCode(c) != c {
			fmt.Fprintf(&codes, "| `%s` | `%s` (%d) |\n", c, kafkaCode(c), kafkaCode(c))
		}
	}
	golden.Section(t, "../../docs/kafka.md", "codes", codes.String())
}

func TestAPanicInParallelWorkReachesTheConnection(t *testing.T) {
	defer func() { equal(t, "panic", recover(), any("boom")) }()
	inParallel(100, func(i int) {
		if i%3 == 0 {
			panic("boom")
		}
	})
}
