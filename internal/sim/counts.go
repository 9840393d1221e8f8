package sim

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Counter names something of note that can happen in a run.
type Counter string

// Counts tells how often each thing happened. It shows whether the runs reach the rare paths at all.
type Counts map[Counter]int

const (
	steps            Counter = "steps"
	committedBatches Counter = "batches committed"
	readBatches      Counter = "batches read"
	repeatsFound     Counter = "repeated batches recognised"
	unknownOutcomes  Counter = "writes with an unknown outcome"
	refusedBatches   Counter = "batches given up as refused"
	unsettledReads   Counter = "end offsets withheld by a new leader"

	truncations       Counter = "truncations"
	originResets      Counter = "resets to a leader's origin"
	compactedRecords  Counter = "records found compacted away"
	purgedTombstones  Counter = "tombstones found purged"
	repairs           Counter = "repairs of a damaged log"
	lastCopiesDamaged Counter = "partitions left with a damaged last copy"

	electionsFromISR      Counter = "elections from the ISR"
	electionsFromEligible Counter = "elections from the eligible set"
	electionsByLogs       Counter = "elections by comparison of logs"
	refusedProposals      Counter = "ISR proposals refused"
	orphansCommitted      Counter = "entries of a deposed controller committed"
	orphansDropped        Counter = "entries of a deposed controller dropped"
	topicsDeleted         Counter = "topics deleted"

	removedReplicas  Counter = "replicas moved away"
	removedLeaders   Counter = "leaders moved away"
	returnedReplicas Counter = "replicas moved back before their deletion was confirmed"
	cancelledMoves   Counter = "moves cancelled"
	heldCancels      Counter = "cancels held until they were safe"

	committedTransactions Counter = "transactions committed"
	abortedTransactions   Counter = "transactions aborted"
	timedOutTransactions  Counter = "commits refused after a time-out"
	fencedProducers       Counter = "transactional producers fenced"
	idleMarkers           Counter = "markers that end nothing"
	overtakenCalls        Counter = "checks and markers refused as overtaken"

	cleanStarts   Counter = "starts after a clean shutdown"
	powerLosses   Counter = "losses of power"
	blackouts     Counter = "losses of power on all brokers"
	wipedDisks    Counter = "disks wiped"
	flippedBytes  Counter = "bytes flipped"
	failedSyncs   Counter = "syncs of a segment failed"
	stalledDisks  Counter = "disk operations stalled"
	interruptions Counter = "crashes between two disk operations"
)

// Add adds other to c.
func (c Counts) Add(other Counts) {
	for counter, n := range other {
		c[counter] += n
	}
}

func (c Counts) String() string {
	var text strings.Builder
	for _, counter := range slices.Sorted(maps.Keys(c)) {
		fmt.Fprintf(&text, "%12d  %s\n", c[counter], counter)
	}
	return text.String()
}
