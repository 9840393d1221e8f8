package chaos

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/sluicemq/sluice/internal/chaos/history"
	"github.com/sluicemq/sluice/internal/golden"
)

const page = "../../docs/chaos.md"

func TestTheDocsListTheSettingsAndTheRules(t *testing.T) {
	settings := "| setting | value |\n|---|---|\n"
	for _, name := range slices.Sorted(maps.Keys(hurried)) {
		settings += fmt.Sprintf("| `%s` | `%s` |\n", name, hurried[name])
	}
	golden.Section(t, page, "hurried", settings)

	rules := "| anomaly | the rule that it breaks |\n|---|---|\n"
	everything := &history.History{Compacted: map[string]bool{"t": true}, Pipelines: []history.Pipeline{{}}, Groups: []history.Group{{}}}
	for _, rule := range everything.Rules() {
		rules += fmt.Sprintf("| `%s` | %s |\n", rule.Kind, rule.Text)
	}
	golden.Section(t, page, "rules", rules)
}
