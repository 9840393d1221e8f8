// Package leaks fails a package's tests if they leave goroutines behind.
//
// goleak alone waits for under half a second. That is less than a library's goroutine may take to run out its own
// timer after a shutdown, or a busy machine to schedule one that is about to end, so it reports leaks that are none.
package leaks

import (
	"fmt"
	"os"
	"time"

	"go.uber.org/goleak"
)

// patience is how long a goroutine may outlive the tests.
const patience = time.Minute

// Main runs the tests and exits. It is the body of a TestMain.
func Main(m goleak.TestingM, ignored ...goleak.Option) {
	status := m.Run()
	if status == 0 {
		if err := find(patience, ignored...); err != nil {
			fmt.Fprintf(os.Stderr, "%s after the tests: %v\n", patience, err)
			status = 1
		}
	}
	os.Exit(status)
}

// find describes the goroutines that are still there after a time, if there are any.
func find(wait time.Duration, ignored ...goleak.Option) error {
	for deadline := time.Now().Add(wait); ; {
		if err := goleak.Find(ignored...); err == nil || !time.Now().Before(deadline) {
			return err
		}
	}
}
