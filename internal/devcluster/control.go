package devcluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/sluicemq/sluice/internal/id"
)

const (
	socketFile = "supervisor.sock"
	// maxSocketPath is the longest path of a Unix socket that both Linux and macOS take.
	maxSocketPath = 103
	// maxMessage bounds a request and its reply, each of which is one JSON object.
	maxMessage     = 1 << 20
	requestTimeout = 10 * time.Second
)

// Action is something that a supervisor can be asked to do to a node.
type Action string

// The actions, each named after the method of [Cluster] that does it.
const (
	ActionKill   Action = "kill"
	ActionStop   Action = "stop"
	ActionPause  Action = "pause"
	ActionResume Action = "resume"
	ActionStart  Action = "start"

	actionLinks Action = "links"
)

type request struct {
	Action Action  `json:"action"`
	Node   id.Node `json:"node"`
	Border Border  `json:"border"`
	Flow   Flow    `json:"flow"`
}

type reply struct {
	Node  Node         `json:"node"`
	Links []FaultyLink `json:"links"`
	Error string       `json:"error,omitempty"`
}

// Ask has the supervisor of the cluster in dir act on a node, and returns the node as it is afterwards.
func Ask(ctx context.Context, dir string, action Action, node id.Node) (Node, error) {
	answer, err := ask(ctx, dir, request{Action: action, Node: node})
	return answer.Node, err
}

// AskLinks has the supervisor of the cluster in dir give a flow to the links across a border, and returns all that
// are faulty afterwards. A border with nothing inside heals every link.
func AskLinks(ctx context.Context, dir string, border Border, flow Flow) ([]FaultyLink, error) {
	answer, err := ask(ctx, dir, request{Action: actionLinks, Border: border, Flow: flow})
	return answer.Links, err
}

func ask(ctx context.Context, dir string, asked request) (reply, error) {
	conn, err := dialSupervisor(ctx, dir)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
		return reply{}, fmt.Errorf("no cluster is running in %q; start one with sluice dev, or name its folder with --dir", dir)
	}
	if err != nil {
		return reply{}, fmt.Errorf("cannot reach the cluster in %q: %w", dir, err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	var answer reply
	if err = json.NewEncoder(conn).Encode(asked); err == nil {
		err = json.NewDecoder(io.LimitReader(conn, maxMessage)).Decode(&answer)
	}
	switch {
	case ctx.Err() != nil:
		return reply{}, ctx.Err()
	case err != nil:
		return reply{}, fmt.Errorf("the cluster in %q ended before it answered: %w", dir, err)
	case answer.Error != "":
		return reply{}, errors.New(answer.Error)
	}
	return answer, nil
}

func dialSupervisor(ctx context.Context, dir string) (net.Conn, error) {
	path, err := filepath.EvalSymlinks(filepath.Join(dir, socketFile))
	if err != nil {
		return nil, err
	}
	return new(net.Dialer).DialContext(ctx, "unix", path)
}

// controlSocket is where a supervisor takes requests.
type controlSocket struct {
	listener net.Listener
	path     string
	overflow string // the folder that holds the socket if path is only a link to it
	end      context.CancelFunc
	tasks    sync.WaitGroup
}

func listenForActions(c *Cluster) (*controlSocket, error) {
	s := &controlSocket{}
	ctx, end := context.WithCancel(context.Background())
	s.end = end
	if err := s.bind(c.dir); err != nil {
		s.close()
		return nil, fmt.Errorf("cannot open the supervisor's socket: %w", err)
	}
	s.tasks.Go(func() {
		for {
			conn, err := s.listener.Accept()
			if err != nil {
				return
			}
			s.tasks.Go(func() { c.answer(ctx, conn) })
		}
	})
	return s, nil
}

// bind makes the socket in dir. If that path is too long, or its file system has no sockets, it makes the socket
// in a private temporary folder and leaves a link to it.
func (s *controlSocket) bind(dir string) (err error) {
	if dir, err = filepath.EvalSymlinks(dir); err != nil {
		return err
	}
	s.path = filepath.Join(dir, socketFile)
	_ = os.Remove(s.path) // left by a supervisor that was killed; we hold the folder's lock
	if len(s.path) <= maxSocketPath {
		if s.listener, err = net.Listen("unix", s.path); err == nil {
			return os.Chmod(s.path, 0o600)
		}
	}
	if s.overflow, err = os.MkdirTemp("/tmp", "sluice-"); err != nil { // TMPDIR may be too long as well
		return err
	}
	short := filepath.Join(s.overflow, socketFile)
	if s.listener, err = net.Listen("unix", short); err != nil {
		return err
	}
	return os.Symlink(short, s.path)
}

func (s *controlSocket) close() {
	s.end()
	if s.listener != nil {
		_ = s.listener.Close()
	}
	s.tasks.Wait()
	if s.overflow != "" {
		_, _ = os.Remove(s.path), os.Remove(s.overflow)
	}
}

func (c *Cluster) answer(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	var asked request
	_ = conn.SetReadDeadline(time.Now().Add(requestTimeout))
	if json.NewDecoder(io.LimitReader(conn, maxMessage)).Decode(&asked) != nil {
		return
	}
	var answer reply
	if err := c.act(ctx, asked); err != nil {
		answer.Error = err.Error()
	}
	for _, n := range c.Nodes() {
		if n.ID == asked.Node {
			answer.Node = n
		}
	}
	answer.Links = c.FaultyLinks()
	_ = json.NewEncoder(conn).Encode(answer)
}

func (c *Cluster) act(ctx context.Context, asked request) error {
	switch asked.Action {
	case ActionKill:
		return c.Kill(ctx, asked.Node)
	case ActionStop:
		return c.Stop(ctx, asked.Node)
	case ActionPause:
		return c.Pause(ctx, asked.Node)
	case ActionResume:
		return c.Resume(ctx, asked.Node)
	case ActionStart:
		return c.Start(ctx, asked.Node)
	case actionLinks:
		if len(asked.Border.Inside) == 0 {
			return c.Heal(ctx)
		}
		return c.SetBorder(ctx, asked.Flow, asked.Border)
	default:
		return fmt.Errorf("the running sluice dev cannot %q a node; restart it with this release", asked.Action)
	}
}
