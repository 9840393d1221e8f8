package chaos

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/sluicemq/sluice/internal/chaos/history"
	"github.com/sluicemq/sluice/internal/chaos/workload"
	"github.com/sluicemq/sluice/internal/devcluster"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/storage"
)

// crashLine matches what the Go runtime prints when a program is at fault.
var crashLine = regexp.MustCompile(`(?m)^(panic: |fatal error: |WARNING: DATA RACE).*`)

// inspect adds to the history what the files of nodes that have ended show.
func inspect(h *history.History, nodes []devcluster.Node) {
	trouble := func(kind history.Kind, format string, args ...any) {
		h.Troubles = append(h.Troubles, history.Anomaly{Kind: kind, Text: fmt.Sprintf(format, args...)})
	}
	// Replicas need only be alike once all have caught up.
	caughtUp := !slices.ContainsFunc(h.Troubles, func(a history.Anomaly) bool { return a.Kind == history.Stalled })
	for _, n := range nodes {
		if output, err := os.ReadFile(n.Log); err == nil && crashLine.Match(output) {
			trouble(history.Crash, "%s printed %q; see %s", n, crashLine.Find(output), n.Log)
		}
		if n.Role != id.RoleBroker || !caughtUp {
			continue
		}
		for _, p := range slices.SortedFunc(maps.Keys(h.Logs), history.Partition.Compare) {
			if !slices.Contains(h.Placement[p], n.ID) {
				continue
			}
			var end record.Offset
			if log := h.Logs[p]; len(log) > 0 {
				end = log[len(log)-1].Offset + 1
			}
			records, err := readReplica(n.Dir, p, end)
			if err != nil {
				trouble(history.Diverged, "%s on %s is damaged: %v", p, n, err)
				continue
			}
			h.Replicas = append(h.Replicas, history.Replica{Partition: p, Broker: n.ID, Records: records})
		}
	}
}

// folderOf returns the folder in which a broker keeps a partition, or nothing.
func folderOf(dir string, p history.Partition) string {
	folders, _ := fs.Glob(os.DirFS(dir), fmt.Sprintf("logs/*/%s-%d", p.Topic, p.Number)) // a topic's name is no bad pattern
	if len(folders) == 0 {
		return ""
	}
	return filepath.Join(dir, folders[0])
}

// readReplica returns a broker's records below an offset.
func readReplica(dir string, p history.Partition, end record.Offset) (records []history.Stored, _ error) {
	folder := folderOf(dir, p)
	if folder == "" {
		return nil, nil
	}
	for at, err := range storage.Walk(vfs.OS{}, folder) {
		if err != nil {
			return nil, err
		}
		for r, err := range at.Batch.Records() {
			if err != nil {
				return nil, fmt.Errorf("%q at byte %d: %w", at.File, at.Position, err)
			}
			entry := history.Entry{Offset: r.Offset, ID: workload.Identify(r.Headers, r.Value)}
			records = append(records, history.Stored{Entry: entry, Epoch: at.Batch.LeaderEpoch()})
		}
		if at.Batch.NextOffset() >= end {
			break
		}
	}
	return records, nil
}
