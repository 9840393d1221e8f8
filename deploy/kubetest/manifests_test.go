package main

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/internal/config"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/node"
)

var roles = []id.Role{id.RoleController, id.RoleBroker}

func setOf(role id.Role) string { return "sluice-" + string(role) }

// settingsOf returns what a pod in the namespace "shop", on the machine 192.0.2.7, would start with.
func settingsOf(t *testing.T, role id.Role, ordinal int, overlay string) *config.Node {
	t.Helper()
	c := containerOf(t, setOf(role), overlay)
	fields := map[string]string{
		"metadata.name": fmt.Sprintf("%s-%d", setOf(role), ordinal), "metadata.namespace": "shop", "status.hostIP": "192.0.2.7",
	}
	var pairs, environment, flags []string
	for _, v := range c.Env { // a variable may use those before it
		value := strings.NewReplacer(pairs...).Replace(v.Value) + fields[v.From.Field.Path]
		pairs, environment = append(pairs, "$("+v.Name+")", value), append(environment, v.Name+"="+value)
	}
	for _, arg := range c.Args[1:] { // the first names the file
		assignment, isSetting := strings.CutPrefix(strings.NewReplacer(pairs...).Replace(arg), "--set=")
		if !isSetting || strings.Contains(assignment, "$(") {
			t.Fatalf("the argument %q is no setting, or names a variable that the pod lacks", arg)
		}
		flags = append(flags, assignment)
	}
	file := filepath.Join("../k8s/overlays", overlay, string(role)+".yaml")
	if _, err := os.Stat(file); err != nil {
		file = filepath.Join("../k8s/base/settings", string(role)+".yaml")
	}
	fromFile, err := config.FromFile(file)
	check(t, err)
	fromFlags, err := config.FromFlags(flags)
	check(t, err)
	settings, err := config.Resolve(role, slices.Concat(fromFile, config.FromEnvironment(environment), fromFlags))
	check(t, err)
	return settings
}

func portOf(t *testing.T, address string) int {
	t.Helper()
	_, digits, err := net.SplitHostPort(address)
	check(t, err)
	number, err := strconv.Atoi(digits)
	check(t, err)
	return number
}

func TestPodsTakeTheirIdentityFromTheirNames(t *testing.T) {
	for role, want := range map[id.Role]id.Node{id.RoleBroker: 3, id.RoleController: firstController + 2} {
		settings, set := settingsOf(t, role, 2, ""), find(t, "StatefulSet", setOf(role))
		if settings.ID != want {
			t.Errorf("%s-2 is node %d, want %d", setOf(role), settings.ID, want)
		}
		if !strings.Contains(settings.ClusterName, "shop") || !slices.Equal(settings.Seeds, []string{"sluice-controller.shop.svc:7191"}) {
			t.Errorf("a %s joins %q through %v, want the controllers of its own namespace", role, settings.ClusterName, settings.Seeds)
		}
		declared := containerOf(t, setOf(role), "").Ports
		for _, listener := range []config.Listener{config.GRPC, config.Kafka, config.Peer, config.HTTP} {
			bound, has := settings.Listeners[listener]
			if !has {
				continue
			}
			// That also requires it to be bound to every interface.
			if want := fmt.Sprintf("%s-2.%s.shop.svc%s", setOf(role), set.Spec.ServiceName, bound); settings.Advertised[listener] != want {
				t.Errorf("a %s advertises %s at %q, want %q", role, listener, settings.Advertised[listener], want)
			}
			if !slices.Contains(declared, port{Name: strings.ToLower(string(listener)), ContainerPort: portOf(t, bound)}) {
				t.Errorf("a %s binds %s to %s, but has the ports %v", role, listener, bound, declared)
			}
		}
	}
}

