// Package integration tests Sluice as its users meet it: the sluice program, run as real processes.
//
// The tests wait for conditions and assert no durations, so a slow machine makes them slow and nothing else.
// With -race the nodes run under the race detector too. A race or a panic in any node fails the test.
package integration
