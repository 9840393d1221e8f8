package id

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
)

// UUID is 16 random bytes that name one thing of kind K. The zero value names nothing.
// As text it is 22 characters of URL-safe base64, as in Kafka.
type UUID[K kind] [16]byte

type kind interface {
	topic | cluster | disk | process
}

type (
	topic   struct{}
	cluster struct{}
	disk    struct{}
	process struct{}
)

type (
	// Topic names one life of a topic.
	Topic = UUID[topic]
	// Cluster names a cluster, from its first Raft entry on.
	Cluster = UUID[cluster]
	// Disk names a data folder. A node that returns with an empty folder has a new one.
	Disk = UUID[disk]
	// Process names one run of a node.
	Process = UUID[process]
)

// New returns a random id, such as New[Topic](). Its text never starts with a dash, so it cannot be taken
// for a flag.
func New[U ~[16]byte]() U {
	var raw [16]byte
	_, _ = rand.Read(raw[:]) // documented never to fail
	raw[0] &= 0x7f
	return U(raw)
}

// FromBytes reads an id from a protobuf field. Anything but 16 bytes gives the zero id.
func FromBytes[U ~[16]byte](b []byte) U {
	if len(b) != 16 {
		return U{}
	}
	return U([16]byte(b))
}

// IsZero reports whether u names nothing.
func (u UUID[K]) IsZero() bool { return u == UUID[K]{} }

// Bytes returns a copy of u for a protobuf field.
func (u UUID[K]) Bytes() []byte { return u[:] }

func (u UUID[K]) String() string { return base64.RawURLEncoding.EncodeToString(u[:]) }

// MarshalText implements [encoding.TextMarshaler].
func (u UUID[K]) MarshalText() ([]byte, error) { return []byte(u.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (u *UUID[K]) UnmarshalText(text []byte) error {
	raw, err := base64.RawURLEncoding.Strict().DecodeString(string(text))
	if err != nil || len(raw) != len(u) {
		return fmt.Errorf("%q is not an id: want 22 characters of URL-safe base64", text)
	}
	copy(u[:], raw)
	return nil
}
