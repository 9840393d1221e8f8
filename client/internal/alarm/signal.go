package alarm

// Signal wakes all who wait for it, and costs nothing while nobody does. Its owner's lock guards it.
type Signal struct{ waiting chan struct{} }

// Wait returns a channel that the next [Signal.Fire] closes.
func (s *Signal) Wait() <-chan struct{} {
	if s.waiting == nil {
		s.waiting = make(chan struct{})
	}
	return s.waiting
}

// Fire wakes those who wait.
func (s *Signal) Fire() {
	if s.waiting != nil {
		close(s.waiting)
		s.waiting = nil
	}
}
