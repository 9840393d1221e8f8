package id

import "math/rand/v2"

// Recovery names one restoration of a cluster's metadata after the loss of its quorum, or is 0 before the first.
// Its upper half counts them. Its lower half is random, which tells apart two that were given the same number.
type Recovery uint64

// NewRecovery returns a recovery with that number.
func NewRecovery(number uint32) Recovery {
	return Recovery(number)<<32 | Recovery(rand.Uint32()) //nolint:gosec // it is a name, not a secret
}

// Number is 1 for a cluster's first recovery, and higher for each later one.
func (r Recovery) Number() uint32 { return uint32(r >> 32) }

// Follows reports whether a node that has taken part in earlier may take part in r.
func (r Recovery) Follows(earlier Recovery) bool {
	return r == earlier || r.Number() > earlier.Number()
}
