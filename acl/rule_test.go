package acl

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/errcode"
)

var sample = Rule{Allow, "User:a", "*", DescribeConfigs, Pattern{Topic, "ord", Prefixed}}

func TestMalformedRulesAreRefused(t *testing.T) {
	for want, spoil := range map[string]func(*Rule){
		"no permission":       func(r *Rule) { r.Permission = 1 },
		"no operation":        func(r *Rule) { r.Operation = 13 },
		"no resource type":    func(r *Rule) { r.ResourceType = -128 },
		"literal or prefixed": func(r *Rule) { r.PatternType = Match },
		"names no topic":      func(r *Rule) { r.Name = "" },
		"kafka-cluster":       func(r *Rule) { r.ResourceType = Cluster },
		"User:NAME":           func(r *Rule) { r.Principal = "user:a" },
		"the limit is 1024":   func(r *Rule) { r.Name = strings.Repeat("x", 1025) },
		"not UTF-8":           func(r *Rule) { r.Principal = "User:\xff" },
		"not an IP address":   func(r *Rule) { r.Host = "10.0.0.0/8" },
	} {
		r := sample
		spoil(&r)
		if _, err := r.Normalize(); errcode.Of(err) != errcode.InvalidRequest || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAnAddressHasOneSpelling(t *testing.T) {
	for given, want := range map[string]string{"0:0:0:0:0:0:0:1": "::1", "::ffff:10.0.0.1": "10.0.0.1", "FE80::1%eth0": "fe80::1"} {
		r := sample
		r.Host = given
		stored, err := r.Normalize()
		if filter, _ := r.Filter().Normalize(); err != nil || stored.Host != want || !filter.Matches(stored) {
			t.Errorf("%s is stored as %s and selected as %s: %v", given, stored.Host, filter.Host, err)
		}
	}
}

func TestARuleInJSON(t *testing.T) {
	const want = `{"permission":"allow","principal":"User:a","host":"*","operation":"describe-configs","resourceType":"topic","name":"ord","patternType":"prefixed"}`
	if got, err := json.Marshal(sample); err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
	var read Rule
	if err := json.Unmarshal([]byte(strings.Replace(want, "describe-configs", "DESCRIBE_CONFIGS", 1)), &read); err != nil || read != sample {
		t.Errorf("read %v, %v", read, err)
	}
}
