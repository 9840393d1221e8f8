package buffer

// Slice is a part of a buffer, with one reference to that buffer.
type Slice struct {
	Data  []byte
	Owner *Buffer
}

// Release drops the slice's reference.
func (s Slice) Release() { s.Owner.Release() }

// Chain is a run of bytes that lies in several buffers, with one reference for each part.
type Chain []Slice

// Len returns the number of bytes in the chain.
func (c Chain) Len() int {
	n := 0
	for _, s := range c {
		n += len(s.Data)
	}
	return n
}

// AppendTo appends a copy of the chain's bytes to dst.
func (c Chain) AppendTo(dst []byte) []byte {
	for _, s := range c {
		dst = append(dst, s.Data...)
	}
	return dst
}

// Release drops every reference, and returns the chain emptied for reuse.
func (c Chain) Release() Chain {
	for _, s := range c {
		s.Release()
	}
	clear(c)
	return c[:0]
}
