package assign

import (
	"slices"

	"github.com/sluicemq/sluice/priority"
)

// portion is a run of a topic's units, and the members that may have them.
type portion struct {
	first, count int
	readers      []int
}

// portions divides a topic into the buckets that its first reader with any names. A bucket goes to the readers that
// ask for it or for none. If there are no such readers, all share it.
func portions(t Topic, readers []int, members []Member) []portion {
	units := (t.Partitions + t.Width - 1) / t.Width
	var buckets priority.Levels
	if i := slices.IndexFunc(readers, func(r int) bool { return members[r].Options[Buckets] != "" }); i >= 0 {
		buckets, _ = priority.Parse(members[readers[i]].Options[Buckets]) // options are checked on entry
	}
	if len(buckets) == 0 || units < len(buckets) {
		return []portion{{0, units, readers}}
	}
	all := make([]portion, len(buckets))
	for i, bucket := range buckets {
		p := &all[i]
		p.first, p.count, _ = buckets.Bucket(bucket.Name, units)
		p.readers = slices.DeleteFunc(slices.Clone(readers), func(r int) bool {
			wish := members[r].Options[Bucket]
			return wish != bucket.Name && buckets.Index(wish) >= 0
		})
		if len(p.readers) == 0 {
			p.readers = readers
		}
	}
	return all
}
