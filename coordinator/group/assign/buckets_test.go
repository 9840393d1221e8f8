package assign

import "testing"

func TestBucketsGoToTheirReadersOrElseToAll(t *testing.T) {
	reading := func(buckets ...string) (members []Member) {
		for _, bucket := range buckets {
			options := Options{Buckets: "gold:50,silver:33,tin:17"}
			if bucket != "" {
				options[Bucket] = bucket
			}
			members = append(members, Member{Topics: []Topic{topic('a', 6, 1)}, Options: options})
		}
		return members
	}
	for want, members := range map[string][]Member{
		"a0 a1 a2 | a3 a4 | a5":   reading("gold", "silver", "tin"),
		"a0 a2 | a1 | a3 a4 | a5": reading("gold", "gold", "silver", "tin"),
		"a0 a1 a2 | a3 a4 a5":     reading("gold", "tin"),
		"a0 a1 a2 a3 a4 a5":       reading("tin"),
		"a0 a1 a2 a3 a4 | a5":     reading("", "tin"),
	} {
		if got := spell(Sticky.Assign(members)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	for _, bad := range []Options{{Buckets: "gold"}, {Bucket: "gold"}, {Buckets: "gold:1", Bucket: "tin"}} {
		if bad.Check() == nil {
			t.Errorf("%v is accepted", bad)
		}
	}
}
