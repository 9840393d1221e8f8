package integration

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/sluicemq/sluice/acl"
	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/id"
)

func TestCLIManagesACLsBeforeTheyAreEnforced(t *testing.T) {
	t.Parallel()
	c, user := sharedCluster(t), topicName(t)
	// One broker, since another may be a moment behind.
	run := func(status int, line string, texts ...string) string {
		t.Helper()
		args := append(strings.Fields("acl "+line), "--principal", user, "--brokers", c.GRPCAddresses()[0])
		return strings.Join(strings.Fields(c.sluice("", args...).expect(t, status, texts...).stdout), " ")
	}
	shows := func(got, want string) {
		t.Helper()
		if want = strings.ReplaceAll(want, "WHO", "User:"+user); !strings.HasSuffix(got, want) {
			t.Errorf("printed %q, want it to end in %q", got, want)
		}
	}
	const consumer = " --consumer --topic-prefix ord --group a,b"
	run(0, "add --dry-run"+consumer, "would add 2 rules")
	shows(run(0, "add"+consumer, "Added 2 rules"), "NAME allow WHO * read topic prefixed ord allow WHO * read group literal a,b")
	run(0, "add"+consumer, "exist already")
	run(0, "add --deny --operation Read --topic orders --host 10.0.0.1")
	shows(run(0, "list --topic orders", "authorizer.enable=false"), "NAME deny WHO 10.0.0.1 read topic literal orders allow WHO * read topic prefixed ord")
	shows(run(0, "check --operation describe --topic orders"), `allowed Because: the rule: allow "WHO" read on every topic that begins with "ord"`)
	shows(run(1, "check --operation read --topic orders --host 10.0.0.1"), `refused Because: the rule: deny "WHO" from "10.0.0.1" read on topic "orders"`)
	shows(run(1, "check --operation write --topic orders -o json"), `{"allowed":false,"reason":"no-rule","host":"127.0.0.1","enforced":false}`)

	run(2, "add --consumer --topic orders", "--consumer needs --group")
	run(2, "add --producer --topic orders --group g", "no right to a group")
	run(2, "add --deny --operation read --topic ord*", "--topic-prefix")
	run(2, "add --operation write --group g", "the operations on a group are")
	run(2, "remove --topic=", "empty")

	run(0, "remove --dry-run", "would remove 2 rules")
	run(0, "remove"+consumer, "Removed 2 rules")
	run(0, "remove", "No allow rule matches")
	run(0, "remove --deny", "Removed 1 rule.")
	shows(run(0, "list -o json"), `{"enforced":false,"rules":[]}`)
}

func TestKadmGivesAndTakesARightAndBothAreAudited(t *testing.T) {
	t.Parallel()
	const password = "a password for the test"
	c, ctx, user := sharedSecureCluster(t), testContext(t), topicName(t)
	sdk := c.superClient().Admin()
	must(t, sdk.CreateUser(ctx, user, password))
	login := func(user, password string) *kadm.Client {
		k, err := kgo.NewClient(kgo.SeedBrokers(c.KafkaAddresses()...), kgo.DialTLSConfig(c.Security().TLS()),
			kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha512Mechanism()))
		must(t, err)
		t.Cleanup(k.Close)
		return kadm.NewClient(k)
	}
	admin, ordinary := login(c.Security().Admin, c.Security().Password), login(user, password)
	right := kadm.NewACLs().Allow("User:" + user).AllowHosts("*").Clusters().Operations(kadm.OpDescribe).ResourcePatternType(kadm.ACLPatternLiteral)
	awaitListing := func(want error) {
		t.Helper()
		eventually(t, func() error {
			found, err := ordinary.DescribeACLs(ctx, right)
			if err == nil && (!errors.Is(found[0].Err, want) || (want == nil) != (len(found[0].Described) == 1)) {
				return fmt.Errorf("got %+v, want %v", found, want) //nolint:errorlint // it is not the cause
			}
			return err
		})
	}
	awaitListing(kerr.ClusterAuthorizationFailed)
	created, err := admin.CreateACLs(ctx, right)
	must(t, err)
	must(t, created[0].Err)
	awaitListing(nil)
	deleted, err := admin.DeleteACLs(ctx, right)
	if must(t, err); len(deleted[0].Deleted) != 1 {
		t.Errorf("deleted %+v", deleted)
	}
	awaitListing(kerr.ClusterAuthorizationFailed)

	answer, err := sdk.CheckACL(ctx, client.ACLQuestion{Principal: "User:" + c.Security().Admin, Operation: acl.Read, Resource: acl.Resource{Type: acl.Group, Name: "g"}})
	if must(t, err); !answer.Allowed || !answer.Enforced || answer.Reason != acl.SuperUser {
		t.Errorf("the administrator got %+v", answer)
	}
	for _, want := range []string{
		"event=refused principal=User:" + user + " host=127.0.0.1",
		`action="create ACL: allow \"User:` + user + `\" describe on the cluster"`,
		`action="delete ACL: allow \"User:` + user + `\" describe on the cluster"`,
	} {
		eventually(t, func() error {
			for _, broker := range c.ids(id.RoleBroker) {
				if log, _ := os.ReadFile(c.node(broker).Log); strings.Contains(string(log), want) {
					return nil
				}
			}
			return fmt.Errorf("no broker has logged %s", want)
		})
	}
}
