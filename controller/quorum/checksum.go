package quorum

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/hashicorp/raft"
)

// Bolt checks none of its values, so an entry is stored with a seal in the field that Raft leaves to its users:
//
//	version: 1 | CRC-32C of the index (8), the term (8), the type (1) and the data: 4, big-endian
//
// An entry with no seal is from a release that wrote none.
const sealVersion = 1

func sealOf(entry *raft.Log) []byte {
	head := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, entry.Index), entry.Term)
	sum := crc32.Checksum(append(head, byte(entry.Type)), castagnoli)
	return binary.BigEndian.AppendUint32([]byte{sealVersion}, crc32.Update(sum, castagnoli, entry.Data))
}

// sealed returns copies, since Raft goes on reading the entries that it stores.
func sealed(entries []*raft.Log) []*raft.Log {
	copies := make([]*raft.Log, len(entries))
	for i, entry := range entries {
		copies[i] = new(*entry)
		copies[i].Extensions = sealOf(entry)
	}
	return copies
}

// readEntry is GetLog with the seal checked and taken off.
func readEntry(log raft.LogStore, index uint64, entry *raft.Log) error {
	*entry = raft.Log{}
	switch err := log.GetLog(index, entry); {
	case errors.Is(err, raft.ErrLogNotFound):
		return raft.ErrLogNotFound // Raft compares it with ==
	case err != nil:
		return fmt.Errorf("entry %d of %s cannot be read: %w", index, logFile, err)
	case entry.Index != index || len(entry.Extensions) > 0 && !bytes.Equal(entry.Extensions, sealOf(entry)):
		return fmt.Errorf("entry %d of %s is damaged", index, logFile)
	}
	entry.Extensions = nil
	return nil
}

// GetLog never returns a damaged entry. One that the snapshot covers counts as missing, so the snapshot is used.
func (s *store) GetLog(index uint64, entry *raft.Log) error {
	err := readEntry(s.BoltStore, index, entry)
	if err != nil && index <= s.snapshots.covered() {
		return raft.ErrLogNotFound
	}
	if err != nil && !errors.Is(err, raft.ErrLogNotFound) && s.damaged != nil {
		s.damaged(err)
	}
	return err
}

// checkEntries reads all that follows the snapshot, where Raft would panic at a failure.
func (s *store) checkEntries(last uint64) error {
	for index := s.snapshots.covered() + 1; index <= last; index++ {
		if err := readEntry(s.BoltStore, index, &raft.Log{}); errors.Is(err, raft.ErrLogNotFound) {
			return fmt.Errorf("entry %d of %s is missing", index, logFile)
		} else if err != nil {
			return err
		}
	}
	return nil
}
