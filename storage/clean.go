package storage

import (
	"errors"
	iofs "io/fs"
	"path/filepath"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/record"
)

// cleanMarker says that a broker shut down with all of its logs synced, and how long each was.
type cleanMarker struct {
	epoch id.BrokerEpoch
	logs  []markedLog // those that are not empty
}

type markedLog struct {
	partition id.TopicPartition
	end       record.Offset
}

func (m cleanMarker) encode() []byte {
	e := newEncoder(cleanMagic)
	put(e, m.epoch)
	put(e, len(m.logs))
	for _, l := range m.logs {
		e.bytes(l.partition.Topic[:])
		put(e, l.partition.Partition)
		put(e, l.end)
	}
	return e.seal()
}

func decodeCleanMarker(data []byte) (m cleanMarker, err error) {
	d := newDecoder(cleanMagic, data)
	get(d, &m.epoch)
	m.logs = make([]markedLog, d.count())
	for i := range m.logs {
		l := &m.logs[i]
		l.partition.Topic = id.FromBytes[id.Topic](d.bytes())
		get(d, &l.partition.Partition)
		get(d, &l.end)
	}
	return m, d.finish()
}

func (s *Store) leaveCleanMarker(epoch id.BrokerEpoch) error {
	m := cleanMarker{epoch: epoch}
	for _, l := range s.Logs() {
		if end := l.End(); end > 0 {
			m.logs = append(m.logs, markedLog{l.partition, end})
		}
	}
	return vfs.WriteAtomic(s.fs, filepath.Join(s.root, cleanFile), m.encode())
}

// takeCleanMarker removes the marker for good, so that a crash of this process cannot pass for a clean end.
// One that is missing or wrong comes back as the zero value.
func (s *Store) takeCleanMarker() (cleanMarker, error) {
	path := filepath.Join(s.root, cleanFile)
	data, err := vfs.ReadFile(s.fs, path)
	if errors.Is(err, iofs.ErrNotExist) {
		// The last process may have removed it and ended before that was synced.
		return cleanMarker{}, s.fs.SyncDir(s.root)
	}
	if err == nil {
		err = s.fs.Remove(path)
	}
	if err != nil {
		return cleanMarker{}, err
	}
	m, err := decodeCleanMarker(data)
	if err != nil {
		s.logger.Warn("Ignoring the clean-shutdown marker", "file", path, "error", err)
		m = cleanMarker{}
	}
	return m, s.fs.SyncDir(s.root)
}

func (s *Store) matches(m cleanMarker) bool {
	for _, marked := range m.logs {
		if l := s.logs[marked.partition]; l == nil || l.End() != marked.end {
			s.logger.Warn("A log is not as the last shutdown left it", "partition", marked.partition, "end_then", marked.end)
			return false
		}
	}
	return true
}
