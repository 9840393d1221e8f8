package client

import (
	"cmp"
	"slices"

	"github.com/sluicemq/sluice/record"
)

// mark is the next offset to read in a partition, with the leader epoch of the record before it.
type mark struct {
	offset Offset
	epoch  record.LeaderEpoch
}

func markAt(o Offset) mark { return mark{o, record.NoLeaderEpoch} }

// ledger lists the messages of one partition that were handed out, from the first unfinished one on. They may
// be finished in any order, and the floor rises only over those that are.
type ledger struct {
	floor      mark
	entries    []ledgerEntry // by offset; those before first are spent
	first      int
	unfinished int
}

type ledgerEntry struct {
	offset   Offset
	epoch    record.LeaderEpoch
	finished bool
}

func (l *ledger) len() int { return len(l.entries) - l.first }

func (l *ledger) add(offset Offset, epoch record.LeaderEpoch) {
	if len(l.entries) == cap(l.entries) && 2*l.first >= len(l.entries) {
		l.entries, l.first = slices.Delete(l.entries, 0, l.first), 0
	}
	l.entries = append(l.entries, ledgerEntry{offset: offset, epoch: epoch})
	l.unfinished++
}

// search returns the index of the first entry at or after an offset, and whether that message awaits its finish.
func (l *ledger) search(offset Offset) (i int, open bool) {
	if l.len() > 0 && l.entries[l.first].offset == offset {
		return l.first, true
	}
	i, found := slices.BinarySearchFunc(l.entries[l.first:], offset, func(e ledgerEntry, o Offset) int { return cmp.Compare(e.offset, o) })
	return l.first + i, found && !l.entries[l.first+i].finished
}

// finish reports whether the message was unfinished, and whether the floor rose.
func (l *ledger) finish(offset Offset) (open, rose bool) {
	i, open := l.search(offset)
	if !open {
		return false, false
	}
	l.entries[i].finished, rose = true, i == l.first
	l.unfinished--
	for ; l.len() > 0 && l.entries[l.first].finished; l.first++ {
		l.floor = mark{l.entries[l.first].offset + 1, l.entries[l.first].epoch}
	}
	return true, rose
}

// cut forgets the messages from an offset on.
func (l *ledger) cut(from Offset) {
	i, _ := l.search(from)
	for _, e := range l.entries[i:] {
		if !e.finished {
			l.unfinished--
		}
	}
	l.entries = l.entries[:i]
}
