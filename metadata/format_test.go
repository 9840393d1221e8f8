package metadata_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"testing"

	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// The files in testdata/format1 stand for data on users' disks. Every release must read them, so they are
// never written again: a new format gets a folder of its own. entries holds length-prefixed Committed
// messages that follow the snapshot. Between them they use every kind of record and every field.
func TestFormat1StillLoads(t *testing.T) {
	read := func(name string) []byte { return must(os.ReadFile("testdata/format1/" + name)) }
	image := must(metadata.Unmarshal(read("snapshot")))
	if got, want := describe(image), string(read("snapshot.txt")); got != want {
		t.Errorf("the snapshot gives\n%s\nwant\n%s", got, want)
	}
	for entries := bytes.NewReader(read("entries")); ; {
		var c clusterv1.Committed
		if err := protodelim.UnmarshalFrom(entries, &c); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
		image = must(image.Apply(id.ImageVersion(c.GetVersion()), c.GetEntry()))
	}
	if got, want := describe(image), string(read("entries.txt")); got != want {
		t.Errorf("the entries give\n%s\nwant\n%s", got, want)
	}
}

func FuzzUnmarshal(f *testing.F) {
	f.Add(must(os.ReadFile("testdata/format1/snapshot")))
	f.Add([]byte{})
	f.Fuzz(func(t *testing.T, data []byte) {
		image, err := metadata.Unmarshal(data)
		if err == nil && describe(must(metadata.Unmarshal(image.Marshal()))) != describe(image) {
			t.Error("the image does not survive a snapshot")
		}
	})
}
