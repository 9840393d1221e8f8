package produce

// shareFactor keeps a stuck partition from taking all the memory: a partition gets more only while it holds
// at most this many times what would stay free. One alone can take eight ninths.
const shareFactor = 8

// memory accounts for the bytes of all batches, from their first record until their outcome is reported.
type memory struct {
	limit, used int
	waiting     chan struct{} // nil while nobody waits
}

func (m *memory) take(part *partition, n int) bool {
	if left := m.limit - m.used - n; left < 0 || part.held/shareFactor > left {
		return false
	}
	m.used += n
	part.held += n
	return true
}

func (m *memory) give(part *partition, n int) {
	m.used -= n
	part.held -= n
	m.wake()
}

// freed returns a channel that is closed when memory is next given back.
func (m *memory) freed() <-chan struct{} {
	if m.waiting == nil {
		m.waiting = make(chan struct{})
	}
	return m.waiting
}

func (m *memory) wake() {
	if m.waiting != nil {
		close(m.waiting)
		m.waiting = nil
	}
}
