package group

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/coordinator"
	"github.com/sluicemq/sluice/record"
)

// formatStory made testdata/format1/log. It uses every kind of record and every field.
const formatStory = `topic a 4
	commit - group=plain offsets=a0:5,a1:6
	forget group=plain partitions=a1
	commit - group=plain offsets=a2:7 txn=7
	marker 7 commit
	commit - group=plain offsets=a3:8 txn=8
	join x new group=classic instance=one protocols=range,sticky topics=a
	sync x group=classic epoch=1 give=x:all
	join y new group=classic
	leave y group=classic
	poll p instance=two topics=a rack=r
	poll p epoch=2 rack=s
	poll p epoch=-2 instance=two
	enrol x pattern=a|b assignor=uniform option=copartition:true
	enrol y topics=a
	enrol z topics=a
	quit y`

func storedLog(t *testing.T) []byte {
	log, err := os.ReadFile("testdata/format1/log")
	if err != nil {
		t.Fatal(err)
	}
	return log
}

func TestFormat1StillLoads(t *testing.T) {
	want, err := os.ReadFile("testdata/format1/state")
	m := New(testConfig)
	if err == nil {
		err = coordinator.Replay(m, storedLog(t))
	}
	if got := dump(m); err != nil || got != string(want) {
		t.Errorf("the log gives %v and\n%s\nwant\n%s", err, got, want)
	}
}

// Compaction would keep an old record for ever if its key were now spelled otherwise.
func TestKeysAreSpelledAsInFormat1(t *testing.T) {
	s, stored := newStory(t), storedLog(t)
	for event := range strings.Lines(formatStory) {
		s.play(event)
	}
	for _, batch := range s.log {
		for _, r := range recordsOf(batch) {
			if !bytes.Contains(stored, r.Key) {
				t.Errorf("the stored log has no key %q", r.Key)
			}
		}
	}
}

func TestRecordsOfALaterReleaseAreRefused(t *testing.T) {
	for key, want := range map[string]string{"\x02\x0a\x01g": "format 2", "\x01\x0a\x01g\x7a\x00": "a kind of record"} {
		err := coordinator.Replay(New(testConfig), record.Build(record.Record{Key: []byte(key), Value: []byte{1}}))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the key %q gives %v, want %q", key, err, want)
		}
	}
}
