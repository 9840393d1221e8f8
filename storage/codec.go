package storage

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
)

// All that storage writes, apart from segments, has one envelope:
//
//	magic (4 bytes) | version (1 byte) | fields (zigzag varints) | CRC-32C of all before it (4 bytes, big-endian)
const (
	formatVersion = 1
	magicSize     = 4
	checksumSize  = 4
)

// magic names the kind of a file.
type magic string

const (
	checkpointMagic magic = "SLCP"
	indexMagic      magic = "SLIX"
	abortsMagic     magic = "SLAB"
	snapshotMagic   magic = "SLSN"
	damageMagic     magic = "SLDM"
	cleanMagic      magic = "SLCL"
	originMagic     magic = "SLOR"
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	errMalformed   = errors.New("the contents are wrong")
	errNewerFormat = errors.New("written by a newer release of Sluice")
)

type integer interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64
}

type encoder struct{ data []byte }

func newEncoder(m magic) *encoder { return &encoder{append([]byte(m), formatVersion)} }

func put[T integer](e *encoder, v T) { e.data = binary.AppendVarint(e.data, int64(v)) }

func (e *encoder) flag(set bool) {
	if set {
		put(e, 1)
	} else {
		put(e, 0)
	}
}

func (e *encoder) bytes(b []byte) {
	put(e, len(b))
	e.data = append(e.data, b...)
}

func (e *encoder) seal() []byte {
	return binary.BigEndian.AppendUint32(e.data, crc32.Checksum(e.data, castagnoli))
}

// decoder keeps its first error, and gives zeros after it.
type decoder struct {
	data []byte
	err  error
}

func newDecoder(m magic, data []byte) *decoder {
	d := &decoder{}
	body := len(data) - checksumSize
	switch {
	case body <= magicSize:
		d.check(false, "it is cut short")
	case binary.BigEndian.Uint32(data[body:]) != crc32.Checksum(data[:body], castagnoli):
		d.check(false, "its checksum does not match")
	case magic(data[:magicSize]) != m:
		d.check(false, "it is of another kind")
	case data[magicSize] != formatVersion:
		d.err = fmt.Errorf("%w: its format version is %d, and this release reads %d", errNewerFormat, data[magicSize], formatVersion)
	default:
		d.data = data[magicSize+1 : body]
	}
	return d
}

func (d *decoder) check(ok bool, otherwise string) {
	if !ok && d.err == nil {
		d.data, d.err = nil, fmt.Errorf("%w: %s", errMalformed, otherwise)
	}
}

func get[T integer](d *decoder, into *T) {
	v, n := binary.Varint(d.data)
	d.check(n > 0 && int64(T(v)) == v, "a number is out of range")
	if d.err != nil {
		*into = 0
		return
	}
	*into, d.data = T(v), d.data[n:]
}

func (d *decoder) flag() bool {
	var v int
	get(d, &v)
	return v != 0
}

// count reads the length of a list. Each item takes a byte at least, so it is safe to allocate by.
func (d *decoder) count() int {
	var n int
	get(d, &n)
	if d.check(n >= 0 && n <= len(d.data), "a list is longer than the file"); d.err != nil {
		return 0
	}
	return n
}

func (d *decoder) bytes() []byte {
	n := d.count()
	b := d.data[:n]
	d.data = d.data[n:]
	return b
}

func (d *decoder) finish() error {
	d.check(len(d.data) == 0, "bytes are left over")
	return d.err
}
