//go:build race

package buffer

// poison writes to a released buffer, so that a late reader fails a checksum or trips the race detector.
func poison(data []byte) { clear(data) }
