package report

import (
	"fmt"
	"math"
	"time"

	"github.com/sluicemq/sluice/internal/id"
)

// The chart's measures, in the units of its view box.
const (
	chartWidth  = 1120
	plotLeft    = 128
	plotRight   = chartWidth - 16
	headingRoom = 34
	// letterWidth is enough for an average letter of a bar's label.
	letterWidth = 6.2
	// mostTicks bounds the labels of the time axis.
	mostTicks = 14
)

// A chart is panels, one below the other, over one axis of time. Shapes are painted in the order of the fields.
type chart struct {
	Width, Height float64
	Grid          []line
	Paths         []path
	Boxes         []box
	Labels        []label

	span time.Duration
	// brokers are the replicas of any partition, as each is on all of them.
	brokers []id.Node
}

type box struct {
	X, Y, Width, Height float64
	Class, Tip          string
}

type line struct {
	X1, Y1, X2, Y2 float64
	Class          string
}

type path struct{ Data, Class string }

type label struct {
	X, Y        float64
	Class, Text string
}

func draw(run Run, faults []faultRow) *chart {
	c := &chart{Width: chartWidth, span: max(run.Duration, time.Second)}
	for _, w := range run.History.Writes {
		c.span = max(c.span, w.Done)
	}
	var healed time.Duration
	for _, f := range faults {
		c.span, healed = max(c.span, f.Whole), max(healed, f.End)
	}
	c.span += c.span / 100 // a margin
	views := run.History.Views
	c.brokers = run.History.Brokers
	c.drawFaults(faults)
	c.drawLeaders(views)
	c.drawISR(views)
	c.drawMoves(views)
	buckets := bucketsOf(run.History.Writes, c.span)
	c.drawThroughput(buckets)
	c.drawLatency(buckets)
	c.drawTime(healed)
	return c
}

func (c *chart) x(at time.Duration) float64 {
	return tenth(plotLeft + (plotRight-plotLeft)*float64(min(max(at, 0), c.span))/float64(c.span))
}

// heading begins a panel.
func (c *chart) heading(text, note string) {
	c.Height += headingRoom
	c.Labels = append(c.Labels, label{plotLeft, c.Height - 9, "heading", text}, label{plotRight, c.Height - 9, "note", note})
}

// lane adds a named row, and returns its top.
func (c *chart) lane(name string, height float64) (top float64) {
	const gap = 3
	top, c.Height = c.Height, c.Height+height+gap
	c.Labels = append(c.Labels, label{plotLeft - 10, top + height/2 + 4, "axis", name})
	c.Boxes = append(c.Boxes, box{plotLeft, top, plotRight - plotLeft, height, "lane", ""})
	return top
}

// bar draws a stretch of time, with the first of the texts that fits in it.
func (c *chart) bar(from, until time.Duration, top, height float64, class, tip string, texts ...string) {
	const leastWidth = 2
	b := box{c.x(from), top, max(tenth(c.x(until)-c.x(from)), leastWidth), height, class, tip}
	c.Boxes = append(c.Boxes, b)
	for _, text := range texts {
		if float64(len(text))*letterWidth+4 <= b.Width {
			c.Labels = append(c.Labels, label{tenth(b.X + b.Width/2), top + height/2 + 3.7, "inside on-" + class, text})
			return
		}
	}
}

// rule draws a level across a plot, with its value.
func (c *chart) rule(y float64, value string) {
	c.Grid = append(c.Grid, line{plotLeft, y, plotRight, y, "grid"})
	c.Labels = append(c.Labels, label{plotLeft - 10, y + 4, "axis", value})
}

func (c *chart) drawTime(healed time.Duration) {
	step := time.Duration(roundUp(c.span.Seconds()/mostTicks) * float64(time.Second))
	for at := time.Duration(0); at <= c.span; at += step {
		c.Grid = append(c.Grid, line{c.x(at), headingRoom, c.x(at), c.Height + 4, "grid"})
		c.Labels = append(c.Labels, label{c.x(at), c.Height + 18, "tick", fmt.Sprintf("%g s", at.Seconds())})
	}
	c.Grid = append(c.Grid, line{c.x(healed), headingRoom, c.x(healed), c.Height + 4, "healed"})
	c.Height += 28
}

// roundUp returns the least of 1, 2, 5, 10, 20 and so on that is not below x.
func roundUp(x float64) float64 {
	for decade := 1.0; ; decade *= 10 {
		for _, digit := range []float64{1, 2, 5} {
			if digit*decade >= x {
				return digit * decade
			}
		}
	}
}

func tenth(x float64) float64 { return math.Round(x*10) / 10 }

func seconds(d time.Duration) string { return fmt.Sprintf("%.1f s", d.Seconds()) }
