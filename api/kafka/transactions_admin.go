package kafkaapi

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/coordinator/txn"
	"github.com/sluicemq/sluice/errcode"
)

func (c *conn) listTransactions(req *kmsg.ListTransactionsRequest) *kmsg.ListTransactionsResponse {
	resp := kmsg.NewPtrListTransactionsResponse()
	states, producers := map[txn.State]bool{}, map[int64]bool{}
	for _, name := range req.StateFilters {
		if state, known := txn.StateNamed(name); known {
			states[state] = true
		} else if name != "Dead" && name != "PrepareEpochFence" { // Kafka's, which no id is ever in here
			resp.UnknownStateFilters = append(resp.UnknownStateFilters, name)
		}
	}
	for _, producer := range req.ProducerIDFilters {
		producers[producer] = true
	}
	list, err := c.broker.ListTransactions(c.ctx)
	if err != nil {
		resp.ErrorCode = int16(errcode.CoordinatorLoadInProgress) // on which a client asks this broker again
	}
	for _, d := range list.Transactions {
		longEnough := req.DurationFilterMillis < 0 || d.State.Unfinished() && time.Since(d.Started).Milliseconds() >= req.DurationFilterMillis
		if (len(req.StateFilters) == 0 || states[d.State]) && (len(producers) == 0 || producers[int64(d.Producer.ID)]) && longEnough {
			resp.TransactionStates = append(resp.TransactionStates, kmsg.ListTransactionsResponseTransactionState{
				TransactionalID: d.ID, ProducerID: int64(d.Producer.ID), TransactionState: d.State.String(),
			})
		}
	}
	return resp
}

func (c *conn) describeTransactions(req *kmsg.DescribeTransactionsRequest) *kmsg.DescribeTransactionsResponse {
	resp := kmsg.NewPtrDescribeTransactionsResponse()
	for name := range distinct(req.TransactionalIDs, itself) {
		d, err := c.broker.DescribeTransaction(c.ctx, name)
		state := kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: name, ErrorCode: codeOf(err)}
		if err == nil {
			state.State, state.TimeoutMillis, state.StartTimestamp = d.State.String(), int32(d.Timeout.Milliseconds()), int64(d.StartedAt())
			state.ProducerID, state.ProducerEpoch = int64(d.Producer.ID), int16(d.Producer.Epoch)
		}
		for topic, partitions := range c.view().TopicsIn(d) {
			numbers := make([]int32, len(partitions))
			for i, p := range partitions {
				numbers[i] = int32(p)
			}
			state.Topics = append(state.Topics, kmsg.DescribeTransactionsResponseTransactionStateTopic{Topic: topic.Name, Partitions: numbers})
		}
		resp.TransactionStates = append(resp.TransactionStates, state)
	}
	return resp
}
