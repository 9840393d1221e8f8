package main

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

var (
	image     = flag.String("k8s.image", "", "run TestOnKubernetes with this image of Sluice")
	loadImage = flag.String("k8s.load-image", "", "the image that has this package's program")
)

const (
	sluicePods = "app.kubernetes.io/name=sluice"
	loadPod    = "load"
	// baseImage is the one that the manifests name.
	baseImage   = "sluice:dev"
	controllers = 3
	// firstController is the id of sluice-controller-0.
	firstController = 1001
)

const loadManifest = `
apiVersion: v1
kind: Pod
metadata: {name: %s}
spec:
  restartPolicy: Never
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
  containers:
    - name: load
      image: %q
      command: [kubetest, run, "sluice:7071"]
      resources: {requests: {cpu: 200m, memory: 256Mi}}
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
`

// TestOnKubernetes is `make test-k8s`.
func TestOnKubernetes(t *testing.T) {
	if *image == "" {
		t.Skip("it needs a Kubernetes cluster: make test-k8s")
	}
	c := install(t)
	for _, step := range []struct {
		name string
		do   func()
		// planned steps must fail no write, and keep every partition writable.
		planned bool
	}{
		{"delete a broker's pod", func() { c.deletePods("sluice-broker-0") }, true},
		{"force-delete a broker's pod", func() { c.deletePods("sluice-broker-1", "--force", "--grace-period=0") }, false},
		{"delete a broker's volume claim", func() { c.replaceVolume("sluice-broker-2") }, true},
		{"delete the active controller's volume claim", func() { c.replaceVolume(c.activeController()) }, true},
		{"roll the controllers", func() { c.roll("sluice-controller") }, true},
		{"roll the brokers", func() { c.roll("sluice-broker") }, true},
		{"delete all pods at once", func() { c.deletePods("--selector=" + sluicePods) }, false},
		{"scale to 4 brokers", c.addBroker, true},
		{"scale back to 3", c.removeBroker, true},
	} {
		began := time.Now()
		step.do()
		c.await(c.whole)
		lap := askLoad[lap](c, "lap")
		t.Logf("%s: took %v; %d writes acknowledged, %d failed, longest wait %v", step.name,
			time.Since(began).Round(time.Second), lap.Acknowledged, lap.Failed, lap.LongestWait.Round(time.Millisecond))
		if lap.Acknowledged == 0 || step.planned && (lap.Failed > 0 || lap.Dips > 0 || lap.LongestWait > giveUpAfter) {
			t.Errorf("%s held writes up: %+v", step.name, lap)
		}
		if step.planned {
			c.expectNoRestarts(step.name)
		}
	}
	for _, v := range askLoad[[]verdict](c, "verdict") {
		t.Logf("workload %s, seed %d: %+v", v.Workload, v.Seed, v.Totals)
		for _, f := range v.Findings {
			t.Errorf("%q is broken %d times:\n%s", f.Rule, f.Count, strings.Join(f.Examples, "\n"))
		}
	}
}

// A cluster is deploy/k8s in a namespace, under load.
type cluster struct {
	*namespace
	brokers int
	// restarts has the count that each pod had, by its uid, when the cluster was last whole, and newRestarts names
	// the pods whose count had risen then.
	restarts    map[string]int
	newRestarts []string
}

func install(t *testing.T) *cluster {
	c := &cluster{namespace: newNamespace(t), brokers: 3, restarts: map[string]int{}}
	c.create(strings.ReplaceAll(c.kubectl("kustomize", "../k8s"), "image: "+baseImage, "image: "+*image))
	c.await(c.whole)
	c.expectNoRestarts("the first start")
	c.create(fmt.Sprintf(loadManifest, loadPod, *loadImage))
	c.await(func() error {
		_, err := query[lap](c.namespace, "exec", loadPod, "--", "kubetest", "lap")
		return err
	})
	return c
}

func askLoad[T any](c *cluster, question string) T {
	c.t.Helper()
	answer, err := query[T](c.namespace, "exec", loadPod, "--", "kubetest", question)
	if err != nil {
		c.t.Fatal(err)
	}
	return answer
}

