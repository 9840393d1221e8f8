package gateway

import (
	"fmt"
	"strings"
	"testing"
)

func TestPanicOfOneWriterReachesTheCall(t *testing.T) {
	defer func() {
		if cause := fmt.Sprint(recover()); !strings.Contains(cause, "the cause") {
			t.Errorf("recovered %q", cause)
		}
	}()
	inParallel([]*share{{}, {partition: 1}}, func(s *share) {
		if s.partition == 1 {
			panic("the cause")
		}
	})
}
