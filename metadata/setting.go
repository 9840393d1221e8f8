package metadata

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/suggest"
)

// MinISRSetting is the name of the one setting whose default and limit depend on the topic's replica count.
const MinISRSetting = "min.insync.replicas"

// maxValueLength is the longest value of a setting that has no limit of its own, in bytes.
const maxValueLength = 64

// Kind is the type of a setting's value. The numbers are those of Kafka's DescribeConfigs.
type Kind int8

// The kinds.
const (
	KindBool   Kind = 1
	KindString Kind = 2
	KindInt    Kind = 3
	KindLong   Kind = 5
	KindDouble Kind = 6
	KindList   Kind = 7
)

// TopicSetting is one row of the table of topic settings.
type TopicSetting = Setting[TopicConfig]

// Config is the typed form of a table's settings.
type Config interface{ TopicConfig | ClusterConfig }

// Setting is one row of a table of settings.
type Setting[C Config] struct {
	Name string
	// BrokerName is, for a topic setting, the broker setting that gives the default for all topics, if there is one.
	BrokerName string
	// TopicName is, for such a broker setting, the topic setting.
	TopicName string
	Default   string
	Doc       string
	Kind      Kind
	// Allowed says in words which values are accepted.
	Allowed string
	// Fixed is set if Sluice lacks the feature and accepts only the default. Doc then gives the reason.
	Fixed bool

	longest int
	valid   func(value string) bool
	store   func(c *C, value string)
}

// TopicSettings returns the table of topic settings, in order of name.
func TopicSettings() []TopicSetting { return slices.Clone(topicSettings) }

// FindTopicSetting returns the row of that name, or an [errcode.InvalidConfig] that gives the nearest name.
func FindTopicSetting(name string) (TopicSetting, error) {
	var names []string
	for _, s := range topicSettings {
		switch {
		case name == s.Name:
			return s, nil
		case name == s.BrokerName && name != "":
			return TopicSetting{}, errcode.New(errcode.InvalidConfig, "%q is a broker setting; for a topic, use %q", name, s.Name)
		}
		names = append(names, s.Name)
	}
	return TopicSetting{}, errcode.New(errcode.InvalidConfig, "%.80q is not a topic setting; the nearest is %q", name, suggest.Nearest(name, names))
}

// Check returns an [errcode.InvalidConfig] that says what is allowed, unless the value is.
func (s Setting[C]) Check(value string) error {
	switch {
	case len(value) <= max(s.longest, maxValueLength) && s.valid(value):
		return nil
	case s.Fixed:
		return errcode.New(errcode.InvalidConfig, "%s cannot be %.80q, only %s. %s", s.Name, value, s.Allowed, s.Doc)
	}
	return errcode.New(errcode.InvalidConfig, "%s cannot be %.80q: it must be %s", s.Name, value, s.Allowed)
}

// CheckTopicSettings checks every name and value, and returns the first fault in order of name.
func CheckTopicSettings(settings map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		s, err := FindTopicSetting(name)
		if err != nil {
			return err
		}
		if err := s.Check(settings[name]); err != nil {
			return err
		}
	}
	return nil
}

// SplitList returns the items of a value of [KindList].
func SplitList(value string) []string {
	if strings.TrimSpace(value) == "" {
		return nil
	}
	items := strings.Split(value, ",")
	for i := range items {
		items[i] = strings.TrimSpace(items[i])
	}
	return items
}

// The methods below finish a row of the table with its type. Like Kafka, they ignore space around a value.

func parseInteger(value string) (int64, error) {
	return strconv.ParseInt(strings.TrimSpace(value), 10, 64)
}

func (s Setting[C]) integer(kind Kind, low, high int64, store func(*C, int64)) Setting[C] {
	s.Kind, s.Allowed = kind, fmt.Sprintf("a whole number from %d to %d", low, high)
	if high == math.MaxInt64 {
		s.Allowed = fmt.Sprintf("a whole number from %d up", low)
	}
	s.valid = func(value string) bool {
		n, err := parseInteger(value)
		return err == nil && low <= n && n <= high
	}
	s.store = func(c *C, value string) {
		n, _ := parseInteger(value)
		store(c, n)
	}
	return s
}

func (s Setting[C]) milliseconds(low int64, store func(*C, time.Duration)) Setting[C] {
	return s.integer(KindLong, low, math.MaxInt64, func(c *C, ms int64) {
		if ms > math.MaxInt64/int64(time.Millisecond) {
			store(c, math.MaxInt64)
			return
		}
		store(c, time.Duration(ms)*time.Millisecond)
	})
}

func (s Setting[C]) except(n int64) Setting[C] {
	inRange := s.valid
	s.Allowed += fmt.Sprintf(", but not %d", n)
	s.valid = func(value string) bool {
		given, _ := parseInteger(value)
		return inRange(value) && given != n
	}
	return s
}

func (s Setting[C]) ratio(store func(*C, float64)) Setting[C] {
	s.Kind, s.Allowed = KindDouble, "a number from 0 to 1"
	s.valid = func(value string) bool {
		f, err := strconv.ParseFloat(strings.TrimSpace(value), 64)
		return err == nil && 0 <= f && f <= 1
	}
	s.store = func(c *C, value string) {
		f, _ := strconv.ParseFloat(strings.TrimSpace(value), 64)
		store(c, f)
	}
	return s
}

func (s Setting[C]) boolean(store func(*C, bool)) Setting[C] {
	s.Kind, s.Allowed = KindBool, "true or false"
	s.valid = func(value string) bool { return means(value, "true") || means(value, "false") }
	s.store = func(c *C, value string) { store(c, means(value, "true")) }
	return s
}

func means(value, word string) bool { return strings.EqualFold(strings.TrimSpace(value), word) }

func (s Setting[C]) oneOf(words []string, store func(*C, string)) Setting[C] {
	s.Kind, s.Allowed = KindString, "one of "+strings.Join(words, ", ")
	s.valid = func(value string) bool { return slices.Contains(words, strings.TrimSpace(value)) }
	s.store = func(c *C, value string) { store(c, strings.TrimSpace(value)) }
	return s
}

func (s Setting[C]) listOf(words []string, store func(*C, []string)) Setting[C] {
	s.Kind, s.Allowed = KindList, "a comma-separated list of any of "+strings.Join(words, ", ")
	s.valid = func(value string) bool {
		return !slices.ContainsFunc(SplitList(value), func(item string) bool { return !slices.Contains(words, item) })
	}
	s.store = func(c *C, value string) { store(c, SplitList(value)) }
	return s
}

func (s Setting[C]) fixed(kind Kind) Setting[C] {
	s.Kind, s.Allowed, s.Fixed = kind, strconv.Quote(s.Default), true
	s.valid = func(value string) bool { return means(value, s.Default) }
	s.store = func(*C, string) {}
	return s
}
