package vfs

import "slices"

// inode is a file or folder of a [Mem]: what programs see, what is on the disk for certain, and the changes
// that lead from the second to the first.
type inode struct {
	data, syncedData []byte
	edits            []edit

	names, syncedNames map[string]*inode // nil for a file
	links              []link
}

// edit is a write, or a change of size.
type edit struct {
	at     int64
	data   []byte
	resize bool
}

// link is a change to a folder: a creation has no from, a removal has no to, and a rename has both.
type link struct {
	from, to string
	node     *inode
}

func newFolder() *inode {
	return &inode{names: map[string]*inode{}, syncedNames: map[string]*inode{}}
}

func (n *inode) isFolder() bool { return n.names != nil }

func (n *inode) entry(name string) Entry {
	return Entry{Name: name, Dir: n.isFolder(), Size: int64(len(n.data))}
}

func (n *inode) used() int64 {
	size := int64(len(n.data))
	for _, child := range n.names {
		size += child.used()
	}
	return size
}

func (n *inode) edit(e edit) {
	n.data = e.apply(n.data)
	n.edits = append(n.edits, e)
}

func (n *inode) link(l link) {
	l.apply(n.names)
	n.links = append(n.links, l)
}

func (n *inode) sync() {
	for _, e := range n.edits {
		n.syncedData = e.apply(n.syncedData)
	}
	for _, l := range n.links {
		l.apply(n.syncedNames)
	}
	n.edits, n.links = nil, nil
}

func (e edit) apply(data []byte) []byte {
	if !e.resize && len(e.data) == 0 {
		return data
	}
	if missing := int(e.at) + len(e.data) - len(data); missing > 0 {
		// Not append with make, which the race build allocates for even when there is room.
		data = slices.Grow(data, missing)[:len(data)+missing]
		clear(data[len(data)-missing:])
	}
	if e.resize {
		return data[:e.at]
	}
	copy(data[e.at:], e.data)
	return data
}

func (l link) apply(names map[string]*inode) {
	if names[l.from] == l.node {
		delete(names, l.from)
	}
	if l.to != "" {
		names[l.to] = l.node
	}
}
