package decide

import (
	"slices"

	"github.com/sluicemq/sluice/internal/id"
)

// nodes is a short list of brokers. No method writes to its receiver, which may belong to an image.
type nodes []id.Node

func nodesOf(ids []int32) nodes {
	list := make(nodes, len(ids))
	for i, n := range ids {
		list[i] = id.Node(n)
	}
	return list
}

func (list nodes) has(node id.Node) bool { return slices.Contains(list, node) }

// where returns the members that pass a test, in the same order.
func (list nodes) where(keep func(id.Node) bool) nodes {
	var kept nodes
	for _, node := range list {
		if keep(node) {
			kept = append(kept, node)
		}
	}
	return kept
}

func (list nodes) without(others ...id.Node) nodes {
	return list.where(func(node id.Node) bool { return !slices.Contains(others, node) })
}

func (list nodes) distinct() bool {
	for i, node := range list {
		if list[:i].has(node) {
			return false
		}
	}
	return true
}
