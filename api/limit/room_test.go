package limit

import (
	"testing"

	"github.com/sluicemq/sluice/auth"
)

func TestOneUserLeavesRoomForOthers(t *testing.T) {
	r := NewRoom(4)
	if !r.Enter("User:a", 3) || r.Enter("User:a", 1) || !r.Enter("User:b", 1) || r.Enter("User:c", 1) {
		t.Error("a user should get three quarters, and another the rest")
	}
	r.Leave("User:a", 3)
	r.Leave("User:b", 1)
	if len(r.held) != 0 || !r.Enter(auth.Anonymous, 4) {
		t.Error("anonymous callers should get all that was given back")
	}
}
