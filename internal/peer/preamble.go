package peer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/sluicemq/sluice/internal/certs"
	"github.com/sluicemq/sluice/internal/id"
)

// Protocol is what a connection carries. The numbers are on the wire.
type Protocol uint8

const (
	// noProtocol asks only for an answer; in an answer, it declines.
	noProtocol Protocol = 0
	// Control is gRPC from brokers to controllers.
	Control Protocol = 1
	// Raft is consensus between controllers.
	Raft Protocol = 2
	// Fetch is replication from leaders to followers.
	Fetch Protocol = 3
	// Gossip is membership between all nodes.
	Gossip Protocol = 4
	// Transactions is checks and markers between brokers.
	Transactions Protocol = 5
	// Forward is gRPC from a broker to a broker, for one of its clients.
	Forward Protocol = 6
	// Lag is questions from a group's coordinator to the leaders of its partitions.
	Lag Protocol = 7
)

func (p Protocol) String() string {
	switch p {
	case noProtocol:
		return "no protocol"
	case Control:
		return "control"
	case Raft:
		return "raft"
	case Fetch:
		return "fetch"
	case Gossip:
		return "gossip"
	case Transactions:
		return "transactions"
	case Forward:
		return "forward"
	case Lag:
		return "lag"
	default:
		return fmt.Sprintf("protocol %d", uint8(p))
	}
}

// MaxClusterName is the most bytes that a cluster name may have.
const MaxClusterName = 255

// ErrStranger marks a dial that reached something other than a node of this cluster. Trying again does not
// help: an address, the cluster name or a certificate is wrong.
var ErrStranger = errors.New("not a peer of this cluster")

const (
	magic      = "SLUP"
	version    = 1
	headerSize = 11
)

// preamble is the first thing that each side of a connection sends. Every version keeps this layout, so
// that a mismatch can be named:
//
//	"SLUP" | version: 1 | protocol: 1 | node: 4, big-endian | length: 1 | cluster name
type preamble struct {
	version  uint8
	protocol Protocol
	node     id.Node
	cluster  string
}

func (p preamble) write(w io.Writer) error {
	b := append([]byte(magic), p.version, byte(p.protocol))
	b = binary.BigEndian.AppendUint32(b, uint32(p.node))
	b = append(b, byte(len(p.cluster)))
	_, err := w.Write(append(b, p.cluster...))
	return err
}

// readPreamble reads no byte past the preamble's end.
func readPreamble(r io.Reader) (preamble, error) {
	var header [headerSize]byte
	if n, err := io.ReadFull(r, header[:]); certs.Begins(header[:n]) {
		return preamble{}, errSpeaksTLS
	} else if err != nil {
		return preamble{}, err
	}
	if string(header[:len(magic)]) != magic {
		return preamble{}, fmt.Errorf("%w: it began with %q, as no Sluice peer port does", ErrStranger, header[:])
	}
	name := make([]byte, header[10])
	if _, err := io.ReadFull(r, name); err != nil {
		return preamble{}, err
	}
	return preamble{
		version:  header[4],
		protocol: Protocol(header[5]),
		node:     id.Node(binary.BigEndian.Uint32(header[6:])),
		cluster:  string(name),
	}, nil
}

// agrees says why the sender of p cannot talk to the sender of other, if it cannot.
func (p preamble) agrees(other preamble) error {
	switch {
	case other.version != p.version:
		return fmt.Errorf("%w: node %d speaks peer version %d, and this node %d",
			ErrStranger, other.node, other.version, p.version)
	case other.cluster != p.cluster:
		return fmt.Errorf("%w: node %d has cluster.name %q, and this node %q",
			ErrStranger, other.node, other.cluster, p.cluster)
	}
	return nil
}
