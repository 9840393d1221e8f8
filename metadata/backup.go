package metadata

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"time"
)

// A backup's file is, with numbers big-endian:
//
//	"SLMB" | version: 1 | when it was taken, in Unix milliseconds: 8 | the image | CRC-32C of all before it: 4
const (
	backupMagic   = "SLMB"
	backupVersion = 1
	backupHeader  = len(backupMagic) + 1 + 8
	// MaxBackupSize is well above the backup of the largest cluster.
	MaxBackupSize = 4 * MaxEntrySize
)

// Backup is an image that is kept outside the cluster.
type Backup struct {
	Image *Image
	Taken time.Time
}

// Marshal returns the backup's file.
func (b Backup) Marshal() []byte {
	data := binary.BigEndian.AppendUint64(append([]byte(backupMagic), backupVersion), uint64(b.Taken.UnixMilli()))
	data = append(data, b.Image.Marshal()...)
	return binary.BigEndian.AppendUint32(data, backupSum(data))
}

// UnmarshalBackup reads what [Backup.Marshal] wrote, in this release or an earlier one.
func UnmarshalBackup(data []byte) (Backup, error) {
	end := len(data) - crc32.Size
	switch {
	case !bytes.HasPrefix(data, []byte(backupMagic)):
		return Backup{}, errors.New("it is not a backup of Sluice's metadata")
	case end < backupHeader || backupSum(data[:end]) != binary.BigEndian.Uint32(data[end:]):
		return Backup{}, errors.New("the backup is damaged or cut short")
	case data[len(backupMagic)] != backupVersion:
		return Backup{}, fmt.Errorf("the backup has format version %d, and this release reads %d; run a newer release", data[len(backupMagic)], backupVersion)
	}
	image, err := Unmarshal(data[backupHeader:end])
	return Backup{image, time.UnixMilli(int64(binary.BigEndian.Uint64(data[len(backupMagic)+1:])))}, err
}

func backupSum(data []byte) uint32 { return crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)) }
