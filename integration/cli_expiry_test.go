package integration

import (
	"fmt"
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
		eventually(t, func() error { // the advice is left out if the broker is slow to tell the settings
			said := c.sluice("a\n", "produce", topic, "--key", "k", "--timestamp", "2020-02-02T00:00:00Z").expect(t, 0).stderr
			switch warned := strings.Contains(said, "2020-02-02T00:00:00Z are older than the retention.ms"); {
			case warned && !want:
				t.Errorf("with %s, produce says %q", setting, said)
			case want && !warned:
				return fmt.Errorf("with %s, produce says only %q", setting, said)
			}
			return nil
		})
	}
}
