package console

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"math"
	"slices"
	"time"

	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/priority"
)

const (
	usualMapped, maxMapped = 20_000, 50_000
	// mapWait is below the time limit of a request, and below that of common proxies.
	mapWait = 20 * time.Second
	// redrawPause is the least time between two drawings for one watcher, while the metadata changes without a break.
	redrawPause = 100 * time.Millisecond
)

// mapFilter says which partitions a map shows.
type mapFilter struct {
	matches           func(topic string) bool
	broker            id.Node
	trouble, internal bool
	page              page
}

func (c *Console) partitionMap(ctx context.Context, q *query) (any, error) {
	filter := mapFilter{
		matches: q.matcher(), broker: id.Node(q.number("broker", int64(id.NoNode), 0, math.MaxInt32)),
		trouble: q.flag("trouble"), internal: q.flag("internal"), page: q.page(usualMapped, maxMapped),
	}
	if q.err != nil {
		return nil, q.err
	}
	expired := time.After(mapWait)
	for {
		changed, rested := c.broker.ImageChanged(), time.After(redrawPause)
		var m mapView
		if err := c.walk(ctx, func(v broker.View) { m = drawMap(v, filter) }); err != nil {
			return nil, err
		}
		if m.Tag != q.Get("after") {
			return m, nil
		}
		select {
		case <-changed:
			<-rested
		case <-expired:
			return nil, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func drawMap(v broker.View, f mapFilter) mapView {
	m := mapView{Placements: []placement{}, Topics: []mapTopic{}, page: f.page}
	m.Brokers, m.Counts = survey(v)
	known := map[string]int{}
	var key []byte
	for _, t := range topicsByName(v, f.matches, f.internal || f.trouble) {
		shown := mapTopic{Name: t.Name, Lanes: laneNames(t)}
		for i, p := range t.Partitions {
			if f.trouble && healthOf(p) == healthy || f.broker != id.NoNode && !slices.Contains(p.Replicas, f.broker) || !m.take() {
				continue
			}
			key = appendPlacement(key[:0], p)
			index, seen := known[string(key)]
			if !seen {
				index, known[string(key)] = len(m.Placements), len(m.Placements)
				m.Placements = append(m.Placements, placementOf(p))
			}
			shown.Partitions, shown.Placed = append(shown.Partitions, int32(i)), append(shown.Placed, index)
		}
		if len(shown.Partitions) > 0 {
			m.Topics = append(m.Topics, shown)
		}
	}
	// The tag is of the content, not of the image's version, so a change that the caller cannot see does not wake it.
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(m) // a hash takes every write
	m.Tag = hex.EncodeToString(hash.Sum(nil)[:12])
	return m
}

// appendPlacement appends all that [placementOf] depends on.
func appendPlacement(key []byte, p *metadata.Partition) []byte {
	key = binary.AppendVarint(binary.AppendVarint(key, int64(p.Leader)), int64(p.MinISR))
	for _, nodes := range [...][]id.Node{p.Replicas, p.ISR, p.Origin(), p.Target()} {
		key = binary.AppendVarint(key, int64(len(nodes)))
		for _, node := range nodes {
			key = binary.AppendVarint(key, int64(node))
		}
	}
	return key
}

func placementOf(p *metadata.Partition) placement {
	placed := placement{Leader: int32(p.Leader), Replicas: numbers(p.Replicas), ISR: numbers(p.ISR), MinISR: p.MinISR, Health: healthOf(p)}
	if p.Move != nil {
		placed.MovingTo = numbers(p.Target())
	}
	return placed
}

func healthOf(p *metadata.Partition) health {
	var c counts
	switch c.add(p); {
	case c.Offline > 0:
		return offline
	case c.UnderMinISR > 0:
		return underMinISR
	case c.UnderReplicated > 0:
		return underReplicated
	default:
		return healthy
	}
}

func (c *counts) add(p *metadata.Partition) {
	c.Partitions++
	if p.Leader == id.NoNode {
		c.Offline++
	}
	if len(p.ISR) < p.MinISR {
		c.UnderMinISR++
	}
	if len(p.ISR) < len(p.Origin()) {
		c.UnderReplicated++
	}
	if p.Move != nil {
		c.Moving++
	}
}

// survey returns the brokers with their shares of the partitions that the caller may see, and the health of those.
func survey(v broker.View) (_ []brokerView, all counts) {
	leaders, replicas := map[id.Node]int{}, map[id.Node]int{}
	for t := range v.Topics() {
		all.Topics++
		for _, p := range t.Partitions {
			all.add(p)
			leaders[p.Leader]++
			for _, node := range p.Replicas {
				replicas[node]++
			}
		}
	}
	return each(v.Brokers(), func(b *metadata.Broker) brokerView {
		return brokerView{
			ID: int32(b.ID), State: b.State.String(), Leaving: b.Standing == metadata.Leaving, Rack: b.Rack,
			GRPC: b.GRPCAddress, Kafka: b.KafkaAddress, HTTP: b.HTTPAddress, Leaders: leaders[b.ID], Replicas: replicas[b.ID],
		}
	}), all
}

func topicsByName(v broker.View, matches func(string) bool, internal bool) (topics []*metadata.Topic) {
	for t := range v.Topics() {
		if (internal || !t.Internal()) && matches(t.Name) {
			topics = append(topics, t)
		}
	}
	slices.SortFunc(topics, func(a, b *metadata.Topic) int { return cmp.Compare(a.Name, b.Name) })
	return topics
}

func laneNames(t *metadata.Topic) []string {
	return each(t.Config.Lanes.Levels, func(l priority.Level) string { return l.Name })
}
