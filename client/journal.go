package client

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/record"
)

const (
	journalVersion = 1
	// maxJournalLine bounds what is read as one entry. The largest record fits, even with every byte escaped.
	maxJournalLine = 512 << 20
)

// JournalEntry is a record that failed, as [WithFailureJournal] has kept it.
type JournalEntry struct {
	// Record can be sent again as it is. It has its time, and its partition if it had got one.
	Record Record
	// MaybeWritten says that sending the record again may make a duplicate.
	MaybeWritten bool
	// Code is the code of the error, or [errcode.None] if it had none. Cause is its text.
	Code     errcode.Code
	Cause    string
	FailedAt time.Time
}

// journalLine is the stored form of an entry: one line of JSON, which carries its own version so that
// programs of different ages can append to one file.
type journalLine struct {
	Version      int             `json:"sluiceJournal"`
	Topic        string          `json:"topic"`
	Partition    *Partition      `json:"partition,omitempty"`
	Priority     string          `json:"priority,omitempty"` // only in place of a partition
	Timestamp    int64           `json:"timestamp"`
	Key          journalBytes    `json:"key"`
	Value        journalBytes    `json:"value"`
	Headers      []journalHeader `json:"headers,omitempty"`
	MaybeWritten bool            `json:"maybeWritten"`
	Code         errcode.Code    `json:"code,omitempty"`
	Cause        string          `json:"cause"`
	FailedAt     time.Time       `json:"failedAt"`
}

type journalHeader struct {
	Key   journalBytes `json:"key"`
	Value journalBytes `json:"value"`
}

// journalBytes is null, a string, or {"base64": "..."} for what is not UTF-8.
type journalBytes []byte

type binaryForm struct {
	Base64 []byte `json:"base64"`
}

func (b journalBytes) MarshalJSON() ([]byte, error) {
	switch {
	case b == nil:
		return []byte("null"), nil
	case utf8.Valid(b):
		return json.Marshal(string(b))
	default:
		return json.Marshal(binaryForm{b})
	}
}

func (b *journalBytes) UnmarshalJSON(text []byte) (err error) {
	if bytes.HasPrefix(text, []byte(`"`)) {
		var s string
		err = json.Unmarshal(text, &s)
		*b = []byte(s)
		return err
	}
	var form binaryForm
	err = json.Unmarshal(text, &form)
	*b = form.Base64
	return err
}

func lineOf(e *ProduceError, now time.Time) journalLine {
	r := e.Record
	line := journalLine{
		Version: journalVersion, Topic: r.Topic, Timestamp: int64(r.timestamp()), Key: r.Key, Value: r.Value,
		MaybeWritten: e.MaybeWritten, Cause: e.Error(), FailedAt: now.UTC(),
	}
	line.Code, _ = errors.AsType[errcode.Code](e)
	if partition, ok := r.Partition.Get(); ok {
		line.Partition = &partition
	} else {
		line.Priority = r.Priority
	}
	for _, h := range r.Headers {
		line.Headers = append(line.Headers, journalHeader{[]byte(h.Key), h.Value})
	}
	return line
}

func parseJournalLine(text []byte) (JournalEntry, error) {
	var line journalLine
	switch err := json.Unmarshal(text, &line); {
	case line.Version > journalVersion:
		return JournalEntry{}, fmt.Errorf("it has format version %d, and this program reads up to %d: use a newer one", line.Version, journalVersion)
	case err != nil:
		return JournalEntry{}, fmt.Errorf("it is damaged, cut off, or not from a failure journal: %w", err)
	case line.Version < 1:
		return JournalEntry{}, errors.New("it is not from a failure journal")
	}
	r := Record{Topic: line.Topic, Priority: line.Priority, Key: line.Key, Value: line.Value, Time: record.Timestamp(line.Timestamp).Time()}
	r.Untimed = r.Time.IsZero()
	if line.Partition != nil {
		r.Partition = InPartition(*line.Partition)
	}
	for _, h := range line.Headers {
		r.Headers = append(r.Headers, Header{Key: string(h.Key), Value: h.Value})
	}
	return JournalEntry{Record: r, MaybeWritten: line.MaybeWritten, Code: line.Code, Cause: line.Cause, FailedAt: line.FailedAt}, nil
}

// ReadJournal yields the entries of a failure journal, oldest first. A line that cannot be understood, such as
// one that a crash cut off, yields an error with its number, and the caller may go on to the next.
func ReadJournal(r io.Reader) iter.Seq2[JournalEntry, error] {
	return func(yield func(JournalEntry, error) bool) {
		lines := bufio.NewScanner(r)
		lines.Buffer(nil, maxJournalLine)
		for number := 1; lines.Scan(); number++ {
			if len(bytes.TrimSpace(lines.Bytes())) == 0 {
				continue
			}
			entry, err := parseJournalLine(lines.Bytes())
			if err != nil {
				err = fmt.Errorf("line %d: %w", number, err)
			}
			if !yield(entry, err) {
				return
			}
		}
		if err := lines.Err(); err != nil {
			yield(JournalEntry{}, fmt.Errorf("read the failure journal: %w", err))
		}
	}
}

// journal appends to a failure journal. A nil journal keeps nothing.
type journal struct {
	mu      sync.Mutex
	file    *os.File
	torn    bool  // the file may end inside a line
	failure error // the first, for close
	closed  bool
}

func openJournal(path string) (*journal, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, fmt.Errorf("open the failure journal: %w", err)
	}
	j := &journal{file: file}
	if info, err := file.Stat(); err == nil && info.Size() > 0 {
		var last [1]byte
		_, err = file.ReadAt(last[:], info.Size()-1)
		j.torn = err != nil || last[0] != '\n'
	} else if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_ = dir.Sync() // not every system can, and the file is usable without
		_ = dir.Close()
	}
	return j, nil
}

func (j *journal) append(failures []*ProduceError) error {
	if j == nil {
		return nil
	}
	text := bytes.NewBufferString("\n")
	encoder, now := json.NewEncoder(text), time.Now()
	var err error
	for _, f := range failures {
		err = errors.Join(err, encoder.Encode(lineOf(f, now)))
	}

	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.torn {
		text.Next(1)
	}
	if err == nil {
		_, err = j.file.Write(text.Bytes())
	}
	if err == nil {
		err = j.file.Sync()
	}
	if j.torn = err != nil; err == nil {
		return nil
	}
	err = fmt.Errorf("the failure journal could not be written: %w", err)
	if j.failure == nil {
		j.failure = err
	}
	return err
}

func (j *journal) close() error {
	if j == nil {
		return nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.closed {
		return nil
	}
	j.closed = true
	return errors.Join(j.failure, j.file.Close())
}
