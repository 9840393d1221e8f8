package client_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/client/internal/fake"
	"github.com/sluicemq/sluice/errcode"
)

func TestJournalKeepsFailedRecordsForReplay(t *testing.T) {
	story(t, []int32{1, 2}, func(w *world) {
		path := filepath.Join(w.TempDir(), "failed.jsonl")
		w.must(os.WriteFile(path, []byte(`{"sluiceJournal":1,"topic":"cut of`), 0o600))
		p := w.producer(client.WithFailureJournal(path), client.WithRetries(0))
		w.Script(inPartition(1, fake.Verdict{Answer: errcode.RequestTimedOut}))
		odd := client.Record{
			Topic: topic, Partition: client.InPartition(1), Key: []byte{}, Value: []byte("\xff\n"), Time: time.UnixMilli(7),
			Headers: []client.Header{{Key: "\xfe", Value: []byte("é\n")}, {Key: "null"}},
		}
		homeless := client.Record{Topic: "missing", Time: time.UnixMilli(8)}
		w.send(p, to(0, "fine"))
		unknown, refused := w.result(p.SendAsync(w.ctx, odd)), p.Post(w.ctx, homeless)

		text, err := os.ReadFile(path) // before Close: a failure is kept before it is reported
		w.must(err)
		var entries []client.JournalEntry
		var damage []string
		for entry, err := range client.ReadJournal(bytes.NewReader(text)) {
			if entry.FailedAt = (time.Time{}); err != nil {
				damage = append(damage, err.Error())
			} else {
				entries = append(entries, entry)
			}
		}
		w.equal(damage, []string{"line 1: it is damaged, cut off, or not from a failure journal: unexpected end of JSON input"})
		w.equal(entries, []client.JournalEntry{
			{Record: odd, MaybeWritten: true, Code: errcode.RequestTimedOut, Cause: unknown.Error()},
			{Record: homeless, Code: errcode.UnknownTopicOrPartition, Cause: refused.Error()},
		})
		w.must(p.Close(w.ctx))

		_, err = w.client.NewProducer(client.WithFailureJournal(filepath.Join(w.TempDir(), "no", "such", "folder")))
		w.is(err, os.ErrNotExist)
	})
}

func TestJournalOfAnotherKindIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		`{"sluiceJournal":2,"topic":7}`: "line 1: it has format version 2, and this program reads up to 1: use a newer one",
		"\n" + `{"topic":"orders"}`:     "line 2: it is not from a failure journal",
	} {
		var got error
		for _, err := range client.ReadJournal(strings.NewReader(text)) {
			got = err
		}
		if got == nil || got.Error() != want {
			t.Errorf("%s gives %v, want %s", text, got, want)
		}
	}
}
