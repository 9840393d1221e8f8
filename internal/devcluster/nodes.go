package devcluster

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/sluicemq/sluice/internal/config"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/vfs"
)

// NodesFile is the file in a cluster's folder that lists its nodes. It exists only while the cluster is up.
const NodesFile = "cluster.json"

// State says what a node's process is doing.
type State string

// The states.
const (
	Running State = "running"
	Paused  State = "paused"
	Down    State = "down"
)

// Node describes one node. Scripts rely on its JSON form.
type Node struct {
	ID   id.Node `json:"id"`
	Role id.Role `json:"role"`
	// PID is the node's latest process, which has ended if State is Down.
	PID   int    `json:"pid"`
	Dir   string `json:"dir"`
	GRPC  string `json:"grpc,omitempty"`
	Kafka string `json:"kafka,omitempty"`
	HTTP  string `json:"http"`
	Peer  string `json:"peer"`
	// Log is the file that has the output of all of the node's processes.
	Log   string `json:"log"`
	State State  `json:"state"`
	// Exit says how the process ended, if State is Down.
	Exit string `json:"exit,omitempty"`
}

func (n Node) String() string { return fmt.Sprintf("%s %d", n.Role, n.ID) }

// Nodes returns the brokers and then the controllers, in order of id.
func (c *Cluster) Nodes() []Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.nodes()
}

// GRPCAddresses returns the address of every broker, up or not.
func (c *Cluster) GRPCAddresses() []string { return c.layout.addresses(id.RoleBroker, config.GRPC) }

// KafkaAddresses returns the Kafka address of every broker, up or not.
func (c *Cluster) KafkaAddresses() []string { return c.layout.addresses(id.RoleBroker, config.Kafka) }

// HasUsualPorts reports whether the first broker is where clients look when they are given no address.
func (c *Cluster) HasUsualPorts() bool {
	return c.layout.Nodes[0].Ports[config.GRPC] == c.layout.Nodes[0].usualPort(config.GRPC)
}

func (c *Cluster) nodes() []Node {
	var nodes []Node
	for _, place := range c.layout.Nodes {
		nodes = append(nodes, c.describe(place))
	}
	return nodes
}

func (c *Cluster) describe(p place) Node {
	name := filepath.Join(c.dir, fmt.Sprintf("%s-%d", p.Role, p.ID))
	n := Node{
		ID: p.ID, Role: p.Role, Dir: name, Log: name + ".out", State: Down,
		GRPC: p.address(config.GRPC), Kafka: p.address(config.Kafka),
		HTTP: p.address(config.HTTP), Peer: p.address(config.Peer),
	}
	if latest := c.processes[p.ID]; latest != nil {
		n.PID, n.State = latest.cmd.Process.Pid, latest.state
		if n.State == Down {
			n.Exit = latest.cmd.ProcessState.String()
		}
	}
	return n
}

// note records a change of state. The caller holds mu.
func (c *Cluster) note(p *process, state State) error {
	p.state = state
	if c.phase != serving {
		return nil
	}
	if c.changed != nil {
		c.changed(c.describe(p.place))
	}
	return c.publish()
}

// publish replaces cluster.json. It syncs nothing, because the file means nothing after a power cut.
func (c *Cluster) publish() error {
	data, err := json.MarshalIndent(map[string][]Node{"nodes": c.nodes()}, "", "  ")
	if err != nil {
		return err
	}
	path := filepath.Join(c.dir, NodesFile)
	if err := os.WriteFile(path+vfs.TempSuffix, append(data, '\n'), 0o644); err != nil {
		return err
	}
	return os.Rename(path+vfs.TempSuffix, path)
}
