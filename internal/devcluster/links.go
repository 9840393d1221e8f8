package devcluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sluicemq/sluice/internal/faults"
	"github.com/sluicemq/sluice/internal/id"
)

// MaxDelay bounds the delay of a link. Anything longer is a cut in all but name.
const MaxDelay = time.Minute

// Link is one direction between two nodes. Clients' connections are not links, and no fault touches them.
type Link struct {
	From id.Node `json:"from"`
	To   id.Node `json:"to"`
}

// Reverse returns the other direction.
func (l Link) Reverse() Link { return Link{From: l.To, To: l.From} }

// Flow is what happens to the bytes on a link. The zero value lets them pass.
type Flow = faults.Flow

// FaultyLink is a link that is cut or delayed.
type FaultyLink struct {
	Link
	Flow
}

// Cut silences everything that from sends to to, until it is healed, and makes dials between the two hang. Like
// every fault it is in force when the call returns, and outlasts a restart of either node.
func (c *Cluster) Cut(ctx context.Context, from, to id.Node) error {
	return c.SetLinks(ctx, Flow{Cut: true}, Link{From: from, To: to})
}

// Delay makes everything that from sends to to arrive later by d. It replaces a cut, and zero heals the link.
func (c *Cluster) Delay(ctx context.Context, from, to id.Node, d time.Duration) error {
	return c.SetLinks(ctx, Flow{Delay: d}, Link{From: from, To: to})
}

// Isolate cuts both ways every link between one of the nodes and a node that is not among them.
func (c *Cluster) Isolate(ctx context.Context, nodes ...id.Node) error {
	return c.SetBorder(ctx, Flow{Cut: true}, Border{Inside: nodes})
}

// Heal ends every cut and delay. Bytes that were held arrive then, if their connection is still open.
func (c *Cluster) Heal(ctx context.Context) error {
	return c.replan(ctx, func() { clear(c.links) })
}

// SetLinks gives all the links the same flow, in place of what they had.
func (c *Cluster) SetLinks(ctx context.Context, flow Flow, links ...Link) error {
	if flow.Delay < 0 || flow.Delay > MaxDelay {
		return fmt.Errorf("a delay must be from 0s to %s, not %s", MaxDelay, flow.Delay)
	}
	for _, l := range links {
		if err := c.checkNodes(l.From, l.To); err != nil {
			return err
		}
		if l.From == l.To {
			return fmt.Errorf("node %d has no link to itself", l.From)
		}
	}
	return c.replan(ctx, func() {
		for _, l := range links {
			if c.links[l] = flow; flow == (Flow{}) {
				delete(c.links, l)
			}
		}
	})
}

// FaultyLinks returns the links that are cut or delayed, in order.
func (c *Cluster) FaultyLinks() []FaultyLink {
	c.mu.Lock()
	defer c.mu.Unlock()
	faulty := []FaultyLink{}
	for _, l := range slices.SortedFunc(maps.Keys(c.links), func(a, b Link) int {
		return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To))
	}) {
		faulty = append(faulty, FaultyLink{l, c.links[l]})
	}
	return faulty
}

// Border names the links between two groups of nodes.
type Border struct {
	Inside []id.Node `json:"inside"`
	// Outside is, if empty, every node that is not inside.
	Outside []id.Node `json:"outside"`
	// OneWay leaves out the links that lead inside.
	OneWay bool `json:"oneWay"`
}

// SetBorder is [Cluster.SetLinks] for the links that cross a border.
func (c *Cluster) SetBorder(ctx context.Context, flow Flow, b Border) error {
	if len(b.Outside) == 0 {
		for _, p := range c.layout.Nodes {
			if !slices.Contains(b.Inside, p.ID) {
				b.Outside = append(b.Outside, p.ID)
			}
		}
	}
	var links []Link
	for _, inside := range b.Inside {
		for _, outside := range b.Outside {
			if links = append(links, Link{From: inside, To: outside}); !b.OneWay {
				links = append(links, Link{From: outside, To: inside})
			}
		}
	}
	if len(links) == 0 {
		return errors.New("no link crosses there: each side needs at least one node")
	}
	return c.SetLinks(ctx, flow, links...)
}
