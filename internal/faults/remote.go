package faults

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"sync"
	"syscall"
)

// Remote is a supervisor's end of the line to one process. It is safe for concurrent use.
type Remote struct {
	line   net.Conn
	posted chan struct{} // holds a token while next is unsent
	closed chan struct{}
	sender sync.WaitGroup

	mu      sync.Mutex
	next    Plan
	inForce chan struct{} // closed once next is in force
}

// NewRemote returns a line that carries first, and its far end, which the caller gives to the child and closes.
func NewRemote(first Plan) (*Remote, *os.File, error) {
	near, far, err := socketPair()
	if err != nil {
		return nil, nil, fmt.Errorf("cannot make a socket pair: %w", err)
	}
	defer near.Close()
	line, err := net.FileConn(near)
	if err != nil {
		_ = far.Close()
		return nil, nil, err
	}
	r := &Remote{line: line, posted: make(chan struct{}, 1), closed: make(chan struct{}), inForce: make(chan struct{})}
	r.Send(first)
	r.sender.Go(r.run)
	return r, far, nil
}

func socketPair() (near, far *os.File, err error) {
	syscall.ForkLock.RLock() // macOS cannot make them close-on-exec from the start
	defer syscall.ForkLock.RUnlock()
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	syscall.CloseOnExec(ends[0])
	syscall.CloseOnExec(ends[1])
	return os.NewFile(uintptr(ends[0]), "node"), os.NewFile(uintptr(ends[1]), "supervisor"), nil
}

// Send never blocks. The channel is closed once this plan or a later one is in force, which takes a process that
// runs.
func (r *Remote) Send(plan Plan) <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.next = plan
	select {
	case r.posted <- struct{}{}:
	default:
	}
	return r.inForce
}

func (r *Remote) run() {
	for {
		select {
		case <-r.posted:
		case <-r.closed:
			return
		}
		r.mu.Lock()
		plan, inForce := r.next, r.inForce
		r.inForce = make(chan struct{})
		r.mu.Unlock()
		if json.NewEncoder(r.line).Encode(plan) != nil {
			return
		}
		if _, err := r.line.Read(make([]byte, 1)); err != nil {
			return
		}
		close(inForce)
	}
}

// Close ends the line. It may be called once.
func (r *Remote) Close() error {
	close(r.closed)
	err := r.line.Close()
	r.sender.Wait()
	return err
}
