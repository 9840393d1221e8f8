package kafkaapi

import (
	"bytes"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
)

// A server without a broker panics in every connection.
func TestAPanicClosesOnlyItsConnection(t *testing.T) {
	var log bytes.Buffer
	s := New(nil, Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	served := make(chan error)
	go func() { served <- s.Serve(l) }()
	for range 2 {
		conn, err := net.Dial("tcp", l.Addr().String())
		must(t, err)
		_, err = conn.Read(make([]byte, 1))
		equal(t, "read", err, io.EOF)
		must(t, conn.Close())
	}
	must(t, s.Shutdown(t.Context()))
	must(t, <-served)
	equal(t, "panics logged", strings.Count(log.String(), "a Kafka request panicked"), 2)
}