// sluice returns kubectl's arguments for a command of Sluice's, run as docs/kubernetes.md does.
func sluice(args ...string) []string {
	return append([]string{"exec", "sluice-broker-0", "--", "sluice"}, args...)
}

type status struct {
	Healthy          bool
	ActiveController int
	Controllers      []struct{ Voter bool }
	Brokers          []struct{ ID, Leaders, Replicas int }
}

func (c *cluster) status() (status, error) {
	return query[status](c.namespace, sluice("cluster", "status", "--output=json")...)
}

func (c *cluster) mustStatus() (s status) {
	c.t.Helper()
	c.await(func() (err error) {
		if s, err = c.status(); err == nil && !s.Healthy {
			return fmt.Errorf("the cluster is not healthy: %+v", s)
		}
		return err
	})
	return s
}

// whole returns nil if every pod is ready, every replica in sync and every controller a voter.
func (c *cluster) whole() error {
	pods, err := c.pods()
	if err != nil {
		return err
	}
	if len(pods) != controllers+c.brokers || slices.ContainsFunc(pods, func(p pod) bool { return !p.ready() }) {
		return fmt.Errorf("the pods are not %d ready ones: %+v", controllers+c.brokers, pods)
	}
	s, err := c.status()
	if err != nil {
		return err
	}
	if !s.Healthy || len(s.Brokers) != c.brokers || len(s.Controllers) != controllers ||
		slices.ContainsFunc(s.Controllers, func(c struct{ Voter bool }) bool { return !c.Voter }) {
		return fmt.Errorf("the cluster is not whole: %+v", s)
	}
	c.newRestarts = nil
	for _, p := range pods {
		if count := p.Status.ContainerStatuses[0].RestartCount; count > c.restarts[p.Metadata.UID] {
			c.restarts[p.Metadata.UID], c.newRestarts = count, append(c.newRestarts, p.Metadata.Name)
		}
	}
	return nil
}

// expectNoRestarts fails the test if a node has exited by itself, or was killed by a probe or for its memory.
func (c *cluster) expectNoRestarts(during string) {
	for _, name := range c.newRestarts {
		c.t.Errorf("%s restarted during %q. It ended with:\n%s", name, during, c.kubectl("logs", name, "--previous", "--tail=20"))
	}
}

func (c *cluster) activeController() string {
	return "sluice-controller-" + strconv.Itoa(c.mustStatus().ActiveController-firstController)
}

// deletePods returns once the pods have gone.
func (c *cluster) deletePods(args ...string) {
	c.kubectl(append([]string{"delete", "pods"}, args...)...)
}

// replaceVolume brings a pod back under its name with a blank volume.
func (c *cluster) replaceVolume(name string) {
	claim := "persistentvolumeclaim/data-" + name
	volume := func() (string, error) { return c.try("", "get", claim, "--output=jsonpath={.spec.volumeName}") }
	old := c.must(volume())
	c.kubectl("delete", claim, "--wait=false") // it goes once its pod has
	c.deletePods(name)
	c.await(func() error {
		now, err := volume()
		if err == nil && (now == old || now == "") {
			return errors.New(claim + " has no new volume")
		}
		return err
	})
}

// roll replaces a StatefulSet's pods as an upgrade would, paced by nothing but their readiness.
func (c *cluster) roll(set string) {
	c.kubectl("rollout", "restart", "statefulset/"+set)
	c.kubectl("rollout", "status", "statefulset/"+set)
}

func (c *cluster) scale(brokers int) {
	c.brokers = brokers
	c.kubectl("scale", "statefulset/sluice-broker", "--replicas="+strconv.Itoa(brokers))
}

func (c *cluster) addBroker() {
	c.scale(4)
	c.await(c.whole)
	c.expectNoRestarts("the fourth broker's start")
	c.kubectl(sluice("cluster", "rebalance")...)
	c.await(func() error {
		s, err := c.status()
		if err == nil && (s.Brokers[3].Replicas == 0 || s.Brokers[3].Leaders == 0) {
			return fmt.Errorf("the new broker has no share of the work: %+v", s)
		}
		return err
	})
}

func (c *cluster) removeBroker() {
	c.kubectl(sluice("broker", "decommission", "4")...)
	c.scale(3)
	c.kubectl("delete", "persistentvolumeclaim/data-sluice-broker-3")
}
