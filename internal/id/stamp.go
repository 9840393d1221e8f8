package id

import "crypto/rand"

// Stamp names one change to a user's credentials.
type Stamp [16]byte

// NewStamp returns a stamp that no other change has.
func NewStamp() (s Stamp) {
	_, _ = rand.Read(s[:]) // It never fails.
	return s
}
