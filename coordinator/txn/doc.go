// Package txn is the server side of transactions. Like the runtime below it, it is passive: it starts no goroutine
// and is told the time, so a simulator can drive it.
//
// A [Machine] coordinates the transactional ids of one shard. A [Service] is one broker's machines together with
// its gate, which holds a write back until the coordinator has vouched for it, and its [Courier], which takes
// checks and markers to the leaders of partitions.
//
// Its invariants:
//
//   - A decision is committed, in the present coordinator's own epoch, before any of its markers is sent. It is never
//     changed, and whoever coordinates next sends the markers again until each partition has one or is deleted.
//   - An id's next transaction begins only once all markers of the last are committed. Requests wait for that.
//   - A batch opens a transaction in a partition only if the coordinator has that partition in the transaction, and
//     no marker has been written there since before it said so.
//   - A marker is never written after its own repeat was answered, so it cannot end a later transaction.
//   - Once a transaction includes a topic that syncs every write, its records and markers are synced too.
package txn
