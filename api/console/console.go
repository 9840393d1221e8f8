// Package console is the read-only web console of a broker: its pages, and the JSON that they read.
//
// It has no rights of its own. What this broker knows comes through the caller's [broker.View], and the rest through an
// SDK client that every broker takes for the caller. It has no goroutine, and keeps nothing between requests.
package console

import (
	"context"
	"embed"
	"encoding/json"
	"io/fs"
	"net/http"

	"github.com/sluicemq/sluice/api/limit"
	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
)

// Path is where the console is on a broker's HTTP listener.
const Path = "/console/"

// The requests in progress. Together they leave most of the listener's connections to probes and scrapers.
const (
	maxWatchers  = 128
	maxQuestions = 32
	// maxScans is of those that read records, and maxSurveys of those that ask the doctor.
	maxScans, maxSurveys = 8, 8
	// maxWalks is how many go through every partition at once. The others wait, so that watchers cannot take all the cores.
	maxWalks = 2
)

// clientID is what quotas and the audit log know the console's calls by.
const clientID = "sluice-console"

//go:embed static
var static embed.FS

// Broker is what the console asks of the broker that it runs in.
type Broker interface {
	ID() id.Node
	View(*auth.Caller) broker.View
	ImageChanged() <-chan struct{}
	Status(context.Context) (broker.ClusterStatus, error)
	Guard() *auth.Guard
}

// Lender lends a client with the rights of the context's caller, until giveBack is called.
type Lender func(context.Context) (_ *client.Client, giveBack func(), _ error)

// Console serves [Path] to requests that have an [auth.Caller].
type Console struct {
	broker Broker
	lend   Lender
	mux    *http.ServeMux

	watchers, questions, scans, surveys *limit.Room
	walks                               chan struct{}
}

// route is one kind of JSON. An answer of nil has no content.
type route struct {
	name   string
	room   *limit.Room
	answer func(context.Context, *query) (any, error)
}

func (r route) pattern() string { return "GET " + Path + "api/" + r.name }

func (c *Console) routes() []route {
	return []route{
		{"cluster", c.questions, c.cluster},
		{"map", c.watchers, c.partitionMap},
		{"traffic", c.questions, c.traffic},
		{"topics", c.questions, c.topics},
		{"topic", c.questions, c.topic},
		{"groups", c.questions, c.groups},
		{"group", c.questions, c.group},
		{"events", c.questions, c.events},
		{"doctor", c.surveys, c.doctor},
		{"records", c.scans, c.browse},
		{"search", c.scans, c.search},
	}
}

// Routes returns the pattern of each kind of JSON.
func Routes() (patterns []string) {
	for _, r := range new(Console).routes() {
		patterns = append(patterns, r.pattern())
	}
	return patterns
}

// New returns the console of a broker.
func New(b Broker, lend Lender) *Console {
	c := &Console{
		broker: b, lend: lend, mux: http.NewServeMux(), walks: make(chan struct{}, maxWalks),
		watchers: limit.NewRoom(maxWatchers), questions: limit.NewRoom(maxQuestions),
		scans: limit.NewRoom(maxScans), surveys: limit.NewRoom(maxSurveys),
	}
	pages, _ := fs.Sub(static, "static") // fails only for an invalid name
	c.mux.Handle("GET "+Path, http.StripPrefix(Path, http.FileServerFS(pages)))
	for _, r := range c.routes() {
		c.mux.Handle(r.pattern(), r)
	}
	return c
}

// securityHeaders leave a page nothing to run or load but the console's own files, and other sites no way to embed it.
var securityHeaders = map[string]string{
	"Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
	"Cross-Origin-Resource-Policy": "same-origin",
	"Referrer-Policy":              "no-referrer",
	"X-Content-Type-Options":       "nosniff",
	"X-Frame-Options":              "DENY",
}

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for name, value := range securityHeaders {
		w.Header().Set(name, value)
	}
	c.mux.ServeHTTP(w, r)
}

func (r route) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	// Another site could not read the answer, but could time it, and could make the broker search with its visitor's login.
	if site := request.Header.Get("Sec-Fetch-Site"); site != "" && site != "same-origin" && site != "none" {
		reply(w, http.StatusForbidden, problemOf(errcode.New(errcode.InvalidRequest, "the console answers only its own pages")))
		return
	}
	caller := auth.CallerOf(request.Context())
	if caller == nil {
		fail(w, errcode.New(errcode.SASLAuthenticationFailed, "the request has no caller"))
		return
	}
	if !r.room.Enter(caller.Principal, 1) {
		fail(w, errcode.New(errcode.ThrottlingQuotaExceeded, "this broker's console has too many such requests in progress; try again, or use another broker's"))
		return
	}
	defer r.room.Leave(caller.Principal, 1) // only after the reply, which a slow reader keeps in memory

	answer, err := r.answer(auth.WithCaller(request.Context(), caller.Named(clientID)), parseQuery(request.URL.RawQuery))
	switch {
	case err != nil:
		fail(w, err)
	case answer == nil:
		w.WriteHeader(http.StatusNoContent)
	default:
		reply(w, http.StatusOK, answer)
	}
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the browser has gone
}

func fail(w http.ResponseWriter, err error) {
	status := http.StatusServiceUnavailable
	switch errcode.Of(err) {
	case errcode.InvalidRequest, errcode.InvalidTopic, errcode.InvalidGroupID, errcode.OffsetOutOfRange:
		status = http.StatusBadRequest
	case errcode.SASLAuthenticationFailed, errcode.ClusterAuthorizationFailed, errcode.TopicAuthorizationFailed, errcode.GroupAuthorizationFailed:
		status = http.StatusForbidden
	case errcode.UnknownTopicOrPartition, errcode.UnknownTopicID, errcode.GroupIDNotFound:
		status = http.StatusNotFound
	case errcode.ThrottlingQuotaExceeded:
		status = http.StatusTooManyRequests
		w.Header().Set("Retry-After", "1")
	default:
	}
	reply(w, status, problemOf(err))
}

// problemOf returns nil for nil.
func problemOf(err error) *problem {
	if err == nil {
		return nil
	}
	return &problem{Code: errcode.Of(err).String(), Message: errcode.Message(err)}
}

func (c *Console) view(ctx context.Context) broker.View { return c.broker.View(auth.CallerOf(ctx)) }

// walk gives f the caller's view in its turn among those that go through every partition.
func (c *Console) walk(ctx context.Context, f func(broker.View)) error {
	select {
	case c.walks <- struct{}{}:
		defer func() { <-c.walks }()
		f(c.view(ctx))
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
