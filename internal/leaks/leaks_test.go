package leaks

import (
	"testing"
	"time"
)

func TestOnlyAGoroutineThatStaysIsALeak(t *testing.T) {
	release := make(chan struct{})
	go func() { <-release }()
	if find(0) == nil {
		t.Error("a blocked goroutine was not reported")
	}
	time.AfterFunc(time.Second, func() { close(release) }) // longer than goleak waits
	if err := find(patience); err != nil {
		t.Errorf("a goroutine that ended by itself was reported: %v", err)
	}
}
