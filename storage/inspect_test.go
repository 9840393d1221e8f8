package storage_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/storage"
)

func readOnly(t *testing.T, fs vfs.FS) vfs.FS {
	return vfs.Inject(fs, func(op vfs.Op) error {
		equal(t, fmt.Sprint(op, " changes the disk"), op.Kind.Changes(), false)
		return nil
	})
}

func TestWalkGoesOnAfterABadBatch(t *testing.T) {
	b := newBench(t)
	b.fill(1, 14)
	b.close()
	b.flip(segmentName(0), pairSize+9, 1)
	for path, want := range map[string]string{
		dataDir:                           "0:0 bad:1 4:2 6:3 8:4 10:0 12:1",
		filepath.Dir(logFolder):           "0:0 bad:1 4:2 6:3 8:4 10:0 12:1",
		logFolder:                         "0:0 bad:1 4:2 6:3 8:4 10:0 12:1",
		logFolder + "/" + segmentName(10): "10:0 12:1",
	} {
		var got []string
		for at, err := range storage.Walk(readOnly(t, b.mem), path) {
			if p, ok := errors.AsType[storage.Problem](err); ok {
				got = append(got, fmt.Sprint("bad:", p.Position/int64(pairSize)))
				continue
			}
			must(t, err)
			got = append(got, fmt.Sprint(at.Batch.BaseOffset(), ":", at.Position/int64(pairSize)))
		}
		equal(t, path, strings.Join(got, " "), want)
	}
}

func TestVerifyReportsEveryProblem(t *testing.T) {
	b := newBench(t)
	b.fill(1, 44)
	must(t, b.Checkpoint())
	b.fill(1, 48)
	report, err := storage.Verify(readOnly(t, b.mem), dataDir)
	must(t, err)
	equal(t, "report", fmt.Sprint(report), fmt.Sprint(storage.Report{Logs: 1, Segments: 5, Batches: 24, Records: 48, Bytes: int64(24 * pairSize)}))

	b.flip(segmentName(0), inValue, 1)
	b.flip(segmentName(0), 4*pairSize+15, 2)
	b.flip("00000000000000000010.index", 8, 1)
	b.flip(segmentName(10), 2*pairSize+7, 0x40)
	b.delete(segmentName(20))
	b.edit(segmentName(30), func(data []byte) []byte { return data[:3*pairSize] })
	b.edit(segmentName(40), func(data []byte) []byte { return data[:len(data)-5] })
	report, err = storage.Verify(readOnly(t, b.mem), dataDir)
	must(t, err)
	var got []string
	for _, p := range report.Problems {
		got = append(got, fmt.Sprint(filepath.Base(p.File)[18:], " ", p.Position, " ", p.Harmless))
	}
	equal(t, "problems", strings.Join(got, "\n"), strings.Join([]string{
		"20.log -1 false",
		"00.log 0 false",
		fmt.Sprint("00.log ", 4*pairSize, " false"),
		"10.index -1 true",
		fmt.Sprint("10.log ", 2*pairSize, " false"),
		fmt.Sprint("30.log ", 3*pairSize, " false"),
		fmt.Sprint("40.log ", 3*pairSize, " true"),
	}, "\n"))
	equal(t, "good batches", report.Batches, 13)
}

func TestVerifyRefusesAFolderWithoutLogs(t *testing.T) {
	b := newBench(t)
	_, err := storage.Verify(b.mem, dataDir)
	must(t, err)
	for _, path := range []string{"/", "/missing"} {
		_, err := storage.Verify(b.mem, path)
		equal(t, path+" is refused", err != nil, true)
	}
}

func TestVerifyDoesNotPassAFolderOfDataFolders(t *testing.T) {
	cluster := t.TempDir()
	must(t, os.MkdirAll(filepath.Join(cluster, "broker-1", "logs"), 0o700))
	_, err := storage.Verify(vfs.OS{}, cluster)
	equal(t, "refused", err != nil && strings.Contains(err.Error(), "holds no logs"), true)
}
