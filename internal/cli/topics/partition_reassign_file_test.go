package topics

import (
	"fmt"
	"strings"
	"testing"
)

func TestAFileOfMovesIsReadInEachOfItsForms(t *testing.T) {
	const a, b = `{"topic":"a","partition":0,"replicas":[2,1],"log_dirs":["any","any"]}`, `{"topic":"b","partition":7,"from":[1],"to":[3]}`
	for _, text := range []string{
		`{"version":1,"partitions":[` + a + `,` + b + `]}`, `{"moves":[` + a + `,` + b + `],"dryRun":true}`,
		"\r\n[" + a + ",\r\n" + b + "]\r\n", a + "\n" + b + "\n",
	} {
		if got, err := parseReassignments([]byte(text)); err != nil || len(got) != 2 ||
			fmt.Sprint(got[0].TopicPartition, got[0].Replicas, got[1].TopicPartition, got[1].Replicas) != "a/0 [2 1] b/7 [3]" {
			t.Errorf("%s gave %v and %v", text, got, err)
		}
	}
}

func TestABadFileOfMovesSaysWhatIsWrong(t *testing.T) {
	const good = `{"topic":"a","partition":0,"replicas":[1]}`
	for text, want := range map[string]string{
		"":                                 "it is empty",
		`{"topics":[{"topic":"a"}]}`:       `no list of "partitions"`,
		`{"version":2,"partitions":[]}`:    "version 2",
		"[\n" + good + ",\n]":              "line 3 is not JSON",
		good + "\n\n" + good[:20]:          "line 3 is not JSON",
		good + "\n\n" + `{"partition":""}`: `line 3: "partition" cannot be a JSON string`,
		good + good:                        "entries 1 and 2 are both for a/0",
		`[{"topic":"a","replicas":[1]}]`:   `entry 1 has no "partition"`,
		`[{"topic":"a","partition":0}]`:    `needs "replicas"`,

		`[{"topic":"a","partition":0,"replicas":[null]}]`:                   `needs "replicas"`,
		`[{"topic":"a","partition":0,"replicas":[1],"log_dirs":["/data"]}]`: "one data folder",
	} {
		if _, err := parseReassignments([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}
