package fetch

import (
	"cmp"
	"slices"

	"github.com/sluicemq/sluice/internal/wire"
	"github.com/sluicemq/sluice/record"
)

// sieve picks out the batches of one result that have nothing for the application. It needs no memory of earlier
// results, since each names every aborted transaction that reaches into it.
type sieve struct {
	ahead   []wire.AbortedTransaction // that have not begun yet, by first offset
	aborted map[record.ProducerID]bool
}

func newSieve(aborted []wire.AbortedTransaction) sieve {
	if len(aborted) == 0 {
		return sieve{}
	}
	slices.SortFunc(aborted, func(a, b wire.AbortedTransaction) int { return cmp.Compare(a.First, b.First) })
	return sieve{ahead: aborted, aborted: map[record.ProducerID]bool{}}
}

// drops reports whether b is a marker or was aborted. It must see all of the result's batches, in order.
func (s *sieve) drops(b record.Batch) bool {
	for len(s.ahead) > 0 && s.ahead[0].First <= b.LastOffset() {
		s.aborted[s.ahead[0].Producer] = true
		s.ahead = s.ahead[1:]
	}
	if b.Control() {
		delete(s.aborted, b.ProducerID())
		return true
	}
	return b.Transactional() && s.aborted[b.ProducerID()]
}
