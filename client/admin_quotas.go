package client

import (
	"context"
	"unicode/utf8"

	"github.com/sluicemq/sluice/client/internal/cluster"
	"github.com/sluicemq/sluice/errcode"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// QuotaEntity is whom a quota is for: a user, a client id, or a user with a client id.
type QuotaEntity struct {
	// User is a name without "User:". DefaultUser stands in its place for every user, each with an allowance of its own.
	User        string
	DefaultUser bool
	// ClientID is what [WithClientID] sets. DefaultClientID stands for every one, as DefaultUser does.
	ClientID        string
	DefaultClientID bool
}

// Quota is an entity's rates, in bytes a second on each broker. A rate of 0 is not set.
type Quota struct {
	Entity                             QuotaEntity
	ProducerByteRate, ConsumerByteRate int64
}

// QuotaKey names one of a quota's rates.
type QuotaKey string

// The keys have Kafka's names.
const (
	ProducerByteRate QuotaKey = "producer_byte_rate"
	ConsumerByteRate QuotaKey = "consumer_byte_rate"
)

// Quotas returns every quota, in order of precedence: for each rate, the first that has it and covers a client binds it.
func (a *Admin) Quotas(ctx context.Context) ([]Quota, error) {
	answer, err := cluster.Tell(ctx, a.client.cluster, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.ListQuotasResponse, error) {
		return conn.Quotas.ListQuotas(ctx, &sluicev1.ListQuotasRequest{})
	})
	var quotas []Quota
	for _, q := range answer.GetQuotas() {
		e := q.GetEntity()
		entity := QuotaEntity{e.GetUser(), e.GetDefaultUser(), e.GetClientId(), e.GetDefaultClientId()}
		quotas = append(quotas, Quota{entity, q.GetProducerByteRate(), q.GetConsumerByteRate()})
	}
	return quotas, err
}

// SetQuota sets the rates that are not 0, and leaves the other as it is. It takes effect on open connections.
func (a *Admin) SetQuota(ctx context.Context, q Quota) error {
	return a.alterQuota(ctx, q.Entity, &sluicev1.AlterQuotaRequest{ProducerByteRate: q.ProducerByteRate, ConsumerByteRate: q.ConsumerByteRate})
}

// RemoveQuota removes the given rates of an entity, or with no keys both. It is no error if they are not set.
func (a *Admin) RemoveQuota(ctx context.Context, entity QuotaEntity, keys ...QuotaKey) error {
	request := &sluicev1.AlterQuotaRequest{RemoveProducerByteRate: len(keys) == 0, RemoveConsumerByteRate: len(keys) == 0}
	for _, key := range keys {
		switch key {
		case ProducerByteRate:
			request.RemoveProducerByteRate = true
		case ConsumerByteRate:
			request.RemoveConsumerByteRate = true
		default:
			return errcode.New(errcode.InvalidRequest, "there is no quota %.100q, only %s and %s", key, ProducerByteRate, ConsumerByteRate)
		}
	}
	return a.alterQuota(ctx, entity, request)
}

func (a *Admin) alterQuota(ctx context.Context, e QuotaEntity, request *sluicev1.AlterQuotaRequest) error {
	if !utf8.ValidString(e.User) || !utf8.ValidString(e.ClientID) {
		return errcode.New(errcode.InvalidRequest, "the user %.100q or the client id %.100q is not UTF-8", e.User, e.ClientID)
	}
	request.Entity = &sluicev1.QuotaEntity{User: e.User, DefaultUser: e.DefaultUser, ClientId: e.ClientID, DefaultClientId: e.DefaultClientID}
	_, err := tellCluster(ctx, a, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.AlterQuotaResponse, error) {
		return conn.Quotas.AlterQuota(ctx, request)
	})
	return err
}
