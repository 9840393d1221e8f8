package quorum

import (
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/proto"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// fsm replays the Raft log into images.
type fsm struct {
	image atomic.Pointer[metadata.Image]
	fail  func(error)
	// support bounds the snapshots that this node reads.
	support metadata.Support
	// broken is set by an entry that this node cannot apply. Others may have applied it, so from then on this
	// node's image is not the cluster's. Only Raft's FSM goroutine touches it.
	broken error
}

// outcome is what Apply hands back to the node that appended the entry.
type outcome struct {
	image *metadata.Image
	err   error
}

func (f *fsm) Apply(log *raft.Log) any {
	if f.broken != nil {
		return outcome{err: f.broken}
	}
	next, err := f.next(log)
	switch {
	case err == nil:
		f.image.Store(next)
	case errors.Is(err, metadata.ErrStale):
		// Every node skips it alike.
	default:
		f.broken = err
		f.fail(err)
	}
	return outcome{next, err}
}

func (f *fsm) next(log *raft.Log) (*metadata.Image, error) {
	var entry clusterv1.Entry
	if err := proto.Unmarshal(log.Data, &entry); err != nil {
		return nil, fmt.Errorf("metadata entry %d is damaged: %w", log.Index, err)
	}
	return f.image.Load().Apply(id.ImageVersion(log.Index), &entry)
}

func (f *fsm) Snapshot() (raft.FSMSnapshot, error) { return snapshot{f.image.Load()}, f.broken }

func (f *fsm) Restore(source io.ReadCloser) error {
	data, err := io.ReadAll(source)
	if err != nil {
		return err
	}
	image, err := metadata.UnmarshalFor(f.support, data)
	if errors.Is(err, errcode.UnsupportedVersion) {
		f.fail(err) // Raft would only try again
	}
	if err != nil {
		return err
	}
	f.image.Store(image)
	return nil
}

type snapshot struct{ image *metadata.Image }

// Persist leaves it to Raft to close the sink, or to cancel it after an error.
func (s snapshot) Persist(sink raft.SnapshotSink) error {
	_, err := sink.Write(s.image.Marshal())
	return err
}

func (snapshot) Release() {}
