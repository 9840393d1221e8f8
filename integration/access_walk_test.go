package integration

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/acl"
	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
)

var refusalCodes = map[acl.ResourceType]errcode.Code{
	acl.Topic: errcode.TopicAuthorizationFailed, acl.Group: errcode.GroupAuthorizationFailed,
	acl.TransactionalID: errcode.TransactionalIDAuthorizationFailed, acl.Cluster: errcode.ClusterAuthorizationFailed,
}

// refusal returns the answer's first code about rights, or [errcode.None].
func (a doorAnswer) refusal() errcode.Code {
	for _, code := range a.codes {
		if slices.Contains(slices.Collect(maps.Values(refusalCodes)), code) {
			return code
		}
	}
	return errcode.None
}

// probe is a rule, with the way to send its request.
type probe struct {
	accessRule
	name string
	ask  func(*visitor, subjects) doorAnswer
	// older marks a version of a Kafka request before the newest.
	older bool
}

// walk is a cluster with a topic, a group and an open transaction, and callers that try to get at them.
type walk struct {
	t     *testing.T
	c     *cluster
	admin *client.Client
	// real exists, and absent does not.
	real, absent subjects
	// The outsider has every right to other topics, groups and ids. The holder has those in held.
	nobody, outsider, holder *visitor
	held                     needs
}

// TestEveryOperationIsGuarded sends all that the doors serve. Without credentials each request must be shut out, and
// without rights refused or emptied, alike for what exists and what does not. The rights that its rule lists must
// suffice, and each must be needed.
func TestEveryOperationIsGuarded(t *testing.T) {
	t.Parallel()
	w := newWalk(t)
	probes := slices.Concat(w.grpcProbes(), w.kafkaProbes(), w.httpProbes())
	for _, p := range probes {
		w.checkWithoutRights(p)
	}
	// The listings go first, since the others change what there is to list.
	for _, listings := range []bool{true, false} {
		for _, p := range probes {
			if p.listing == listings && !p.older && len(p.needs) > 0 {
				w.checkWithRights(p)
			}
		}
	}
}

func newWalk(t *testing.T) *walk {
	c := startCluster(t, withSecurity(), withBrokers(1), withControllers(1), withSetting("http.pprof.enable", "true"),
		withSetting("auto.create.topics.enable", "true"))
	as := func(name string) *visitor { return newVisitor(c, c.clientCertificate(name, time.Time{})) }
	w := &walk{
		t: t, c: c, admin: c.superClient(),
		real:   subjects{topic: "real-topic", group: "real-group", txn: "real-txn"},
		absent: subjects{"fake-topic", "fake-group", "fake-txn", id.New[id.Topic]()},
		nobody: as("nobody"), outsider: as("outsider"), holder: as("holder"),
	}
	w.restore()
	for _, kind := range []acl.ResourceType{acl.Topic, acl.Group, acl.TransactionalID} {
		allow(t, w.admin, "User:CN=outsider", acl.All, acl.Pattern{ResourceType: kind, Name: "other-", PatternType: acl.Prefixed})
	}
	producer, err := w.admin.NewTransactionalProducer(testContext(t), w.real.txn, client.WithTransactionTimeout(10*time.Minute))
	must(t, err)
	open, err := producer.Begin(testContext(t))
	must(t, err)
	_, err = open.Send(testContext(t), client.Record{Topic: w.real.topic, Value: []byte("x")})
	must(t, err)
	return w
}

func allow(t *testing.T, admin *client.Client, principal string, op acl.Operation, on acl.Pattern) {
	t.Helper()
	rule := acl.Rule{Permission: acl.Allow, Principal: principal, Host: acl.Wildcard, Operation: op, Pattern: on}
	_, err := admin.Admin().CreateACLs(testContext(t), []acl.Rule{rule}, client.ACLOptions{})
	must(t, err)
}

func revoke(t *testing.T, admin *client.Client, rules acl.Filter) {
	t.Helper()
	_, err := admin.Admin().DeleteACLs(testContext(t), []acl.Filter{rules}, client.ACLOptions{})
	must(t, err)
}

// restore makes the topic and the group, which some requests delete.
func (w *walk) restore() {
	ctx, admin := testContext(w.t), w.admin.Admin()
	if _, err := admin.CreateTopic(ctx, client.NewTopic{Name: w.real.topic, Partitions: 1}); !errors.Is(err, errcode.TopicAlreadyExists) {
		must(w.t, err)
	}
	topic, err := w.admin.Topic(ctx, w.real.topic, client.Fresh())
	must(w.t, err)
	w.real.topicID = id.Topic(topic.ID)
	if _, err := admin.ResetGroup(ctx, w.real.group, client.GroupReset{Topic: w.real.topic, To: client.Earliest()}); !errors.Is(err, errcode.NonEmptyGroup) {
		must(w.t, err)
	}
}

// match fails for a method that has no rule, and for a rule that has no method.
func (w *walk) match(served []string, rules []accessRule) []accessRule {
	for _, method := range served {
		if !slices.ContainsFunc(rules, func(r accessRule) bool { return r.method == method }) {
			w.t.Errorf("%s has no rule: check its caller in package broker, and add it to access_rules_test.go", method)
		}
	}
	return slices.DeleteFunc(slices.Clone(rules), func(r accessRule) bool {
		stale := !slices.Contains(served, r.method)
		if stale {
			w.t.Errorf("%s has a rule, and is not served", r.method)
		}
		return stale
	})
}

