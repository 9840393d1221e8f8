package quorum

import (
	"errors"
	"io"
	"net"
	"testing"

	"github.com/sluicemq/sluice/internal/id"
)

func TestOnlyABlankLogTakesMessagesFromAnotherRecovery(t *testing.T) {
	ours := id.NewRecovery(1)
	for _, test := range []struct {
		caller       id.Recovery
		blank, heard bool
	}{{ours, false, true}, {0, false, false}, {ours ^ 1, false, false}, {0, true, true}} {
		near, far := net.Pipe()
		conn := &acceptedConn{Conn: near, greeted: true, caller: test.caller, streams: &streams{
			lineage: func() (id.Recovery, bool) { return ours, test.blank },
		}}
		written := make(chan error)
		go func() {
			_, err := far.Write([]byte{1})
			written <- errors.Join(err, far.Close())
		}()
		if n, err := conn.Read(make([]byte, 1)); (n == 1) != test.heard || errors.Is(err, io.EOF) == test.heard {
			t.Errorf("%+v: read %d bytes, with %v", test, n, err)
		}
		if err := errors.Join(<-written, near.Close()); err != nil {
			t.Fatal(err)
		}
	}
}