func TestTrapsAreGuarded(t *testing.T) {
	for _, role := range roles {
		set, settings := find(t, "StatefulSet", setOf(role)).Spec, settingsOf(t, role, 0, "")
		headless, pod := find(t, "Service", set.ServiceName).Spec, set.Template.Spec
		c := pod.Containers[0]
		for rule, holds := range map[string]bool{
			"pods do not wait for each other":          set.PodManagementPolicy == "Parallel",
			"a pod has its name before it is ready":    headless.ClusterIP == "None" && headless.PublishNotReadyAddresses,
			"Services make no variables":               pod.EnableServiceLinks != nil && !*pod.EnableServiceLinks,
			"the grace period outlasts the hand-over":  time.Duration(pod.GraceSeconds)*time.Second > node.ExitTimeout,
			"SIGTERM goes straight to the program":     slices.Equal(c.Command, []string{string(role)}),
			"no probe that kills depends on a quorum":  c.Startup.Get.Path == "/livez" && c.Liveness.Get.Path == "/livez",
			"an update waits for readiness":            c.Readiness.Get.Path == "/readyz",
			"evictions take one pod at a time":         find(t, "PodDisruptionBudget", setOf(role)).Spec.MaxUnavailable == 1,
			"there is a memory limit for Go to follow": c.Resources.Limits["memory"] != "",
			"data can go only to the claimed volume":   c.Security.ReadOnlyRoot && slices.Contains(c.Mounts, mount{"data", settings.Dir}),
			"the image is the one that tests replace":  c.Image == baseImage,
		} {
			if !holds {
				t.Errorf("for %ss it does not hold that %s", role, rule)
			}
		}
	}
	if wait := settingsOf(t, id.RoleBroker, 0, "").NameWait; wait <= 30*time.Second {
		t.Errorf("a broker waits %v for its name, and CoreDNS may give its old address for longer", wait)
	}
	if find(t, "Service", "sluice").Spec.PublishNotReadyAddresses {
		t.Error("clients are sent to brokers that are not ready")
	}
	if size, pods := settingsOf(t, id.RoleController, 0, "").QuorumSize, find(t, "StatefulSet", "sluice-controller").Spec.Replicas; size != pods {
		t.Errorf("%d controllers wait for a quorum of %d", pods, size)
	}
}

func TestOnlyPeerPortsAreClosedToClients(t *testing.T) {
	openToAll := map[int]bool{}
	for _, rule := range find(t, "NetworkPolicy", "sluice").Spec.Ingress {
		for _, p := range rule.Ports {
			openToAll[p.Port] = openToAll[p.Port] || len(rule.From) == 0
		}
		if len(rule.Ports) == 0 {
			t.Error("a rule opens every port")
		}
	}
	for _, role := range roles {
		for listener, address := range settingsOf(t, role, 0, "").Listeners {
			if open, named := openToAll[portOf(t, address)]; !named || open == (listener == config.Peer) {
				t.Errorf("%s of a %s: in the policy %t, open to all %t", listener, role, named, open)
			}
		}
	}
}

func TestSingleOverlayWaitsForNoOtherNode(t *testing.T) {
	controller, b := settingsOf(t, id.RoleController, 0, "single"), settingsOf(t, id.RoleBroker, 0, "single")
	if controller.QuorumSize != 1 || b.DefaultReplicas != 1 || b.OffsetsReplicas != 1 || b.TransactionsReplicas != 1 {
		t.Errorf("the quorum is %d, and topics have %d, %d and %d replicas",
			controller.QuorumSize, b.DefaultReplicas, b.OffsetsReplicas, b.TransactionsReplicas)
	}
}

func TestExternalOverlayAdvertisesEachBrokersOwnService(t *testing.T) {
	for ordinal := range find(t, "StatefulSet", "sluice-broker").Spec.Replicas {
		settings := settingsOf(t, id.RoleBroker, ordinal, "external")
		service := find(t, "Service", fmt.Sprintf("sluice-broker-%d-external", ordinal)).Spec
		for name, listener := range map[string]config.Listener{"grpc": config.ExternalGRPC, "kafka": config.ExternalKafka} {
			advertised := settings.Advertised[listener]
			want := port{Name: name, Port: portOf(t, settings.Listeners[listener]), NodePort: portOf(t, advertised)}
			if !strings.HasPrefix(advertised, "192.0.2.7:") || !slices.Contains(service.Ports, want) {
				t.Errorf("pod %d advertises %s at %s, and its Service has %v", ordinal, listener, advertised, service.Ports)
			}
		}
	}
}

func TestSecureOverlayClosesEveryListener(t *testing.T) {
	for _, role := range roles {
		s, c := settingsOf(t, role, 0, "secure"), containerOf(t, setOf(role), "secure")
		files := []string{s.TLS.Keystore, s.TLS.Key, s.TLS.Truststore, s.PeerTLS.Keystore, s.PeerTLS.Key, s.PeerTLS.Truststore}
		if role == id.RoleBroker {
			files = append(files, s.AdminFile)
			if len(s.Mechanisms) == 0 || !s.Policy.Enabled || len(s.Policy.SuperUsers) == 0 {
				t.Errorf("brokers take %v, and have the policy %+v", s.Mechanisms, s.Policy)
			}
		}
		for _, file := range files {
			if !slices.ContainsFunc(c.Mounts, func(m mount) bool { return m.Path == filepath.Dir(file) }) {
				t.Errorf("a %s reads %q, and has the mounts %v", role, file, c.Mounts)
			}
		}
		for _, p := range []probe{c.Startup, c.Liveness, c.Readiness} {
			if p.Get.Scheme != "HTTPS" {
				t.Errorf("a %s is asked for %s without TLS", role, p.Get.Path)
			}
		}
	}
}
