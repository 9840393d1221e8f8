package broker

import (
	"errors"
	"reflect"
	"slices"
	"testing"

	"github.com/sluicemq/sluice/acl"
	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/coordinator/group"
	"github.com/sluicemq/sluice/coordinator/txn"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
)

// guardedView is for a user that may write to orders, in an image that also has payroll.
func guardedView() (view View, orders, payroll id.Topic) {
	orders, payroll = id.New[id.Topic](), id.New[id.Topic]()
	edit := metadata.Empty().Edit()
	edit.PutTopic(orders, "orders", nil)
	edit.PutTopic(payroll, "payroll", nil)
	edit.AddACLs([]acl.Rule{{
		Permission: acl.Allow, Principal: "User:a", Host: acl.Wildcard, Operation: acl.Write, Pattern: auth.Topic("orders").Literal(),
	}})
	guard := auth.NewGuard(auth.Policy{Enabled: true}, func() *metadata.Image { return edit.Image }, nil)
	return NewView(edit.Image, guard, &auth.Caller{Principal: "User:a"}), orders, payroll
}

func TestFindingAnAllowedTopicAllocatesNothing(t *testing.T) {
	view, orders, _ := guardedView()
	allocations := testing.AllocsPerRun(100, func() {
		_, byName := view.Topic(auth.Write, "orders")
		if _, byID := view.TopicByID(auth.Write, orders); byName != nil || byID != nil {
			t.Fatal(byName, byID)
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestAViewWithoutACallerHasNoTopics(t *testing.T) {
	view, orders, _ := guardedView()
	view.caller = nil
	if _, err := view.TopicByID(auth.Describe, orders); !errors.Is(err, errcode.TopicAuthorizationFailed) {
		t.Errorf("by id: %v", err)
	}
	if topics := slices.Collect(view.Topics()); len(topics) > 0 {
		t.Errorf("%d topics are listed", len(topics))
	}
}

func TestDescriptionsLeaveOutHiddenTopics(t *testing.T) {
	view, orders, payroll := guardedView()
	both := []group.TopicPartitions{{Topic: "orders"}, {Topic: "payroll"}}
	member := view.member(group.MemberDescription{
		Subscription: group.Subscription{Topics: []string{"orders", "payroll"}}, Owned: both, Target: both,
		Metadata: []byte("payroll"), Assignment: []byte("payroll"),
	})
	want := group.MemberDescription{Subscription: group.Subscription{Topics: []string{"orders"}}, Owned: both[:1], Target: both[:1]}
	if !reflect.DeepEqual(member, want) {
		t.Errorf("the member is %+v", member)
	}
	var d txn.Description
	d.Partitions = []id.TopicPartition{{Topic: orders}, {Topic: payroll}}
	if got := view.transaction(d).Partitions; !slices.Equal(got, d.Partitions[:1]) {
		t.Errorf("the transaction has %v", got)
	}
}
