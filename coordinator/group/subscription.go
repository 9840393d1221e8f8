package group

import (
	"cmp"
	"maps"
	"regexp"
	"slices"

	"github.com/sluicemq/sluice/coordinator/group/assign"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/metadata"
)

// Subscription says what a member of an assigned group reads, and how it wants the partitions shared.
type Subscription struct {
	Topics []string
	// Pattern adds every topic, internal ones apart, whose whole name matches it. It is in RE2's syntax.
	Pattern string
	// Assignor is empty if the member does not mind.
	Assignor string
	Options  assign.Options
}

// subscription is a [Subscription] that has been checked. Its topics are sorted.
type subscription struct {
	Subscription
	pattern  *regexp.Regexp
	strategy assign.Strategy
	bytes    int
}

func compile(given Subscription) (subscription, error) {
	s := subscription{Subscription: given, bytes: len(given.Pattern)}
	s.Topics = slices.Compact(slices.Sorted(slices.Values(given.Topics)))
	for _, topic := range s.Topics {
		s.bytes += len(topic)
	}
	err := cmp.Or(checkNames("a topic's name", s.Topics...), s.Options.Check())
	if err == nil && s.Assignor != "" {
		s.strategy, err = assign.Parse(s.Assignor)
	}
	if err == nil && s.Pattern != "" {
		s.pattern, err = compilePattern(s.Pattern)
	}
	return s, err
}

func compilePattern(pattern string) (*regexp.Regexp, error) {
	if len(pattern) > MaxPattern {
		return nil, errcode.New(errcode.InvalidRegularExpression, "the pattern has %d bytes, and the limit is %d", len(pattern), MaxPattern)
	}
	compiled, err := regexp.Compile(pattern)
	if err != nil {
		return nil, errcode.New(errcode.InvalidRegularExpression, "the pattern %.100q is not in RE2's syntax: %.200q", pattern, err)
	}
	compiled.Longest() // so that the match is the whole name whenever it can be
	return compiled, nil
}

func (s *subscription) equal(other subscription) bool {
	return slices.Equal(s.Topics, other.Topics) && s.Pattern == other.Pattern && s.Assignor == other.Assignor && maps.Equal(s.Options, other.Options)
}

func (s *subscription) lists(topic string) bool {
	_, listed := slices.BinarySearch(s.Topics, topic)
	return listed
}

func (s *subscription) matches(topic string) bool {
	return s.pattern != nil && !metadata.IsInternal(topic) && s.pattern.FindString(topic) == topic
}

// resolver finds the topics of subscriptions in one image, and tries each pattern only once.
type resolver struct {
	image   *metadata.Image
	matched map[string][]*metadata.Topic
}

func (r resolver) topics(s *subscription) []assign.Topic {
	matched, tried := r.matched[s.Pattern]
	if !tried && s.pattern != nil {
		for t := range r.image.Topics() {
			if s.matches(t.Name) {
				matched = append(matched, t)
			}
		}
		r.matched[s.Pattern] = matched
	}
	var topics []assign.Topic
	for _, t := range matched {
		if !s.lists(t.Name) {
			topics = append(topics, assignable(t))
		}
	}
	for _, name := range s.Topics {
		if t := r.image.Topic(name); t != nil {
			topics = append(topics, assignable(t))
		}
	}
	return topics
}

func assignable(t *metadata.Topic) assign.Topic {
	return assign.Topic{ID: t.ID, Name: t.Name, Partitions: len(t.Partitions), Width: t.Config.Lanes.Width()}
}
