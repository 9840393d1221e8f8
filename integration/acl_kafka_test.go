package integration

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/errcode"
)

// kafkaACLs makes rules for a principal of their own, and returns it. Each version has prefixes but 0.
func kafkaACLs(t *testing.T, p kafkaTopic, v int16) *string {
	principal := "User:" + topicName(t)
	req := &kmsg.CreateACLsRequest{Version: v}
	for _, r := range []struct {
		name, host string
		pattern    kmsg.ACLResourcePatternType
	}{{"orders", "*", 3}, {"*", "*", 3}, {"orders", "a-name", 3}, {"ord", "10.0.0.1", 4}, {"orders", "*", 3}} {
		req.Creations = append(req.Creations, kmsg.CreateACLsRequestCreation{
			ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: r.name, ResourcePatternType: r.pattern,
			Principal: principal, Host: r.host, Operation: kmsg.ACLOperationRead, PermissionType: kmsg.ACLPermissionTypeAllow,
		})
	}
	var codes []errcode.Code
	for _, r := range kafkaCall[*kmsg.CreateACLsResponse](p.kafkaConn, req).Results {
		codes = append(codes, errcode.Code(r.ErrorCode))
	}
	kafkaEqual(t, "codes", codes, []errcode.Code{0, 0, errcode.InvalidRequest, 0, 0})
	t.Cleanup(func() { kafkaDeleteACLs(p, 3, kafkaACLFilter(&principal, nil, kmsg.ACLResourcePatternTypeAny)) })
	return &principal
}

func kafkaACLFilter(principal, name *string, pattern kmsg.ACLResourcePatternType) kmsg.DeleteACLsRequestFilter {
	return kmsg.DeleteACLsRequestFilter{
		ResourceType: kmsg.ACLResourceTypeAny, ResourceName: name, ResourcePatternType: pattern,
		Principal: principal, Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
}

func kafkaDeleteACLs(p kafkaTopic, v int16, filters ...kmsg.DeleteACLsRequestFilter) (results []string) {
	for _, r := range kafkaCall[*kmsg.DeleteACLsResponse](p.kafkaConn, &kmsg.DeleteACLsRequest{Version: v, Filters: filters}).Results {
		var names []string
		for _, m := range r.MatchingACLs {
			names = append(names, m.ResourceName)
		}
		results = append(results, fmt.Sprint(r.ErrorCode, names))
	}
	return results
}

func kafkaDescribeACLs(t *testing.T, p kafkaTopic, v int16, principal, name *string, pattern kmsg.ACLResourcePatternType) (found []string) {
	resp := kafkaCall[*kmsg.DescribeACLsResponse](p.kafkaConn, &kmsg.DescribeACLsRequest{
		Version: v, ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: name, ResourcePatternType: pattern,
		Principal: principal, Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	})
	kafkaWantCode(t, resp.ErrorCode, errcode.None)
	for _, r := range resp.Resources {
		for _, a := range r.ACLs {
			found = append(found, r.ResourceName+"@"+a.Host)
		}
	}
	slices.Sort(found)
	return found
}

func checkCreateACLs(t *testing.T, p kafkaTopic, v int16) {
	want := []string{"*@*", "orders@*"}
	if v == 0 {
		want = []string{"*@*", "ord@10.0.0.1", "orders@*"}
	}
	kafkaEqual(t, "literal rules", kafkaDescribeACLs(t, p, 3, kafkaACLs(t, p, v), nil, kmsg.ACLResourcePatternTypeLiteral), want)
}

func checkDescribeACLs(t *testing.T, p kafkaTopic, v int16) {
	principal := kafkaACLs(t, p, 3)
	for _, c := range []struct {
		name    *string
		pattern kmsg.ACLResourcePatternType
		want    []string
	}{
		{nil, kmsg.ACLResourcePatternTypeLiteral, []string{"*@*", "orders@*"}},
		{new(""), kmsg.ACLResourcePatternTypeLiteral, nil},
		{nil, kmsg.ACLResourcePatternTypePrefixed, []string{"ord@10.0.0.1"}},
		{new("orders"), kmsg.ACLResourcePatternTypeAny, []string{"orders@*"}},
		{new("orders"), kmsg.ACLResourcePatternTypeMatch, []string{"*@*", "ord@10.0.0.1", "orders@*"}},
		{new("other"), kmsg.ACLResourcePatternTypeMatch, []string{"*@*"}},
	} {
		if v > 0 || c.pattern == kmsg.ACLResourcePatternTypeLiteral {
			kafkaEqual(t, "rules", kafkaDescribeACLs(t, p, v, principal, c.name, c.pattern), c.want)
		}
	}
}

func checkDeleteACLs(t *testing.T, p kafkaTopic, v int16) {
	principal := kafkaACLs(t, p, 3)
	literal := func(name string) kmsg.DeleteACLsRequestFilter {
		return kafkaACLFilter(principal, &name, kmsg.ACLResourcePatternTypeLiteral)
	}
	got := kafkaDeleteACLs(p, v, literal(""), kmsg.DeleteACLsRequestFilter{}, literal("orders"), literal("ord"))
	kafkaEqual(t, "results", got, []string{"0 []", "42 []", "0 [orders]", "0 []"})
	kafkaEqual(t, "rules left", kafkaDescribeACLs(t, p, 3, principal, nil, kmsg.ACLResourcePatternTypeAny), []string{"*@*", "ord@10.0.0.1"})
}
