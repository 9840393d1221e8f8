package deploy

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/sluicemq/sluice/internal/metrics"
)

// Queries are taken apart by pattern, so they may use only the words below. promtool checks their grammar.
var (
	keywords     = []string{"and", "or", "unless", "by", "on"}
	targetLabels = []string{"job", "instance"}

	quoted   = regexp.MustCompile(`"[^"]*"|\[[^\]]*\]`)
	lists    = regexp.MustCompile(`\b(?:by|on) \(([^)]*)\)`)
	word     = regexp.MustCompile(`\b([a-zA-Z_]\w*)(\(|\{[^}]*\})?`)
	name     = regexp.MustCompile(`\w+`)
	inLegend = regexp.MustCompile(`\{\{(\w+)\}\}|\$labels\.(\w+)`)
	inProse  = regexp.MustCompile(`sluice_\w+`)
)

// labelsOf returns the labels of a series, if there is one of that name.
func labelsOf(series string) (labels []string, exists bool) {
	for _, spec := range metrics.Table() {
		if slices.Contains(spec.Series(), series) {
			if strings.HasSuffix(series, "_bucket") {
				labels = []string{"le"}
			}
			return slices.Concat(labels, spec.Labels, targetLabels), true
		}
	}
	return targetLabels, series == "up"
}

// unknownNames returns the metrics and labels that a query, or the text that goes with it, names and no node has.
func unknownNames(query, text string) (unknown []string) {
	need := func(wanted, known []string) {
		for _, label := range wanted {
			if !slices.Contains(known, label) {
				unknown = append(unknown, label)
			}
		}
	}
	query = quoted.ReplaceAllString(query, "")
	var known []string
	for _, found := range word.FindAllStringSubmatch(lists.ReplaceAllString(query, " "), -1) {
		series, follows := found[1], found[2]
		if follows == "(" || slices.Contains(keywords, series) || regexp.MustCompile(`\b`+series+` by \(`).MatchString(query) {
			continue
		}
		labels, exists := labelsOf(series)
		if !exists {
			unknown = append(unknown, series)
		}
		need(name.FindAllString(follows, -1), labels)
		known = append(known, labels...)
	}
	for _, list := range lists.FindAllStringSubmatch(query, -1) {
		need(name.FindAllString(list[1], -1), known)
	}
	for _, used := range inLegend.FindAllStringSubmatch(text, -1) {
		need([]string{used[1] + used[2]}, known)
	}
	for _, series := range inProse.FindAllString(text, -1) {
		if _, exists := labelsOf(series); !exists {
			unknown = append(unknown, series)
		}
	}
	return unknown
}

func TestUnknownNamesAreFound(t *testing.T) {
	for _, c := range []struct{ query, text, want string }{
		{`sum by (le, kind) (rate(sluice_request_duration_seconds_bucket{door="x"}[5m])) > 0`, "{{kind}}", ""},
		{`max(sluice_gone) and up`, "", "sluice_gone"},
		{`slice_disk_fit == 0`, "", "slice_disk_fit"},
		{`sluice_request_duration_seconds`, "", "sluice_request_duration_seconds"},
		{`sluice_disk_fit{topic!="x"} and sluice_log_size_bytes`, "", "topic"},
		{`sum by (job, topic) (sluice_disk_fit) and on (rack) up`, "", "topic rack"},
		{`sluice_disk_fit`, "{{topic}} {{ $labels.group }} sluice_gone", "topic group sluice_gone"},
	} {
		if got := strings.Join(unknownNames(c.query, c.text), " "); got != c.want {
			t.Errorf("%s with %q: found %q, want %q", c.query, c.text, got, c.want)
		}
	}
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestAlertsNameWhatExists(t *testing.T) {
	var file struct {
		Groups []struct {
			Rules []struct {
				Alert, Expr string
				Labels      struct{ Severity string }
				Annotations struct{ Summary, Action string }
			}
		}
	}
	if err := yaml.Unmarshal(read(t, "prometheus/alerts.yaml"), &file); err != nil || len(file.Groups) == 0 {
		t.Fatalf("no rules: %v", err)
	}
	cases, manual := string(read(t, "prometheus/alerts_test.yaml")), string(read(t, "../docs/monitoring.md"))
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			text := rule.Annotations
			if unknown := unknownNames(rule.Expr, text.Summary+" "+text.Action); len(unknown) > 0 {
				t.Errorf("%s names %v, which no node has", rule.Alert, unknown)
			}
			if text.Summary == "" || text.Action == "" || rule.Labels.Severity == "" {
				t.Errorf("%s needs a summary, an action and a severity", rule.Alert)
			}
			if !strings.Contains(cases, fmt.Sprintf("alertname=%q", rule.Alert)) {
				t.Errorf("%s fires in no case of alerts_test.yaml", rule.Alert)
			}
			if !strings.Contains(manual, "`"+rule.Alert+"`") {
				t.Errorf("%s is not in docs/monitoring.md", rule.Alert)
			}
		}
	}
}

func TestTheDashboardNamesWhatExists(t *testing.T) {
	type panel struct {
		Title, Type, Description string
		Targets                  []struct{ Expr, LegendFormat string }
		Panels                   []json.RawMessage
	}
	var dashboard struct {
		Panels     []panel
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	if err := json.Unmarshal(read(t, "grafana/sluice.json"), &dashboard); err != nil || len(dashboard.Panels) == 0 {
		t.Fatalf("no panels: %v", err)
	}
	for _, p := range dashboard.Panels {
		if len(p.Panels) > 0 || p.Type != "row" && len(p.Targets) == 0 {
			t.Errorf("%q has no query, or is a collapsed row whose queries would go unchecked", p.Title)
		}
		for _, target := range p.Targets {
			if unknown := unknownNames(target.Expr, target.LegendFormat+" "+p.Description); len(unknown) > 0 {
				t.Errorf("%q names %v, which no node has", p.Title, unknown)
			}
		}
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type != "query" {
			continue
		}
		series, label, _ := strings.Cut(strings.TrimSuffix(strings.TrimPrefix(variable.Query, "label_values("), ")"), ", ")
		if unknown := unknownNames(series, "{{"+label+"}}"); len(unknown) > 0 {
			t.Errorf("the variable %s names %v, which no node has", variable.Query, unknown)
		}
	}
}
