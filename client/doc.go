// Package client is Sluice's Go SDK: a [Producer] that writes records, a [Consumer] that reads them in a group
// and remembers how far it got, a [Reader] that only reads, and an [Admin] that manages topics and groups. All
// come from a [Client], which holds the connections and knows who leads each partition.
//
//	c, err := client.New(client.WithBrokers("127.0.0.1:7071"))
//	...
//	defer c.Close()
//	p, err := c.NewProducer()
//	...
//	receipt, err := p.Send(ctx, client.Record{Topic: "orders", Value: []byte("two teas")})
//
// A [TransactionalProducer] writes many records all or none, and [Client.Process] reads, transforms and writes
// exactly once.
//
// Everything here is safe for concurrent use, and follows a change of leader by itself.
//
// # Errors
//
// An error from the cluster carries a code of package errcode, which errors.Is finds. A record that fails
// gives a [*ProduceError], which says whether it may have been written. A partition that cannot be read gives
// a [*ReadError]. A transaction that is not committed gives a [*TransactionError], which says what to do.
//
// # Monitoring
//
// [Hooks] feed an application's metrics, and package otelsluice carries its traces from producer to consumer.
//
// # Compatibility
//
// Structs gain fields over time, so write their literals with field names.
package client
