package client_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/record"
)

func TestOffsetResetReportsWhatItSkips(t *testing.T) {
	for reset, want := range map[string]struct{ first, skips, second string }{
		"earliest": {"a b c", "skipped 3 to 4", "e"},
		"latest":   {"c", "skipped 0 to 2, skipped 3 to 5", ""},
	} {
		t.Run(reset, func(t *testing.T) {
			story(t, []int32{2}, func(w *world) {
				var events diary
				options := []client.ConsumerOption{
					client.Settings{"auto.offset.reset": reset},
					client.OnSkipped(func(s client.Skip) { events.note("skipped %d to %d", s.From, s.To) }),
				}
				w.stock(0, "a b")
				c := w.member(options...)
				w.stock(0, "c")
				w.equal(w.drain(c), want.first)
				w.must(c.Close())
				w.stock(0, "d")
				w.stock(0, "e")
				w.Trim(topic, 0, 4)
				w.equal(w.drain(w.member(options...)), want.second)
				w.equal(events.take(), want.skips)
			})
		})
	}
}

func TestWithoutOffsetResetAPartitionStopsUntilASeek(t *testing.T) {
	story(t, []int32{2}, func(w *world) {
		w.stock(0, "a b")
		w.Trim(topic, 0, 1)
		c := w.member(client.WithoutOffsetReset())
		_, err := c.Poll(w.ctx)
		w.is(err, client.ErrNoOffset)
		w.must(c.Seek(w.ctx, orders0, client.AtOffset(0)))
		_, err = c.Poll(w.ctx)
		w.is(err, errcode.OffsetOutOfRange)
		w.must(c.Seek(w.ctx, orders0, client.Earliest()))
		w.equal(w.drain(c), "b")
	})
}

func TestSuccessorOfAMemberThatBeganAtTheEndMissesNothing(t *testing.T) {
	story(t, []int32{2}, func(w *world) {
		atEnd := client.WithOffsetReset(client.Latest())
		w.member(atEnd)
		w.stock(0, "a")
		w.Expel()
		w.equal(w.drain(w.member(atEnd)), "a")
	})
}

func (w *world) fileStore(path string) *client.FileStore {
	w.Helper()
	store, err := client.OpenFileStore(path)
	w.must(err)
	w.Cleanup(func() { _ = store.Close() })
	return store
}

func TestContinuityCheck(t *testing.T) {
	for name, c := range map[string]struct {
		between func(*world)
		cause   error // nil if there is no break
		lenient string
	}{
		"gap and marker": {func(w *world) {
			w.Append(topic, 0, 5, record.Marker{Producer: 1, Commit: true}.Batch(0))
			w.stock(0, "c")
		}, nil, "c"},
		"deleted unread": {func(w *world) { w.stock(0, "c d"); w.Trim(topic, 0, 3) }, errcode.OffsetOutOfRange, "d"},
		"truncated":      {func(w *world) { w.Truncate(topic, 0, 1); w.Elect(topic, 0, 3); w.stock(0, "x y z") }, client.ErrTruncated, "x y z"},
		"created again":  {func(w *world) { w.CreateTopic(topic, 2); w.stock(0, "x y z") }, errcode.UnknownTopicID, "x y z"},
	} {
		t.Run(name, func(t *testing.T) {
			story(t, []int32{2}, func(w *world) {
				path := filepath.Join(t.TempDir(), "offsets.json")
				store := w.fileStore(path)
				w.stock(0, "a")
				w.stock(0, "b")
				first := w.member(client.WithOffsetStore(store))
				w.equal(w.drain(first), "a b")
				w.must(errors.Join(first.Close(), store.Close()))
				w.equal(w.Commits(), []int64(nil))
				c.between(w)
				w.pass(time.Second)

				store = w.fileStore(path)
				strict := w.member(client.WithOffsetStore(store), client.WithContinuityCheck())
				if c.cause == nil {
					w.equal(w.drain(strict), c.lenient)
					return
				}
				_, err := strict.Poll(w.ctx)
				w.is(err, client.ErrDiscontinuity, c.cause)
				t.Log(err)
				w.must(strict.Close())
				w.equal(w.drain(w.member(new(diary).options(client.WithOffsetStore(store))...)), c.lenient)
			})
		})
	}
}

