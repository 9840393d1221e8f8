package integration

import (
	"strings"
	"testing"
)

func TestCLIWarnsOfRecordsThatRetentionHasAlreadyPassed(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	for setting, want := range map[string]bool{
		"retention.ms=604800000": true, "retention.ms=-1": false, "cleanup.policy=compact": false, "message.timestamp.type=LogAppendTime": false,
	} {
		topic := c.createTopic(1, 3, setting)
		said := c.sluice("a\n", "produce", topic, "--key", "k", "--timestamp", "2020-02-02T00:00:00Z").expect(t, 0).stderr
		if got := strings.Contains(said, "2020-02-02T00:00:00Z are older than the retention.ms"); got != want {
			t.Errorf("with %s, produce says %q", setting, said)
		}
	}
}
