//go:build race

package sim

// A run has one goroutine, so all that the race build adds is the wiping of released buffers. It is ten times
// as slow, and a few seeds are enough for that.
func init() { *seeds = 30 }
