package report

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/sluicemq/sluice/internal/chaos/history"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/terminal"
)

const (
	faultHeight = 16
	laneHeight  = 14
	// nodeColours is how many the page has for nodes.
	nodeColours = 4
)

// drawFaults gives each node that was hit a lane, with a row for each fault that overlaps another there.
func (c *chart) drawFaults(faults []faultRow) {
	c.heading("Faults", "pale: until the node had its data back")
	var nodes []id.Node
	for _, f := range faults {
		nodes = append(nodes, f.Nodes...)
	}
	slices.Sort(nodes)
	for _, node := range slices.Compact(nodes) {
		var rows [][]faultRow
		for _, f := range faults {
			if !slices.Contains(f.Nodes, node) {
				continue
			}
			free := slices.IndexFunc(rows, func(row []faultRow) bool { return row[len(row)-1].Whole <= f.Start })
			if free < 0 {
				free, rows = len(rows), append(rows, nil)
			}
			rows[free] = append(rows[free], f)
		}
		top := c.lane(c.nameOf(node), float64(len(rows)*(faultHeight+1)-1))
		for i, row := range rows {
			for _, f := range row {
				c.drawFault(f, top+float64(i*(faultHeight+1)))
			}
		}
	}
}

func (c *chart) drawFault(f faultRow, top float64) {
	tip := fmt.Sprintf("%d. At %s: %s. Pause %s.", f.Number, seconds(f.Start), f.Text, terminal.Duration(f.Pause))
	texts := []string{fmt.Sprintf("%d %s", f.Number, f.Label), strconv.Itoa(f.Number)}
	if f.Whole > f.End {
		var pale []string
		if f.Whole-f.End > 4*(f.End-f.Start) {
			pale, texts = texts, nil
		}
		c.bar(f.End, f.Whole, top, faultHeight, "pale "+f.Kind, tip, pale...)
	}
	c.bar(f.Start, f.End, top, faultHeight, "fault "+f.Kind, tip, texts...)
}

func (c *chart) nameOf(node id.Node) string {
	if slices.Contains(c.brokers, node) {
		return fmt.Sprintf("broker %d", node)
	}
	return fmt.Sprintf("controller %d", node)
}

func (c *chart) drawLeaders(views []history.View) {
	c.heading("Leaders", "by node id; red: none, or no broker knows")
	c.drawHolders("active controller", views, func(v history.View) id.Node { return v.Controller })
	for i, p := range partitionsOf(views) {
		c.drawHolders(p.Partition.String(), views, func(v history.View) id.Node { return v.Partitions[i].Leader })
	}
}

func (c *chart) drawHolders(name string, views []history.View, holder func(history.View) id.Node) {
	top := c.lane(name, laneHeight)
	stretches(views, c.span, holder, func(node id.Node, from, until time.Duration) {
		class, text := fmt.Sprintf("node n%d", node%100%nodeColours), strconv.Itoa(int(node))
		if node == id.NoNode {
			class, text = "none", "none"
		}
		c.bar(from, until, top, laneHeight, class, fmt.Sprintf("%s from %s to %s: %s", name, seconds(from), seconds(until), text), text)
	})
}

// drawISR gives each topic a lane with its smallest ISR.
func (c *chart) drawISR(views []history.View) {
	c.heading("In-sync replicas", "the fewest of any partition; red: below min.insync.replicas")
	for _, first := range partitionsOf(views) {
		if first.Partition.Number != 0 {
			continue
		}
		topic := first.Partition.Topic
		fewest := func(v history.View) int {
			size := len(first.Replicas)
			for _, p := range v.Partitions {
				if p.Partition.Topic == topic {
					size = min(size, len(p.ISR))
				}
			}
			return size
		}
		top := c.lane(topic, laneHeight)
		stretches(views, c.span, fewest, func(size int, from, until time.Duration) {
			class := "short"
			if size == len(first.Replicas) {
				class = "whole"
			} else if size < first.MinISR {
				class = "none"
			}
			tip := fmt.Sprintf("%s from %s to %s: %d in sync", topic, seconds(from), seconds(until), size)
			c.bar(from, until, top, laneHeight, class, tip, strconv.Itoa(size))
		})
	}
}

// drawMoves gives each topic a lane with the number of its partitions that were moving, if any ever was.
func (c *chart) drawMoves(views []history.View) {
	moving := func(p history.Leadership) bool { return p.Moving }
	if !slices.ContainsFunc(views, func(v history.View) bool { return slices.ContainsFunc(v.Partitions, moving) }) {
		return
	}
	c.heading("Moves", "partitions on their way to other brokers")
	for _, first := range partitionsOf(views) {
		if first.Partition.Number != 0 {
			continue
		}
		topic := first.Partition.Topic
		count := func(v history.View) (n int) {
			for _, p := range v.Partitions {
				if p.Partition.Topic == topic && p.Moving {
					n++
				}
			}
			return n
		}
		top := c.lane(topic, laneHeight)
		stretches(views, c.span, count, func(n int, from, until time.Duration) {
			if n > 0 {
				tip := fmt.Sprintf("%s from %s to %s: %d moving", topic, seconds(from), seconds(until), n)
				c.bar(from, until, top, laneHeight, "fault reassign", tip, strconv.Itoa(n))
			}
		})
	}
}

// partitionsOf returns the partitions, which are the same in every view.
func partitionsOf(views []history.View) []history.Leadership {
	if len(views) == 0 {
		return nil
	}
	return views[0].Partitions
}

// stretches visits each time in which something that the views show stayed the same.
func stretches[Value comparable](views []history.View, end time.Duration, of func(history.View) Value, visit func(_ Value, from, until time.Duration)) {
	for len(views) > 0 && views[0].At < end {
		first, until := views[0], end
		for len(views) > 0 && of(views[0]) == of(first) {
			views = views[1:]
		}
		if len(views) > 0 {
			until = views[0].At
		}
		visit(of(first), first.At, until)
	}
}
