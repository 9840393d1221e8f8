package membership

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
)

// deadMemory is how long a dead member stays listed.
const deadMemory = time.Hour

// roster keeps the members that memberlist has reported, with the dead ones that memberlist soon forgets.
type roster struct {
	self   string
	logger *slog.Logger

	mu      sync.Mutex
	entries map[string]entry // by memberlist name
	changed chan struct{}
}

type entry struct {
	Member
	name    string
	started int64
	seen    time.Time // when the last news came
}

func newRoster(self string, logger *slog.Logger) *roster {
	return &roster{self: self, logger: logger, entries: map[string]entry{}, changed: make(chan struct{})}
}

func (r *roster) NotifyJoin(n *memberlist.Node)   { r.note(n, true) }
func (r *roster) NotifyUpdate(n *memberlist.Node) { r.note(n, true) }
func (r *roster) NotifyLeave(n *memberlist.Node)  { r.note(n, false) }

func (r *roster) note(n *memberlist.Node, alive bool) {
	c, ok := readCard(n.Meta)
	if !ok {
		return
	}
	member := Member{Node: c.Node, Role: c.Role, PeerAddress: addressIn(n.Name), Disk: c.Disk, Alive: alive}
	r.logger.Debug("gossip has news of a member", "member", n.Name, "alive", alive)

	r.mu.Lock()
	defer r.mu.Unlock()
	r.entries[n.Name] = entry{Member: member, name: n.Name, started: c.Started, seen: time.Now()}
	close(r.changed)
	r.changed = make(chan struct{})
}

// list returns every entry: by node id, and for one id in the order of their claims to it.
func (r *roster) list() []entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.entries, func(_ string, e entry) bool { return !e.Alive && time.Since(e.seen) > deadMemory })
	return slices.SortedFunc(maps.Values(r.entries), func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.Node, b.Node), r.compareClaims(a, b), cmp.Compare(a.name, b.name))
	})
}

// compareClaims orders two holders of one node id. Of the living the older comes first, so that a second
// process started under an id by mistake does not displace the first.
func (r *roster) compareClaims(a, b entry) int {
	byLife := cmp.Or(trueFirst(a.name == r.self, b.name == r.self), trueFirst(a.Alive, b.Alive))
	if a.Alive {
		return cmp.Or(byLife, cmp.Compare(a.started, b.started))
	}
	return cmp.Or(byLife, b.seen.Compare(a.seen))
}

// others returns the peer addresses of the other members that are alive, or of those that are dead.
func (r *roster) others(alive bool) []string {
	var addresses []string
	for _, e := range r.list() {
		if e.name != r.self && e.Alive == alive {
			addresses = append(addresses, e.PeerAddress)
		}
	}
	return addresses
}

func (r *roster) nextChange() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.changed
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}
