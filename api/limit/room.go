package limit

import (
	"sync"

	"github.com/sluicemq/sluice/auth"
)

// Room bounds the weight of the calls in progress. One principal may have three quarters of it, which leaves some to the
// others. Anonymous callers cannot be told apart, and share all of it.
type Room struct {
	size int64

	mu   sync.Mutex
	used int64
	held map[auth.Principal]int64
}

// NewRoom returns an empty room.
func NewRoom(size int64) *Room { return &Room{size: size, held: map[auth.Principal]int64{}} }

// Enter reports whether there was room. If so, the call must leave.
func (r *Room) Enter(p auth.Principal, weight int64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.used+weight > r.size || p != auth.Anonymous && r.held[p]+weight > r.size/4*3 {
		return false
	}
	r.used += weight
	r.held[p] += weight
	return true
}

// Leave gives back what Enter took.
func (r *Room) Leave(p auth.Principal, weight int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.used -= weight
	if r.held[p] -= weight; r.held[p] == 0 {
		delete(r.held, p)
	}
}