func (w *walk) grpcProbes() (probes []probe) {
	methods := w.nobody.grpcMethods(w.t)
	for _, r := range w.match(slices.Sorted(maps.Keys(methods)), grpcRules) {
		probes = append(probes, probe{accessRule: r, name: r.method + " " + r.json, ask: func(v *visitor, s subjects) doorAnswer {
			return v.askGRPC(w.t, methods[r.method], s.expand(r.json))
		}})
	}
	return probes
}

// kafkaProbes takes the requests from ApiVersions, which is made from the door's table, each in every version.
func (w *walk) kafkaProbes() (probes []probe) {
	served := map[string]kmsg.ApiVersionsResponseApiKey{}
	for _, k := range w.nobody.exchange(w.t, kmsg.NewPtrApiVersionsRequest()).(*kmsg.ApiVersionsResponse).ApiKeys {
		served[kmsg.NameForKey(k.ApiKey)] = k
	}
	for _, r := range w.match(slices.Sorted(maps.Keys(served)), kafkaRules) {
		k := served[r.method]
		for version := max(k.MinVersion, r.since); version <= k.MaxVersion; version++ {
			probes = append(probes, probe{r, fmt.Sprintf("%s v%d %s", r.method, version, r.json), func(v *visitor, s subjects) doorAnswer {
				return v.askKafka(w.t, kmsg.Key(k.ApiKey), version, r, s)
			}, version < k.MaxVersion})
		}
	}
	return probes
}

func (w *walk) httpProbes() (probes []probe) {
	for _, r := range w.match(httpRoutes(), httpRules) {
		probes = append(probes, probe{accessRule: r, name: r.method, ask: func(v *visitor, s subjects) doorAnswer { return v.askHTTP(w.t, r, s) }})
	}
	return probes
}

// askAnonymously takes a new connection, since a broker closes one that has not authenticated in time.
func (w *walk) askAnonymously(p probe) doorAnswer {
	v := newVisitor(w.c, w.c.Security().TLS())
	defer v.close()
	return p.ask(v, w.real)
}

func (w *walk) checkWithoutRights(p probe) {
	if p.public {
		if a := w.askAnonymously(p); a.refusal() != errcode.None || strings.Contains(a.text, "real-") {
			w.t.Errorf("%s is public, and answered %s", p.name, a.text)
		}
		return
	}
	if !p.older { // each takes a new connection
		if a := w.askAnonymously(p); !a.shutOut {
			w.t.Errorf("%s served an anonymous caller: %s", p.name, a.text)
		}
	}
	switch a := p.ask(w.nobody, w.real); {
	case a.shutOut:
		w.t.Errorf("%s shut out a user: %s", p.name, a.text)
	case p.listing || len(p.needs) == 0:
		if a.refusal() != errcode.None || w.real.blank(a.text) != a.text {
			w.t.Errorf("%s is not empty for a user with no rights: %s", p.name, a.text)
		}
	case !slices.ContainsFunc(p.needs, func(n need) bool { return refusalCodes[n.kind] == a.refusal() }):
		w.t.Errorf("%s did not refuse a user with no rights: %s", p.name, a.text)
	}
	// Each producer id differs from the last.
	if len(p.needs) == 0 || p.needs[0].op == acl.IdempotentWrite {
		return
	}
	for _, v := range []*visitor{w.nobody, w.outsider} {
		if known, unknown := w.real.blank(p.ask(v, w.real).text), w.absent.blank(p.ask(v, w.absent).text); known != unknown {
			w.t.Errorf("%s tells what exists:\n%s\nfrom what does not:\n%s", p.name, known, unknown)
		}
	}
}

func (w *walk) checkWithRights(p probe) {
	for i := 0; len(p.needs) > 1 && i < len(p.needs); i++ {
		w.hold(slices.Delete(slices.Clone(p.needs), i, i+1))
		a := p.ask(w.holder, w.real)
		if a.refusal() != refusalCodes[p.needs[i].kind] {
			w.t.Errorf("%s was not refused without %v: %s", p.name, p.needs[i], a.text)
		}
	}
	w.hold(p.needs)
	if a := p.ask(w.holder, w.real); a.shutOut || a.refusal() != errcode.None || p.listing && !strings.Contains(a.text, "real-") {
		w.t.Errorf("%s was not served with %v: %s", p.name, p.needs, a.text)
	}
	if p.needs[0].op == acl.Delete {
		w.restore()
	}
}

// hold gives the holder exactly these rights. The only broker has them when it has confirmed them.
func (w *walk) hold(rights needs) {
	if slices.Equal(rights, w.held) {
		return
	}
	revoke(w.t, w.admin, acl.Filter{Principal: "User:CN=holder"})
	names := map[acl.ResourceType]string{acl.Topic: w.real.topic, acl.Group: w.real.group, acl.TransactionalID: w.real.txn, acl.Cluster: acl.ClusterName}
	for _, n := range rights {
		allow(w.t, w.admin, "User:CN=holder", n.op, acl.Resource{Type: n.kind, Name: names[n.kind]}.Literal())
	}
	w.held = rights
}
