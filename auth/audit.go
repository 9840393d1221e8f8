package auth

import (
	"context"
	"log/slog"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/acl"
	"github.com/sluicemq/sluice/errcode"
)

const (
	// auditWindow is how long the repeats of a failure are counted before their sum is written.
	auditWindow = time.Minute
	// maxFailures bounds the different failures of one kind that get lines in a window, and maxFailuresEach those of one
	// source, so that a flood from one does not hide the others.
	maxFailures, maxFailuresEach = 100, 20
	// maxQueuedChanges bounds the changes that wait to be written. It is several of the largest request.
	maxQueuedChanges = 5 * acl.MaxPerRequest
	// maxAuditText bounds each field of a line, and has room for the longest rule.
	maxAuditText = 3 * acl.MaxTextSize
)

type eventKind string

const (
	eventRefused      eventKind = "refused"
	eventLoginFailed  eventKind = "login-failed"
	eventChangeFailed eventKind = "change-failed"
	eventChanged      eventKind = "changed"
)

// subject is what makes two events the same.
type subject struct {
	kind      eventKind
	principal Principal
	host      netip.Addr
	action    string
	resource  Resource

	outcome, detail string
}

type event struct {
	subject
	at time.Time
	// clientID is empty in a sum of repeats that had different ones.
	clientID string
	// count is how many events the line stands for.
	count int
}

// Audit is the log of refusals, failed logins and administrative changes. Callers only queue or count an event, and
// never wait for the log. A nil Audit drops everything.
type Audit struct {
	changes, failures slog.Handler
	wake              chan struct{}

	failedLogins, refusals atomic.Int64

	mu             sync.Mutex
	queuedChanges  []event
	queuedFailures []event
	// The rest is of the current window.
	repeats  map[subject]*event
	lines    map[subject]int // by kind, and by kind and source
	unlisted map[eventKind]int
}

// NewAudit returns a log that writes the changes that were made to one handler, and all that failed to the other.
// It writes nothing until it is run.
func NewAudit(changes, failures slog.Handler) *Audit {
	return &Audit{
		changes: changes, failures: failures, wake: make(chan struct{}, 1),
		repeats: map[subject]*event{}, lines: map[subject]int{}, unlisted: map[eventKind]int{},
	}
}

// LoginFailed records a failed login. The caller's principal is who it claimed to be, or is empty. The error may say
// more than the client is told, but must hold no secret.
func (a *Audit) LoginFailed(c *Caller, mechanism string, err error) {
	if a != nil {
		a.failedLogins.Add(1)
		a.add(c, event{subject: subject{kind: eventLoginFailed, action: mechanism, outcome: errcode.SASLAuthenticationFailed.String(), detail: errcode.Message(err)}})
	}
}

// Totals returns how many logins have failed and how many operations were refused, whether or not they got lines.
func (a *Audit) Totals() (failedLogins, refusals int64) {
	if a == nil {
		return 0, 0
	}
	return a.failedLogins.Load(), a.refusals.Load()
}

func (a *Audit) refused(c *Caller, op Operation, r Resource, d acl.Decision) {
	if a == nil {
		return
	}
	a.refusals.Add(1)
	detail := "no rule allows it"
	if d.Rule != nil {
		detail = d.Rule.String()
	}
	a.add(c, event{subject: subject{kind: eventRefused, action: op.String(), resource: r, outcome: refusalCode(r.Type).String(), detail: detail}})
}

func (a *Audit) changed(c *Caller, what string, r Resource, err error) {
	if a == nil {
		return
	}
	e := event{subject: subject{kind: eventChanged, action: what, resource: r, outcome: "OK"}}
	if err != nil {
		e.outcome, e.detail = errcode.Of(err).String(), errcode.Message(err)
		// A change that may have been made is kept with those that were.
		if !errcode.Of(err).OutcomeUnknown() {
			e.kind = eventChangeFailed
		}
	}
	a.add(c, e)
}

