package report

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/internal/chaos/history"
	"github.com/sluicemq/sluice/internal/terminal"
)

const (
	plotHeight = 84
	// A bucket is a multiple of bucketUnit, and there are at most mostBuckets.
	bucketUnit  = 200 * time.Millisecond
	mostBuckets = 400
	// The latency axis is logarithmic, from a millisecond up.
	latencyDecades = 4
	// The throughput axis ends at this many times the mean: the burst after a pause would flatten the rest.
	mostOverMean = 2
)

// A bucket sums up a stretch of time.
type bucket struct {
	from, until time.Duration
	// acknowledged and failed count the results that came in it.
	acknowledged, failed int
	// latencies are those of the acknowledged records that were sent in it.
	latencies []time.Duration
}

func (b bucket) perSecond(count int) float64 { return float64(count) / (b.until - b.from).Seconds() }

func bucketsOf(writes []history.Write, span time.Duration) []bucket {
	width := (span / mostBuckets).Truncate(bucketUnit) + bucketUnit
	buckets := make([]bucket, span/width+1)
	for i := range buckets {
		buckets[i].from, buckets[i].until = time.Duration(i)*width, time.Duration(i+1)*width
	}
	for _, w := range writes {
		if w.Outcome == history.Acknowledged {
			buckets[w.Done/width].acknowledged++
			buckets[w.Sent/width].latencies = append(buckets[w.Sent/width].latencies, w.Done-w.Sent)
		} else if w.Done > 0 {
			buckets[w.Done/width].failed++
		}
	}
	return buckets
}

func (c *chart) drawThroughput(buckets []bucket) {
	c.heading("Throughput", "records a second; red: given up; bursts are cut off at the top")
	total := 0
	for _, b := range buckets {
		total += b.acknowledged + b.failed
	}
	most := 2 * roundUp(mostOverMean*float64(total)/c.span.Seconds()/2)
	c.Height += plotHeight
	base := c.Height
	y := func(rate float64) float64 { return tenth(base - plotHeight*min(rate/most, 1)) }
	for _, rate := range []float64{0, most / 2, most} {
		c.rule(y(rate), terminal.Number(int(rate)))
	}
	area := func(class string, count func(bucket) int) {
		var data strings.Builder
		fmt.Fprintf(&data, "M%g %g", c.x(0), base)
		for _, b := range buckets {
			fmt.Fprintf(&data, "V%gH%g", y(b.perSecond(count(b))), c.x(b.until))
		}
		fmt.Fprintf(&data, "V%gZ", base)
		c.Paths = append(c.Paths, path{data.String(), class})
	}
	area("acknowledged", func(b bucket) int { return b.acknowledged })
	area("failed", func(b bucket) int { return b.failed })
}

func (c *chart) drawLatency(buckets []bucket) {
	c.heading("Latency", "by time of sending; line: median; band: up to the slowest")
	c.Height += plotHeight
	base := c.Height
	y := func(d time.Duration) float64 {
		decades := math.Log10(float64(max(d, time.Millisecond)) / float64(time.Millisecond))
		return tenth(base - plotHeight*min(decades/latencyDecades, 1))
	}
	for i, value := range []string{"1 ms", "10 ms", "100 ms", "1 s", "10 s"} {
		c.rule(base-plotHeight*float64(i)/latencyDecades, value)
	}
	var median, slowest []string
	for _, b := range buckets {
		if len(b.latencies) > 0 {
			slices.Sort(b.latencies)
			x := c.x((b.from + b.until) / 2)
			median = append(median, fmt.Sprintf("%g %g", x, y(b.latencies[len(b.latencies)/2])))
			slowest = append(slowest, fmt.Sprintf("%g %g", x, y(b.latencies[len(b.latencies)-1])))
		}
	}
	if len(median) > 0 {
		slices.Reverse(slowest)
		along := "M" + strings.Join(median, "L")
		c.Paths = append(c.Paths, path{along + "L" + strings.Join(slowest, "L") + "Z", "slowest"}, path{along, "median"})
	}
}
