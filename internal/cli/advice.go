package cli

import (
	"errors"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/cli/connect"
)

// advice has what to do, in terms of this program, about causes whose own messages cannot know that.
var advice = []struct {
	cause error
	text  string
}{
	{client.ErrUnreachable, `"sluice dev" starts a local cluster, and --brokers, --profile or ` + connect.BrokersVariable + " names another."},
	{errcode.TLSHandshakeFailed, "--tls turns TLS on, --tls-ca names the authority to trust, and --tls-cert gives a client certificate. A profile's apply only to its own brokers."},
	{errcode.SASLAuthenticationFailed, `Check --user and --password-file, or the profile ("sluice profile show"), which applies only to its own brokers.`},
	{errcode.UnknownTopicOrPartition, `"sluice topic list" shows the topics and their partition counts, and "sluice topic create NAME" makes a topic.`},
	{errcode.TopicAlreadyExists, "Choose another name, or add --if-not-exists."},
	{errcode.OffsetOutOfRange, `Each partition has its own offsets: see "sluice topic describe", and choose one with --partition.`},
	{errcode.MessageTooLarge, `Raise the limit with "sluice topic alter TOPIC --set max.message.bytes=N", or try --compression.`},
	{errcode.NotEnoughReplicas, startBrokers},
	{errcode.NotEnoughReplicasAfterAppend, startBrokers},
	{errcode.LeaderNotAvailable, startBrokers},
	{errcode.NoController, `Start the controllers that are down; "sluice cluster status" shows which.`},
	{errcode.DamagedLog, "A broker repairs damage from another replica when it finds it. If this is the only copy, keep the files."},
	{errcode.TransactionalIDNotFound, `"sluice txn list --all" shows the transactional ids.`},
	{errcode.ProducerFenced, "Another run has taken the same --transactional-id. Give each load that runs at a time its own."},
	{errcode.GroupIDNotFound, `"sluice group list" shows the groups.`},
	{errcode.NonEmptyGroup, `Stop its members first; "sluice group describe" shows them.`},
	{errcode.RequestTimedOut, `Look at "sluice cluster status", or allow more time with --timeout.`},
}

const startBrokers = `Start the brokers that are down; "sluice cluster status" shows which.`

// adviceFor returns what to do about err, or nothing.
func adviceFor(err error) string {
	for _, a := range advice {
		if errors.Is(err, a.cause) {
			return a.text
		}
	}
	return ""
}
