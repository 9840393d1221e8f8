package integration

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
)

func (k *kafkaConn) alterQuota(version int16, part, name string, op kmsg.AlterClientQuotasRequestEntryOp) int16 {
	k.t.Helper()
	return kafkaCall[*kmsg.AlterClientQuotasResponse](k, &kmsg.AlterClientQuotasRequest{Version: version, Entries: []kmsg.AlterClientQuotasRequestEntry{{
		Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: part, Name: &name}}, Ops: []kmsg.AlterClientQuotasRequestEntryOp{op},
	}}}).Entries[0].ErrorCode
}

func checkAlterQuotas(t *testing.T, p kafkaTopic, v int16) {
	type op = kmsg.AlterClientQuotasRequestEntryOp
	kafkaWantCode(t, p.alterQuota(v, "user", p.name, op{Key: "producer_byte_rate", Value: 1}), errcode.None)
	kafkaWantCode(t, p.alterQuota(v, "user", p.name, op{Key: "producer_byte_rate", Remove: true}), errcode.None)
	kafkaWantCode(t, p.alterQuota(v, "user", p.name, op{Key: "request_percentage", Value: 1}), errcode.InvalidRequest)
	kafkaWantCode(t, p.alterQuota(v, "ip", "127.0.0.1", op{Key: "producer_byte_rate", Value: 1}), errcode.InvalidRequest)
	kafkaWantCode(t, p.alterQuota(v, "user", "", op{Key: "producer_byte_rate", Value: 1}), errcode.InvalidRequest)
	for _, value := range []float64{0, -1, 1.5, 1e30, math.NaN(), math.Inf(1)} {
		kafkaWantCode(t, p.alterQuota(v, "user", p.name, op{Key: "consumer_byte_rate", Value: value}), errcode.InvalidRequest)
	}
}

func checkDescribeQuotas(t *testing.T, p kafkaTopic, v int16) {
	set := kmsg.AlterClientQuotasRequestEntryOp{Key: "consumer_byte_rate", Value: 7}
	kafkaWantCode(t, p.alterQuota(v, "client-id", p.name, set), errcode.None)
	describe := func(part string) *kmsg.DescribeClientQuotasResponse {
		return kafkaCall[*kmsg.DescribeClientQuotasResponse](p.kafkaConn, &kmsg.DescribeClientQuotasRequest{
			Version: v, Components: []kmsg.DescribeClientQuotasRequestComponent{{EntityType: part, Match: &p.name}},
		})
	}
	kafkaEqual(t, "values", describe("client-id").Entries[0].Values, []kmsg.DescribeClientQuotasResponseEntryValue{{Key: set.Key, Value: 7}})
	kafkaWantCode(t, describe("ip").ErrorCode, errcode.InvalidRequest)
	set.Remove = true
	kafkaWantCode(t, p.alterQuota(v, "client-id", p.name, set), errcode.None)
}

func TestQuotasThroughKadmAndTheCLI(t *testing.T) {
	t.Parallel()
	c, ctx, user := sharedCluster(t), testContext(t), topicName(t)
	admin := kadm.NewClient(kafkaClient(t, c))
	entry := kadm.AlterClientQuotaEntry{
		Entity: kadm.ClientQuotaEntity{{Type: "user", Name: &user}, {Type: "client-id"}},
		Ops:    []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: 1000}},
	}
	altered, err := admin.AlterClientQuotas(ctx, []kadm.AlterClientQuotaEntry{entry})
	must(t, errors.Join(err, altered[0].Err))
	entry.Ops[0].Value = 5
	altered, err = admin.ValidateAlterClientQuotas(ctx, []kadm.AlterClientQuotaEntry{entry})
	must(t, errors.Join(err, altered[0].Err))
	c.sluice("", "quota", "set", "--for-user", user, "--consumer-byte-rate", "2KiB").expect(t, 0, "Set the quota of user")
	c.sluice("", "quota", "set", "--for-user", "User:a", "--consumer-byte-rate", "1").expect(t, 1, `without "User:"`)
	c.sluice("", "quota", "set", "--consumer-byte-rate", "1").expect(t, 2, "say whose quota")
	c.awaitQuota(client.Quota{Entity: client.QuotaEntity{User: user}, ConsumerByteRate: 2048}, true)

	ofUser := kadm.DescribeClientQuotaComponent{Type: "user", MatchName: &user}
	for _, ask := range []struct {
		strict bool
		parts  []kadm.DescribeClientQuotaComponent
		want   []float64
	}{
		{false, []kadm.DescribeClientQuotaComponent{ofUser}, []float64{1000, 2048}},
		{true, []kadm.DescribeClientQuotaComponent{ofUser}, []float64{2048}},
		{true, []kadm.DescribeClientQuotaComponent{ofUser, {Type: "client-id", MatchType: kmsg.QuotasMatchTypeDefault}}, []float64{1000}},
		{false, []kadm.DescribeClientQuotaComponent{ofUser, {Type: "client-id", MatchType: kmsg.QuotasMatchTypeAny}}, []float64{1000}},
	} {
		described, err := admin.DescribeClientQuotas(ctx, ask.strict, ask.parts)
		must(t, err)
		var got []float64
		for _, q := range described {
			got = append(got, q.Values[0].Value)
		}
		if !slices.Equal(got, ask.want) {
			t.Errorf("%+v gave %v", ask, got)
		}
	}
	want := fmt.Sprintf(`{"user":%q,"defaultClientId":true,"producerByteRate":1000}`, user)
	if list := c.sluice("", "quota", "list", "-o", "json").expect(t, 0).stdout; !strings.HasPrefix(list, `{"quotas":[`) || !strings.Contains(list, want) {
		t.Errorf("the list is %s", list)
	}
	c.sluice("", "quota", "remove", "--for-user", user, "--producer-byte-rate").expect(t, 1, "has no producer_byte_rate")
	c.sluice("", "quota", "remove", "--for-user", user, "--default-client-id").expect(t, 0, "Removed")
	c.sluice("", "quota", "remove", "--for-user", user, "--consumer-byte-rate").expect(t, 0, "Removed the consumer_byte_rate")
	c.awaitQuota(client.Quota{Entity: client.QuotaEntity{User: user}, ConsumerByteRate: 2048}, false)
}
