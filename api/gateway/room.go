package gateway

import (
	"sync"

	"github.com/sluicemq/sluice/auth"
)

// room bounds the weight of the calls in progress. One principal may have three quarters of it, which leaves some to the
// others. Anonymous callers cannot be told apart, and share all of it.
type room struct {
	size int64

	mu   sync.Mutex
	used int64
	held map[auth.Principal]int64
}

func newRoom(size int64) *room { return &room{size: size, held: map[auth.Principal]int64{}} }

// enter reports whether there was room. If so, the call must leave.
func (r *room) enter(p auth.Principal, weight int64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.used+weight > r.size || p != auth.Anonymous && r.held[p]+weight > r.size/4*3 {
		return false
	}
	r.used += weight
	r.held[p] += weight
	return true
}

func (r *room) leave(p auth.Principal, weight int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.used -= weight
	if r.held[p] -= weight; r.held[p] == 0 {
		delete(r.held, p)
	}
}
