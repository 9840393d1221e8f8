package certs

import (
	"bytes"
	"fmt"
	"io"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// DeclineWithAlert is for protocols that cannot carry a text before their first answer. It sends TLS's fatal alert
// "protocol version". franz-go recognises that, and librdkafka, which waits for an eighth byte, asks its user whether
// the listener is for TLS.
func DeclineWithAlert(_ io.Reader, out io.Writer) {
	_, _ = out.Write([]byte{alertRecord, 3, 3, 0, 2, 2, 70})
}

// DeclineHTTP answers with status 400.
func DeclineHTTP(_ io.Reader, out io.Writer) {
	const body = NeedsTLS + "; use https://\n"
	fmt.Fprintf(out, "HTTP/1.1 400 Bad Request\r\nContent-Type: text/plain\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
}

// DeclineGRPC fails every call with UNAUTHENTICATED and [NeedsTLS], which any gRPC client shows to its user.
func DeclineGRPC(in io.Reader, out io.Writer) {
	preface := make([]byte, len(http2.ClientPreface))
	if _, err := io.ReadFull(in, preface); err != nil || string(preface) != http2.ClientPreface {
		DeclineHTTP(in, out)
		return
	}
	var status bytes.Buffer
	encoder := hpack.NewEncoder(&status)
	for _, field := range [][2]string{{":status", "200"}, {"content-type", "application/grpc"}, {"grpc-status", "16"}, {"grpc-message", NeedsTLS}} {
		_ = encoder.WriteField(hpack.HeaderField{Name: field[0], Value: field[1], Sensitive: true}) // so that it can be sent again
	}
	framer := http2.NewFramer(out, in)
	framer.SetMaxReadFrameSize(recordBytes)
	for err := framer.WriteSettings(); err == nil; {
		var frame http2.Frame
		frame, err = framer.ReadFrame()
		switch frame := frame.(type) {
		case *http2.SettingsFrame:
			if !frame.IsAck() {
				err = framer.WriteSettingsAck()
			}
		case *http2.HeadersFrame:
			err = framer.WriteHeaders(http2.HeadersFrameParam{StreamID: frame.StreamID, BlockFragment: status.Bytes(), EndHeaders: true, EndStream: true})
		}
	}
}
