package priority

import "github.com/sluicemq/sluice/errcode"

// Bucket returns the run of partitions that belongs to a bucket, where the levels share out a topic's partitions
// by weight. Each gets at least one. The empty name stands for the middle bucket.
func (l Levels) Bucket(name string, partitions int) (first, count int, err error) {
	bucket := l.middle()
	if name != "" {
		bucket = l.Index(name)
	}
	switch err := l.Check(); {
	case err != nil:
		return 0, 0, errcode.New(errcode.InvalidConfig, "the buckets cannot be used: %v", err)
	case len(l) == 0:
		return 0, 0, errcode.New(errcode.InvalidConfig, "there are no buckets")
	case bucket < 0:
		return 0, 0, errcode.New(errcode.InvalidRecord, "there is no bucket %.50q: the buckets are %s", name, l.names())
	case partitions < len(l):
		return 0, 0, errcode.New(errcode.InvalidPartitions, "%d buckets need as many partitions, and the topic has %d", len(l), partitions)
	}
	// Each border is rounded to the nearest partition, and then moved if a bucket on either side would be empty.
	total, sum, end := l.Total(), 0, 0
	for i, level := range l[:bucket+1] {
		sum += level.Weight
		first, end = end, min(max((sum*partitions+total/2)/total, end+1), partitions-(len(l)-1-i))
	}
	return first, end - first, nil
}
