// Package dnstest is a name server in memory, for tests of names that appear late, go stale or stand for many nodes.
package dnstest

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"

	"golang.org/x/net/dns/dnsmessage"
)

// Zone holds IPv4 addresses by name. The zero value is empty.
type Zone struct {
	mu    sync.Mutex
	names map[string][]string
}

// Set makes a name stand for the addresses. With none, it does not exist.
func (z *Zone) Set(name string, ips ...string) {
	z.mu.Lock()
	defer z.mu.Unlock()
	if z.names == nil {
		z.names = map[string][]string{}
	}
	z.names[name] = ips
}

// Resolver returns a resolver that asks the zone, and sends nothing over any network.
func (z *Zone) Resolver() *net.Resolver {
	return &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		go z.serve(far) // ends when the resolver closes its side, if not before
		return near, nil
	}}
}

// serve answers one question, framed as over TCP.
func (z *Zone) serve(conn net.Conn) {
	defer conn.Close()
	var size uint16
	if binary.Read(conn, binary.BigEndian, &size) != nil {
		return
	}
	query := make([]byte, size)
	var message dnsmessage.Message
	if _, err := io.ReadFull(conn, query); err != nil || message.Unpack(query) != nil {
		return
	}
	z.answer(&message)
	if reply, err := message.Pack(); err == nil {
		_, _ = conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...))
	}
}

func (z *Zone) answer(message *dnsmessage.Message) {
	z.mu.Lock()
	defer z.mu.Unlock()
	question := message.Questions[0]
	ips := z.names[strings.TrimSuffix(question.Name.String(), ".")]
	message.Response, message.Authoritative = true, true
	if len(ips) == 0 {
		message.RCode = dnsmessage.RCodeNameError
	}
	if question.Type != dnsmessage.TypeA {
		return
	}
	for _, ip := range ips {
		message.Answers = append(message.Answers, dnsmessage.Resource{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class},
			Body:   &dnsmessage.AResource{A: netip.MustParseAddr(ip).As4()},
		})
	}
}
