package faults

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"
)

// Flag is the hidden flag by which a supervisor names the descriptor that it has handed to a node.
const Flag = "supervisor-fd"

// Hooks is a node's end of the line to its supervisor.
type Hooks struct {
	line    net.Conn
	current atomic.Pointer[edition]
	gone    chan struct{}
}

// edition is a plan while it is in force.
type edition struct {
	Plan
	replaced chan struct{}
}

// Attach takes over a descriptor that came from [NewRemote], and returns once the first plan is in force.
func Attach(descriptor int) (*Hooks, error) {
	file := os.NewFile(uintptr(descriptor), "supervisor")
	line, err := net.FileConn(file)
	if err != nil {
		return nil, fmt.Errorf("descriptor %d does not come from a supervisor: %w", descriptor, err)
	}
	_ = file.Close() // line has a copy
	return attach(line)
}

func attach(line net.Conn) (*Hooks, error) {
	if !isPair(line) {
		_ = line.Close()
		return nil, errors.New("the descriptor does not come from a supervisor: it is not one end of a socket pair")
	}
	h := &Hooks{line: line, gone: make(chan struct{})}
	plans := json.NewDecoder(line)
	if err := h.receive(plans); err != nil {
		_ = line.Close()
		return nil, fmt.Errorf("the supervisor sent no plan: %w", err)
	}
	go func() {
		defer close(h.gone)
		for h.receive(plans) == nil {
		}
		h.enforce(Plan{}) // nobody is left to heal anything
	}()
	return h, nil
}

// isPair reports whether no other process can have connected to line: only a socket pair has no name at either end.
func isPair(line net.Conn) bool {
	nameless := func(addr net.Addr) bool {
		unix, ok := addr.(*net.UnixAddr)
		return ok && (unix.Name == "" || unix.Name == "@")
	}
	return nameless(line.LocalAddr()) && nameless(line.RemoteAddr())
}

// receive puts the next plan in force, and says so with one byte.
func (h *Hooks) receive(plans *json.Decoder) error {
	var plan Plan
	if err := plans.Decode(&plan); err != nil {
		return err
	}
	h.enforce(plan)
	_, err := h.line.Write([]byte{1})
	return err
}

func (h *Hooks) enforce(plan Plan) {
	if old := h.current.Swap(&edition{Plan: plan, replaced: make(chan struct{})}); old != nil {
		close(old.replaced)
	}
}

// Gone is closed once the supervisor has ended, and every fault with it.
func (h *Hooks) Gone() <-chan struct{} { return h.gone }

// Close ends the line and every fault.
func (h *Hooks) Close() error {
	err := h.line.Close()
	<-h.gone
	return err
}
