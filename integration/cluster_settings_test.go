package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
)

func TestClusterSettingsChangeWhileItRuns(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withBrokers(1), withControllers(1), withSetting("num.partitions", "2"),
		withSetting("log.retention.ms", "-1"), withSetting("log.retention.check.interval.ms", "50"))
	p := newKafkaTopic(t, c)
	p.write("a", "b")
	cliSetting := func(want string) {
		t.Helper()
		if got := strings.Join(strings.Fields(c.sluice("", "cluster", "settings").expect(t, 0).stdout), " "); !strings.Contains(got, want) {
			t.Fatalf("want %q in %s", want, got)
		}
	}
	kafkaSet := func(broker, name, value string) int16 {
		return kafkaCall[*kmsg.IncrementalAlterConfigsResponse](p.kafkaConn, &kmsg.IncrementalAlterConfigsRequest{
			Version: 1, Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
				ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: broker,
				Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: name, Value: &value}},
			}},
		}).Resources[0].ErrorCode
	}

	cliSetting("num.partitions 2 broker")
	kafkaWantCode(t, kafkaSet("1", "num.partitions", "3"), errcode.InvalidRequest)
	kafkaWantCode(t, kafkaSet("", "num.partitions", "3"), errcode.None)
	cliSetting("num.partitions 3 cluster")
	c.sluice("", "topic", "create", "three").expect(t, 0, "3 partitions")
	kafkaEqual(t, "source", p.setting(4, kmsg.ConfigResourceTypeBroker, "", "num.partitions").Source, kmsg.ConfigSourceDynamicDefaultBrokerConfig)

	c.sluice("", "cluster", "alter", "--set", "max.connections=5").expect(t, 1, "restart")
	c.sluice("", "cluster", "alter", "--set", "auto.leader.rebalance.enable=false").expect(t, 1, "restart")
	c.sluice("", "cluster", "alter", "--set", "retention.ms=1").expect(t, 1, `use "log.retention.ms"`)
	shorten := []string{"cluster", "alter", "--set", "log.retention.ms=1"}
	c.sluice("", append(shorten, "--dry-run")...).expect(t, 0, "can delete records", p.name, "dry run")
	c.sluice("", shorten...).expect(t, 1, "can delete records", "--yes")
	cliSetting("log.retention.ms -1 broker")
	kafkaEqual(t, "start", p.list(10, -2).Offset, 0)
	c.sluice("", append(shorten, "--yes")...).expect(t, 0, "Changed 1 setting")
	c.awaitPartitions(p.name, func(d client.PartitionDescription) bool { return d.StartOffset == 2 })

	var synonyms []string
	for _, s := range p.setting(4, kmsg.ConfigResourceTypeTopic, p.name, "retention.ms").ConfigSynonyms {
		synonyms = append(synonyms, fmt.Sprint(s.Name, "=", *s.Value, " ", s.Source))
	}
	kafkaEqual(t, "synonyms", synonyms, []string{
		"log.retention.ms=1 DYNAMIC_DEFAULT_BROKER_CONFIG", "log.retention.ms=-1 STATIC_BROKER_CONFIG", "log.retention.ms=604800000 DEFAULT_CONFIG",
	})

	// AlterConfigs replaces all that was set.
	replaced := kafkaCall[*kmsg.AlterConfigsResponse](p.kafkaConn, &kmsg.AlterConfigsRequest{Version: 2, Resources: []kmsg.AlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeBroker,
		Configs:      []kmsg.AlterConfigsRequestResourceConfig{{Name: "auto.create.topics.enable", Value: new("false")}},
	}}})
	kafkaWantCode(t, replaced.Resources[0].ErrorCode, errcode.None)
	cliSetting("num.partitions 2 broker")
	asked := kafkaCall[*kmsg.MetadataResponse](p.kafkaConn, &kmsg.MetadataRequest{
		Version: 9, AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{{Topic: new("absent")}},
	})
	kafkaWantCode(t, asked.Topics[0].ErrorCode, errcode.UnknownTopicOrPartition)
}

func TestCLIShowsAndGuardsTheMetadataVersion(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	eventually(t, func() error {
		v := cliJSON[struct {
			MetadataVersion int
			Nodes           []struct {
				Role, Release      string
				MaxMetadataVersion int
			}
		}](t, c.sluice("", "cluster", "version", "-o", "json"))
		roles := map[string]bool{}
		for _, n := range v.Nodes {
			if roles[n.Role] = true; n.Release == "" || n.MaxMetadataVersion != v.MetadataVersion {
				return fmt.Errorf("a new cluster has %+v", v)
			}
		}
		if !roles["broker"] || !roles["controller"] {
			return fmt.Errorf("a role is missing in %+v", v)
		}
		return nil
	})
	c.sluice("", "cluster", "upgrade").expect(t, 0, "nothing to raise")
	c.sluice("", "cluster", "upgrade", "--to", "99").expect(t, 1, "UNSUPPORTED_VERSION", "controller 101 (", "broker 1 (release")
}