func (a *Audit) add(c *Caller, e event) {
	if c != nil {
		e.principal, e.host, e.clientID = c.Principal, c.Host, c.ClientID
	}
	e.at, e.count = time.Now(), 1
	for _, text := range [...]*string{(*string)(&e.principal), &e.action, &e.resource.Name, &e.clientID, &e.detail} {
		// A copy, since the text may be a part of a large request.
		*text = strings.Clone((*text)[:min(len(*text), maxAuditText)])
	}
	if a.queue(e) {
		select {
		case a.wake <- struct{}{}:
		default:
		}
	}
}

// queue reports whether the event gets a line of its own. If not, it is counted.
func (a *Audit) queue(e event) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	kind, source := subject{kind: e.kind}, subject{kind: e.kind, action: "source", principal: e.principal}
	if e.kind == eventLoginFailed || e.principal == Anonymous {
		source.principal, source.host = "", e.host // nothing vouches for the name
	}
	switch repeat := a.repeats[e.subject]; {
	case e.kind == eventChanged && len(a.queuedChanges) < maxQueuedChanges:
		a.queuedChanges = append(a.queuedChanges, e)
		return true
	case repeat != nil:
		if repeat.count++; repeat.count == 1 {
			repeat.clientID = e.clientID
		} else if repeat.clientID != e.clientID {
			repeat.clientID = ""
		}
	case e.kind == eventChanged || a.lines[kind] == maxFailures || a.lines[source] == maxFailuresEach:
		a.unlisted[e.kind]++
	default:
		a.lines[kind]++
		a.lines[source]++
		a.queuedFailures = append(a.queuedFailures, e)
		repeat = new(e)
		repeat.count, a.repeats[e.subject] = 0, repeat
		return true
	}
	return false
}

// endWindow queues the sums, and lets each failure have a line again.
func (a *Audit) endWindow(now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, e := range a.repeats {
		if e.at = now; e.count > 0 {
			a.queuedFailures = append(a.queuedFailures, *e)
		}
	}
	for kind, count := range a.unlisted {
		sum := event{subject: subject{kind: kind, detail: "too many to list"}, at: now, count: count}
		if kind == eventChanged {
			a.queuedChanges = append(a.queuedChanges, sum)
		} else {
			a.queuedFailures = append(a.queuedFailures, sum)
		}
	}
	clear(a.repeats)
	clear(a.lines)
	clear(a.unlisted)
}

// Run writes the log until ctx ends, and then all that is left.
func (a *Audit) Run(ctx context.Context) {
	if a == nil {
		return
	}
	window := time.NewTicker(auditWindow)
	defer window.Stop()
	for done := false; !done; {
		select {
		case <-a.wake:
		case <-window.C:
			a.endWindow(time.Now())
		case <-ctx.Done():
			a.endWindow(time.Now())
			done = true
		}
		a.mu.Lock()
		changes, failures := a.queuedChanges, a.queuedFailures
		a.queuedChanges, a.queuedFailures = nil, nil
		a.mu.Unlock()
		writeEvents(ctx, a.changes, slog.LevelInfo, changes)
		writeEvents(ctx, a.failures, slog.LevelWarn, failures)
	}
}

// writeEvents does not ask the handler for its level: a quiet node still keeps its audit log.
func writeEvents(ctx context.Context, to slog.Handler, level slog.Level, events []event) {
	for _, e := range events {
		line := slog.NewRecord(e.at, level, "audit", 0)
		add := func(key, value string) {
			if value != "" {
				line.AddAttrs(slog.String(key, value))
			}
		}
		add("event", string(e.kind))
		add("principal", string(e.principal))
		if e.host.IsValid() {
			add("host", e.host.String())
		}
		add("client_id", e.clientID)
		add("action", e.action)
		if e.resource.Type != 0 {
			add("resource_type", e.resource.Type.String())
			add("resource", e.resource.Name)
		}
		add("outcome", e.outcome)
		add("detail", e.detail)
		line.AddAttrs(slog.Int("count", e.count))
		_ = to.Handle(ctx, line) // an audit file reports its own trouble, and the node's log has nowhere to
	}
}
