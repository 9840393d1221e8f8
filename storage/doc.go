// Package storage keeps a broker's partitions on disk. A [Store] holds one [Log] for each, and a log is a run
// of segment files that hold bare record batches. docs/disk-format.md describes the files.
//
// The package has no clock or timer, leaves no goroutine behind, and reaches the disk only through [vfs.FS].
// With the default options, the same calls make the same operations in the same order.
//
// # Invariants
//
//   - The segments are the truth. Every other file is checksummed, replaced whole, and rebuilt if it is wrong.
//   - A segment is named by the offset at which the log ended when it was begun. Segments therefore join up
//     exactly even where offsets skip, and one that lost its tail shows as a hole.
//   - A checkpoint describes only bytes that are synced. Its end is the recovery point: above it a bad batch is
//     a torn write and is cut; below it a bad batch is [Damage], and stays until [Log.Repair].
//   - No batch is served unless its checksum, offset and leader epoch have been checked on that read.
//   - Compaction keeps every offset, and each segment's end. A copy of a compacted log has the same epochs and
//     producer state as the original.
//   - Whatever cuts the log back changes the log in memory first and the disk after. Until the disk agrees,
//     nothing is appended, and a read that overlapped the change is thrown away and made again.
package storage
