package records

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/cli/command"
)

const (
	// backdated is the age from which a record's own timestamp is worth a look at the topic's retention.
	backdated = time.Minute
	// expiryCheckTimeout is how long that look may take.
	expiryCheckTimeout = 2 * time.Second
)

// warnOfExpiry tells of records that were written with timestamps which retention has already passed: it goes
// by those, so somebody who loads old data would see it vanish within seconds.
func warnOfExpiry(cmd *cobra.Command, c *client.Client, topic string, results *tally) {
	age := time.Since(results.oldest)
	if topic == "" || results.oldest.IsZero() || age < backdated || results.written.Load() == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), expiryCheckTimeout)
	defer cancel()
	described, err := c.Admin().DescribeTopic(ctx, topic)
	if err != nil {
		return // the records are written, and this is only advice
	}
	settings := map[string]string{}
	for _, s := range described.Settings {
		settings[s.Name] = s.Value
	}
	retention, err := strconv.ParseInt(settings["retention.ms"], 10, 64)
	deletes := slices.Contains(strings.Split(strings.ReplaceAll(settings["cleanup.policy"], " ", ""), ","), "delete")
	if err == nil && deletes && retention >= 0 && age.Milliseconds() > retention && settings["message.timestamp.type"] == "CreateTime" {
		command.Notef(cmd, "Warning: records from as far back as %s are older than the retention.ms of %s, and may be deleted within seconds.",
			results.oldest.UTC().Format(time.RFC3339), topic)
		command.Notef(cmd, "To keep such records, run this before you load them: sluice topic alter %s --set retention.ms=-1", topic)
	}
}
