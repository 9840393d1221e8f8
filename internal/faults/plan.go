// Package faults makes a node's links and disk misbehave from inside its own process, which needs no root.
//
// A supervisor holds a [Remote], and hands the other end of its socket pair to the child, which calls [Attach].
// That descriptor is the only way in: no setting, variable or port turns a fault on, and a node that was given
// none runs no code of this package. Each message is a whole [Plan], and a node has its first before it binds a
// port or opens a file, so a fault outlasts a restart.
package faults

import (
	"time"

	"github.com/sluicemq/sluice/internal/id"
)

// Plan is all that is wrong with one node.
type Plan struct {
	// Links has an entry for each peer with a fault in either direction.
	Links []Link `json:"links,omitempty"`
	Disk  Disk   `json:"disk"`
	// Unsynced is a folder on the data's file system, in which the node notes what [DropUnsynced] must undo. Only
	// a node whose first plan names one has hooks in its disk.
	Unsynced string `json:"unsynced,omitempty"`
}

// Link is both directions between a node and one peer.
type Link struct {
	Peer    id.Node `json:"peer"`
	Address string  `json:"address"`
	In      Flow    `json:"in"`
	Out     Flow    `json:"out"`
}

// Flow is what happens to the bytes that go one way over a link. The zero value lets them pass.
type Flow struct {
	// Cut holds them until the link is healed.
	Cut   bool          `json:"cut,omitempty"`
	Delay time.Duration `json:"delay,omitempty"`
}

// Disk is what is wrong with a disk. The zero value is a healthy one.
type Disk struct {
	// Full refuses whatever needs room, with ENOSPC. A refused write leaves half of its bytes behind.
	Full bool `json:"full,omitempty"`
	// UsedPercent, if it is not 0, makes the disk say that so much of it is taken. It refuses nothing.
	UsedPercent int `json:"usedPercent,omitempty"`
	// Slow is added to each read, write and sync.
	Slow time.Duration `json:"slow,omitempty"`
	// Stalled blocks every operation until it is healed.
	Stalled bool `json:"stalled,omitempty"`
	// FailWrites, FailSyncs and FailReads give EIO. A write is any change to a file or a name.
	FailWrites bool `json:"failWrites,omitempty"`
	FailSyncs  bool `json:"failSyncs,omitempty"`
	FailReads  bool `json:"failReads,omitempty"`
}

// link returns the zero Link for a peer with no fault.
func (p *Plan) link(peer id.Node) Link {
	for _, l := range p.Links {
		if l.Peer == peer {
			return l
		}
	}
	return Link{}
}

func (p *Plan) linkTo(address string) Link {
	for _, l := range p.Links {
		if l.Address == address {
			return l
		}
	}
	return Link{}
}
