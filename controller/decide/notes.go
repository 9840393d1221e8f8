package decide

import (
	"slices"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
)

// Cause is the kind of reason for which a partition changed. Its values appear in logs, metrics and the SDK.
type Cause string

// The causes.
const (
	BrokerFenced     Cause = "broker_fenced"
	BrokerStopping   Cause = "broker_stopping"
	BrokerRegistered Cause = "broker_registered"
	DiskUnfit        Cause = "disk_unfit"
	FellBehind       Cause = "fell_behind"
	CaughtUp         Cause = "caught_up"
	ReplicaDamaged   Cause = "replica_damaged"
	LeaderCutOff     Cause = "leader_cut_off"
	Preferred        Cause = "preferred"
	BestLog          Cause = "best_log"
	Unclean          Cause = "unclean"
	Moved            Cause = "move"
	Upkeep           Cause = "upkeep"
)

// Causes returns every cause.
func Causes() []Cause {
	return []Cause{
		BrokerFenced, BrokerStopping, BrokerRegistered, DiskUnfit, FellBehind, CaughtUp, ReplicaDamaged, LeaderCutOff,
		Preferred, BestLog, Unclean, Moved, Upkeep,
	}
}

// Note explains one decision to the operator.
type Note struct {
	Reason string
	// Alarming is set if records may have been lost, or a partition was left without a leader in a cluster that
	// is meant to run.
	Alarming bool
	// The rest is set if the decision changed a partition.
	Cause     Cause
	Topic     string
	Partition id.Partition
	Was, Is   *metadata.Partition
}

// LeaderChanged reports whether a partition got another leader, or lost the one it had.
func (n Note) LeaderChanged() bool { return n.Is != nil && n.Is.Leader != n.Was.Leader }

// Shrank reports whether a replica left an ISR.
func (n Note) Shrank() bool { return n.Is != nil && lacksSome(n.Is.ISR, n.Was.ISR) }

// Expanded reports whether a replica joined an ISR.
func (n Note) Expanded() bool { return n.Is != nil && lacksSome(n.Was.ISR, n.Is.ISR) }

// IsEvent reports whether the note is of an election or an ISR change.
func (n Note) IsEvent() bool { return n.LeaderChanged() || n.Shrank() || n.Expanded() }

// shutDownBy reports whether a broker stopped in order with no other left to lead, as when the whole cluster is stopped.
func (d *Draft) shutDownBy(last id.Node) bool {
	b := d.edit.Broker(last)
	return b != nil && b.Stopping && !slices.ContainsFunc(d.edit.Brokers(), func(b *metadata.Broker) bool { return d.canLead(b.ID) })
}

func lacksSome(set, of nodes) bool {
	return slices.ContainsFunc(of, func(n id.Node) bool { return !set.has(n) })
}
