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
	"github.com/sluicemq/sluice/record"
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

// readReplica returns a broker's records below an offset. It reads the segments without package storage, so that
// it cannot share a mistake with it.
func readReplica(dir string, p history.Partition, end record.Offset) (records []history.Stored, err error) {
	paths, err := fs.Glob(os.DirFS(dir), fmt.Sprintf("logs/*/%s-%d/*.log", p.Topic, p.Number))
	if err != nil {
		return nil, err
	}
	var next record.Offset
	for _, path := range paths {
		rest, err := os.ReadFile(filepath.Join(dir, path))
		for err == nil && len(rest) > 0 && next < end {
			var batch record.Batch
			if batch, rest, err = record.Next(rest); err == nil {
				next = batch.NextOffset()
				records, err = appendStored(records, batch)
			}
		}
		if err != nil {
			return nil, fmt.Errorf("%s, near offset %d: %w", path, next, err)
		}
	}
	return records, nil
}

func appendStored(records []history.Stored, batch record.Batch) ([]history.Stored, error) {
	if err := batch.Verify(); err != nil {
		return nil, err
	}
	for r, err := range batch.Records() {
		if err != nil {
			return nil, err
		}
		entry := history.Entry{Offset: r.Offset, ID: workload.Identify(r.Headers, r.Value)}
		records = append(records, history.Stored{Entry: entry, Epoch: batch.LeaderEpoch()})
	}
	return records, nil
}