func TestFormerOwnerCannotOverwriteItsSuccessor(t *testing.T) {
	story(t, []int32{2}, func(w *world) {
		store := w.fileStore(filepath.Join(t.TempDir(), "offsets.json"))
		w.stock(0, "a b c")
		former, successor := w.consumer(client.WithOffsetStore(store)), w.consumer(client.WithOffsetStore(store))
		w.must(former.Assign(w.ctx, topic))
		held := w.polled(former)
		w.must(successor.Assign(w.ctx, topic))
		w.must(successor.Commit(w.ctx, w.polled(successor)...))
		w.is(former.Commit(w.ctx, held[0]), client.ErrNotAssigned)
		_, err := former.Poll(w.ctx)
		w.is(err, client.ErrNotAssigned)
		stored, err := store.Claim(w.ctx, "g", []client.TopicPartition{orders0})
		w.must(err)
		w.equal(stored[0].Offset, client.Offset(3))
	})
}

func TestMemberClaimsItsPartitionBackFromALateZombie(t *testing.T) {
	story(t, []int32{2}, func(w *world) {
		store := w.fileStore(filepath.Join(t.TempDir(), "offsets.json"))
		w.stock(0, "a")
		c := w.member(client.WithOffsetStore(store))
		_, err := store.Claim(w.ctx, "g", []client.TopicPartition{orders0})
		w.must(err)
		w.is(c.Commit(w.ctx, w.polled(c)...), client.ErrNotAssigned)
		w.must(c.Commit(w.ctx, w.polled(c)...))
	})
}

type brokenStore struct{ client.OffsetStore }

func (brokenStore) Claim(context.Context, string, []client.TopicPartition) ([]client.Checkpoint, error) {
	return nil, os.ErrPermission
}

func TestStoreThatKeepsFailingStopsThePartition(t *testing.T) {
	story(t, []int32{2}, func(w *world) {
		w.takes(30*time.Second, 31*time.Second, func() {
			_, err := w.member(client.WithOffsetStore(brokenStore{})).Poll(w.ctx)
			w.is(err, os.ErrPermission)
		})
	})
}

func TestOffsetFileIsLockedAndChecked(t *testing.T) {
	path := filepath.Join(t.TempDir(), "offsets.json")
	for text, want := range map[string]string{
		`{"version": 2, "offsets": 7}`: "it has version 2", `{"version": 1, "offs`: "damaged", `{}`: "names no version", "": "damaged",
	} {
		check(os.WriteFile(path, []byte(text), 0o600))
		if _, err := client.OpenFileStore(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("for %q got %v, want %q", text, err, want)
		}
	}
	check(os.Remove(path))
	store, err := client.OpenFileStore(path)
	check(err)
	defer store.Close()
	if _, err := client.OpenFileStore(path); err == nil || !strings.Contains(err.Error(), "locked") {
		t.Errorf("a second store got %v", err)
	}
}

func TestCommitWaitsForACoordinatorThatHasNotHeardOfTheTopic(t *testing.T) {
	story(t, []int32{2}, func(w *world) {
		w.stock(0, "a b")
		c := w.consumer(client.WithAutoCommit(false))
		w.must(c.Assign(w.ctx, topic))
		m := w.polled(c)
		w.Lag(true)
		time.AfterFunc(time.Second, func() { w.Lag(false) })
		w.must(c.Commit(w.ctx, m[0]))
		w.equal(w.Committed(topic, 0), int64(1))

		w.DeleteTopic(topic)
		w.takes(0, time.Second, func() { w.must(c.Commit(w.ctx, m[1])) })
	})
}
