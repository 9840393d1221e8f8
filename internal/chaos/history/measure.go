package history

import "time"

// Totals counts what the clients did.
type Totals struct {
	Acknowledged int `json:"acknowledged"`
	Refused      int `json:"refused"`
	Unknown      int `json:"unknown"`
	// Read counts the records that readers got during the run, and Processed those that groups did.
	Read      int `json:"read"`
	Processed int `json:"processed"`
	// Committed and Aborted count transactions whose producers learned the outcome.
	Committed int `json:"committed"`
	Aborted   int `json:"aborted"`
}

// Totals sums the history up.
func (h *History) Totals() (t Totals) {
	for _, w := range h.Writes {
		switch w.Outcome {
		case Acknowledged:
			t.Acknowledged++
		case Refused:
			t.Refused++
		case Unknown:
			t.Unknown++
		}
	}
	for _, reading := range h.Readings {
		t.Read += len(reading.Entries)
	}
	for _, group := range h.Groups {
		t.Processed += len(group.Processed)
	}
	for _, outcome := range h.Transactions {
		switch outcome {
		case Acknowledged:
			t.Committed++
		case Refused:
			t.Aborted++
		case Unknown:
		}
	}
	return t
}

// Pause returns the longest time, from a fault's start on, that a write under way during the fault or its
// repair waited to be acknowledged. Faults that overlap share the blame.
func (h *History) Pause(f Fault) (longest time.Duration) {
	for _, w := range h.Writes {
		if w.Outcome == Acknowledged && w.Sent <= f.Whole {
			longest = max(longest, w.Done-max(w.Sent, f.Start))
		}
	}
	return longest
}
