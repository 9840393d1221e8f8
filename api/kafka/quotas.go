package kafkaapi

import (
	"context"
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/quota"
)

// Kafka's names for the parts of an entity.
const (
	userPart     = "user"
	clientIDPart = "client-id"
)

func checkPart(part string, repeated bool) error {
	switch {
	case part != userPart && part != clientIDPart:
		return errcode.New(errcode.InvalidRequest, "there are no quotas by %.100q, only by %s and %s", part, userPart, clientIDPart)
	case repeated:
		return errcode.New(errcode.InvalidRequest, "the entity type %s is given twice", part)
	}
	return nil
}

func partOf(e *quota.Entity, part string) *quota.Name {
	if part == userPart {
		return &e.User
	}
	return &e.ClientID
}

func (c *conn) describeClientQuotas(req *kmsg.DescribeClientQuotasRequest) *kmsg.DescribeClientQuotasResponse {
	resp := kmsg.NewPtrDescribeClientQuotasResponse()
	quotas, err := c.broker.Quotas(c.ctx)
	var filter quotaFilter
	if err == nil {
		filter, err = quotaFilterOf(req)
	}
	if resp.ErrorCode, resp.ErrorMessage = outcome(err); err != nil {
		return resp
	}
	resp.Entries = []kmsg.DescribeClientQuotasResponseEntry{} // null is for an error
	for _, q := range quotas {
		if filter.matches(userPart, q.User) && filter.matches(clientIDPart, q.ClientID) {
			resp.Entries = append(resp.Entries, quotaEntry(q))
		}
	}
	return resp
}

// quotaFilter selects entities as KIP-546 says.
type quotaFilter struct {
	parts  map[string]kmsg.DescribeClientQuotasRequestComponent
	strict bool
}

func quotaFilterOf(req *kmsg.DescribeClientQuotasRequest) (quotaFilter, error) {
	f := quotaFilter{map[string]kmsg.DescribeClientQuotasRequestComponent{}, req.Strict}
	for _, part := range req.Components {
		_, repeated := f.parts[part.EntityType]
		if err := checkPart(part.EntityType, repeated); err != nil {
			return f, err
		}
		if part.MatchType < kmsg.QuotasMatchTypeExact || part.MatchType > kmsg.QuotasMatchTypeAny ||
			(part.MatchType == kmsg.QuotasMatchTypeExact) != (part.Match != nil) {
			return f, errcode.New(errcode.InvalidRequest,
				"the filter on %s needs match type 0 with a name, or 1 (the default) or 2 (any) without one", part.EntityType)
		}
		f.parts[part.EntityType] = part
	}
	return f, nil
}

func (f quotaFilter) matches(part string, name quota.Name) bool {
	switch want, asked := f.parts[part]; {
	case !asked:
		return !f.strict || !name.Given()
	case want.MatchType == kmsg.QuotasMatchTypeExact:
		return name.Text != "" && name.Text == *want.Match
	case want.MatchType == kmsg.QuotasMatchTypeDefault:
		return name.Default
	}
	return name.Given()
}

func quotaEntry(q quota.Quota) (entry kmsg.DescribeClientQuotasResponseEntry) {
	for _, part := range [...]string{userPart, clientIDPart} {
		if name := partOf(&q.Entity, part); name.Default {
			entry.Entity = append(entry.Entity, kmsg.DescribeClientQuotasResponseEntryEntity{Type: part})
		} else if name.Given() {
			entry.Entity = append(entry.Entity, kmsg.DescribeClientQuotasResponseEntryEntity{Type: part, Name: &name.Text})
		}
	}
	for key, rate := range q.Rates {
		if rate != 0 {
			entry.Values = append(entry.Values, kmsg.DescribeClientQuotasResponseEntryValue{Key: quota.Key(key).String(), Value: float64(rate)})
		}
	}
	return entry
}

func (c *conn) alterClientQuotas(req *kmsg.AlterClientQuotasRequest) *kmsg.AlterClientQuotasResponse {
	resp := kmsg.NewPtrAlterClientQuotasResponse()
	for _, done := range applyEach(c.ctx, defaultTimeout, req.Entries, entityKey,
		func(ctx context.Context, entry kmsg.AlterClientQuotasRequestEntry) (*metadata.Topic, error) {
			return nil, c.broker.AlterQuota(ctx, req.ValidateOnly, func() (quota.Change, error) { return quotaChangeOf(entry) })
		}) {
		var result kmsg.AlterClientQuotasResponseEntry
		for _, part := range done.item.Entity {
			result.Entity = append(result.Entity, kmsg.AlterClientQuotasResponseEntryEntity{Type: part.Type, Name: part.Name})
		}
		result.ErrorCode, result.ErrorMessage = outcome(done.err)
		resp.Entries = append(resp.Entries, result)
	}
	return resp
}

// entityKey is the same for entries that name the same entity, valid or not.
func entityKey(entry kmsg.AlterClientQuotasRequestEntry) string {
	parts := map[string]quota.Name{}
	for _, part := range entry.Entity {
		parts[part.Type] = quotaNameOf(part.Name)
	}
	return fmt.Sprintf("%#v", parts) // in order of key
}

func quotaNameOf(text *string) quota.Name {
	if text == nil {
		return quota.Name{Default: true}
	}
	return quota.Name{Text: *text}
}

func quotaChangeOf(entry kmsg.AlterClientQuotasRequestEntry) (change quota.Change, err error) {
	for _, part := range entry.Entity {
		name := partOf(&change.Entity, part.Type)
		if err := checkPart(part.Type, name.Given()); err != nil {
			return change, err
		}
		if *name = quotaNameOf(part.Name); !name.Given() {
			return change, errcode.New(errcode.InvalidRequest, "the name of the %s is empty; the default's is null", part.Type)
		}
	}
	for _, op := range entry.Ops {
		switch key, err := quota.ParseKey(op.Key); {
		case err != nil:
			return change, err
		case change.Remove[key] || change.Set[key] != 0:
			return change, errcode.New(errcode.InvalidRequest, "%s is given twice", key)
		case op.Remove:
			change.Remove[key] = true
		case op.Value != math.Trunc(op.Value) || op.Value < 1 || op.Value > float64(quota.MaxRate):
			return change, quota.BadRate(key, op.Value)
		default:
			change.Set[key] = quota.Rate(op.Value)
		}
	}
	return change, nil
}
