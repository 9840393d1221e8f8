package metrics

import "slices"

// Kind is a metric's type, as Prometheus names it.
type Kind string

// The kinds of metric.
const (
	Counter   Kind = "counter"
	Gauge     Kind = "gauge"
	Histogram Kind = "histogram"
)

// Spec is a row of the table.
type Spec struct {
	Name   string
	Kind   Kind
	Labels []string
	Help   string
	// OnBrokers and OnControllers say which nodes have the metric.
	OnBrokers, OnControllers bool
}

// Table returns all of Sluice's own metrics. A [Metric] is an index into it.
func Table() []Spec { return slices.Clone(table[:]) }

// ByPartition reports whether the metric is one of those that must be asked for.
func (s Spec) ByPartition() bool { return slices.Contains(s.Labels, "partition") }

// Series returns the names by which a query finds the metric.
func (s Spec) Series() []string {
	if s.Kind == Histogram {
		return []string{s.Name + "_bucket", s.Name + "_sum", s.Name + "_count"}
	}
	return []string{s.Name}
}

func counter(name string, labels ...string) Spec {
	return Spec{Name: name, Kind: Counter, Labels: labels}
}

func gauge(name string, labels ...string) Spec { return Spec{Name: name, Kind: Gauge, Labels: labels} }

func histogram(name string, labels ...string) Spec {
	return Spec{Name: name, Kind: Histogram, Labels: labels}
}

func (s Spec) onBrokers(help string) Spec {
	s.Help, s.OnBrokers = help, true
	return s
}

func (s Spec) onControllers(help string) Spec {
	s.Help, s.OnControllers = help, true
	return s
}

func (s Spec) onAll(help string) Spec { return s.onBrokers(help).onControllers(help) }
