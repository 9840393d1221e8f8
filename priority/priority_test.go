package priority

import (
	"fmt"
	"strings"
	"testing"
)

func TestParseLanes(t *testing.T) {
	for _, tc := range []struct{ lanes, byDefault, want string }{
		{"", "", " 0"},
		{"high:6, normal:3 ,low:1", "", "high:6,normal:3,low:1 1"},
		{"a:1,b:1", "", "a:1,b:1 1"},
		{"a:1,b:1", "a", "a:1,b:1 0"},
		{"a:1,b:1", "c", `there is no lane "c": the topic's lanes are a, b`},
		{"", "a", "created without priority.lanes"},
		{"a", "", `"a" is not NAME:WEIGHT`},
		{"a:1,", "", `"" is not NAME:WEIGHT`},
		{"a:0", "", "must be from 1 to 1000"},
		{"a:1,a:2", "", `"a" is named twice`},
		{"a b:1", "", "ASCII letters"},
		{"a:1,b:1,c:1,d:1,e:1,f:1,g:1,h:1,i:1,j:1,k:1", "", "the limit is 10"},
	} {
		lanes, err := ParseLanes(tc.lanes, tc.byDefault)
		if got := fmt.Sprint(lanes.Levels, lanes.Default); err == nil && got != tc.want || err != nil && !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%q and %q give %q and %v, want %q", tc.lanes, tc.byDefault, got, err, tc.want)
		}
	}
}

func TestBucketsCoverEveryPartitionAndNoneIsEmpty(t *testing.T) {
	for _, text := range []string{"a:1", "a:70,b:30", "a:98,b:1,c:1", "a:1,b:1,c:1000", "a:1,b:1000,c:1,d:1"} {
		buckets, _ := Parse(text)
		if _, _, err := buckets.Bucket("a", len(buckets)-1); err == nil {
			t.Errorf("%s fits into too few partitions", text)
		}
		for partitions := len(buckets); partitions < 200; partitions++ {
			next := 0
			for _, b := range buckets {
				first, count, err := buckets.Bucket(b.Name, partitions)
				off := count*buckets.Total() - b.Weight*partitions
				if err != nil || first != next || count < 1 || max(off, -off) > len(buckets)*buckets.Total() {
					t.Fatalf("%s of %s has %d from %d of %d partitions: %v", b.Name, text, count, first, partitions, err)
				}
				next += count
			}
			if next != partitions {
				t.Fatalf("%s covers %d of %d partitions", text, next, partitions)
			}
		}
	}
}
