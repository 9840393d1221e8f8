package grpcapi

import (
	"cmp"
	"errors"
	"io"
	"net"
	"syscall"

	"google.golang.org/grpc/mem"
)

// readyRead takes a buffer only when there is something to read, as gRPC does by itself for a bare TCP connection. Over
// TLS it has to wait with the buffer.
type readyRead struct {
	conn    net.Conn
	raw     syscall.RawConn
	attempt func(fd uintptr) bool // try, bound once so that a read allocates nothing

	size   int
	pool   mem.BufferPool
	buffer *[]byte
	n      int
	err    error
}

func (r *readyRead) bind(conn net.Conn) {
	r.conn, r.attempt = conn, r.try
	if plain, ok := conn.(syscall.Conn); ok {
		r.raw, _ = plain.SyscallConn() // without it, reads wait with their buffer
	}
}

// read returns a buffer from the pool unless it fails.
func (r *readyRead) read(size int, pool mem.BufferPool) (*[]byte, int, error) {
	r.size, r.pool = size, pool
	if r.raw == nil {
		r.buffer = pool.Get(size)
		r.n, r.err = r.conn.Read(*r.buffer)
	} else if err := r.raw.Read(r.attempt); err != nil {
		return nil, 0, err
	} else if r.n == 0 && r.err == nil {
		r.err = io.EOF
	}
	buffer := r.buffer
	if r.buffer = nil; r.n > 0 {
		return buffer, r.n, nil // an error that came with the bytes comes again
	}
	pool.Put(buffer)
	return nil, 0, cmp.Or(r.err, io.ErrNoProgress)
}

func (r *readyRead) try(fd uintptr) (done bool) {
	r.buffer = r.pool.Get(r.size)
	for r.err = syscall.EINTR; errors.Is(r.err, syscall.EINTR); {
		r.n, r.err = syscall.Read(int(fd), *r.buffer)
	}
	if errors.Is(r.err, syscall.EAGAIN) {
		r.pool.Put(r.buffer)
		r.buffer = nil
		return false
	}
	return true
}
