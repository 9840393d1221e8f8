package config

import "strconv"

// The settings that bound a broker's largest uses of memory.
const (
	tailBytes           = "log.tail.cache.bytes"
	queuedRequestBytes  = "queued.max.request.bytes"
	queuedResponseBytes = "queued.max.response.bytes"
	compactionKeyBytes  = "log.cleaner.dedupe.buffer.size"
)

// lowerInSmallMemory ends their descriptions.
const lowerInSmallMemory = " The default is lower in a container of less than 1 GiB."

// memoryParts gives the part of the memory limit that each default may take. Together they stay below three fifths,
// which leaves the rest to connections and garbage.
var memoryParts = map[string]int64{tailBytes: 12, queuedRequestBytes: 6, queuedResponseBytes: 6, compactionKeyBytes: 6}

// FitMemory lowers the memory budgets that nobody gave to fit a limit on the Go runtime's memory.
func (n *Node) FitMemory(limit int64) {
	for name, part := range memoryParts {
		v := n.value(name)
		if v == nil || v.Given {
			continue
		}
		usual, _ := strconv.ParseInt(v.Text, 10, 64) // Resolve has checked it
		v.Text = strconv.FormatInt(min(usual, max(limit/part, mebibyte)), 10)
		_ = v.set(n, v.Text) // each allows everything from a mebibyte to its default
	}
}
