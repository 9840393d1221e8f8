// Package errcode is the one table of Sluice's errors. Each has a name and a number, and says whether trying
// again can help and whether the request may have taken effect all the same.
//
// A code has Kafka's number and name wherever Kafka has the error. Sluice's own start at 1000. A number
// never changes its meaning. A [Code] is an error, so test for one with errors.Is:
//
//	if errors.Is(err, errcode.NotEnoughReplicas) { ... }
package errcode

import (
	"maps"
	"slices"
	"strconv"
)

// Code identifies a kind of error. One that this version does not know, as a newer broker may send, is not
// retriable and leaves the outcome unknown.
type Code int16

// All returns every code but [None], in order of number.
func All() []Code { return slices.Sorted(maps.Keys(table)) }

// String returns the code's name, such as NOT_ENOUGH_REPLICAS.
func (c Code) String() string {
	if c == None {
		return "NONE"
	}
	if row, ok := table[c]; ok {
		return row.name
	}
	return "ERROR_" + strconv.Itoa(int(c))
}

// Error returns the code's name.
func (c Code) Error() string { return c.String() }

// Retriable reports whether the same request may succeed later, perhaps at another broker.
func (c Code) Retriable() bool { return table[c].traits&retriable != 0 }

// OutcomeUnknown reports whether the request may have taken effect in spite of the error. If not, this try
// changed nothing.
func (c Code) OutcomeUnknown() bool {
	row, ok := table[c]
	return row.traits&unknown != 0 || !ok && c != None
}

// Meaning says in a sentence what the code stands for. It is empty for a code that is not in the table.
func (c Code) Meaning() string { return table[c].meaning }

// Advice says in a sentence what to do about the error. It is empty for a code that is not in the table.
func (c Code) Advice() string { return table[c].advice }
