package console

import (
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/errcode"
)

// The rows of a list's page.
const usualRows, maxRows = 100, 1000

// absent is the value of a number that was not given.
const absent = -1

// query reads a request's arguments. After a bad one it gives defaults, and err says what was wrong with the first.
type query struct {
	url.Values
	err error
}

func parseQuery(raw string) *query {
	values, err := url.ParseQuery(raw)
	q := &query{Values: values}
	if err != nil {
		q.refuse("the query cannot be read: %v", err)
	}
	return q
}

func (q *query) refuse(format string, args ...any) {
	if q.err == nil {
		q.err = errcode.New(errcode.InvalidRequest, format, args...)
	}
}

func (q *query) required(name string) string {
	if q.Get(name) == "" {
		q.refuse("%s is missing", name)
	}
	return q.Get(name)
}

func (q *query) number(name string, usual, low, high int64) int64 {
	text := q.Get(name)
	if text == "" {
		return usual
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < low || n > high {
		q.refuse("%s is %.40q, and must be a whole number from %d to %d", name, text, low, high)
		return usual
	}
	return n
}

// oneOf returns one of the words, or "" if the argument is not given.
func (q *query) oneOf(name string, words ...string) string {
	text := q.Get(name)
	if text != "" && !slices.Contains(words, text) {
		q.refuse("%s is %.40q, and must be %s", name, text, strings.Join(words, " or "))
		return ""
	}
	return text
}

func (q *query) flag(name string) bool { return q.oneOf(name, "0", "1") == "1" }

// matcher returns the test of names by the argument match, which ignores case.
func (q *query) matcher() func(name string) bool {
	part := strings.ToLower(q.Get("match"))
	return func(name string) bool { return part == "" || strings.Contains(strings.ToLower(name), part) }
}

func (q *query) page(usual, most int64) page {
	return page{Skip: int(q.number("skip", 0, 0, math.MaxInt32)), Limit: int(q.number("limit", usual, 1, most))}
}

// take counts one more item of the list, and reports whether it is on the page.
func (p *page) take() bool {
	p.Total++
	return p.Total > p.Skip && p.Total-p.Skip <= p.Limit
}

// onPage counts a whole list, and returns the page's part of it.
func onPage[T any](p *page, all []T) []T {
	p.Total = len(all)
	return first(all[min(p.Skip, len(all)):], p.Limit)
}

func first[T any](all []T, n int) []T { return all[:min(n, len(all))] }

// each converts a list. Its result is never nil, so that JSON has [] for it.
func each[From, To any](from []From, convert func(From) To) []To {
	to := make([]To, len(from))
	for i, f := range from {
		to[i] = convert(f)
	}
	return to
}

func numbers[N ~int32](from []N) []int32 { return each(from, func(n N) int32 { return int32(n) }) }
