// Package alarm has a timer and a signal for state that decides for itself what is due.
package alarm

import "time"

// Alarm calls a function no later than the earliest time that it was set to. It may also call it when nothing
// is due, which is what makes it cheap to set on every step. Its owner's lock guards it.
type Alarm struct {
	ring  func()
	timer *time.Timer
	at    time.Time
}

// New returns an alarm that is not set. ring runs on a goroutine of its own.
func New(ring func()) Alarm { return Alarm{ring: ring} }

// Set makes the alarm ring at the given time, unless it is still to ring before then.
func (a *Alarm) Set(now, at time.Time) {
	if a.at.After(now) && !a.at.After(at) {
		return
	}
	a.at = at
	if a.timer == nil {
		a.timer = time.AfterFunc(at.Sub(now), a.ring)
	} else {
		a.timer.Reset(at.Sub(now))
	}
}

// Stop keeps the alarm from ringing, unless it has begun to.
func (a *Alarm) Stop() {
	if a.at = (time.Time{}); a.timer != nil {
		a.timer.Stop()
	}
}
