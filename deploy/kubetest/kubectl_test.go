package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/internal/chaos/workload"
)

// pollInterval passes between two questions to Kubernetes.
const pollInterval = time.Second

// A namespace is one of the test's own, in the cluster that kubectl points to.
type namespace struct {
	t    *testing.T
	ctx  context.Context
	name string
}

// newNamespace makes one that admits only restricted pods. It is removed when the test ends, also by Ctrl-C.
func newNamespace(t *testing.T) *namespace {
	ctx, stop := signal.NotifyContext(t.Context(), os.Interrupt)
	t.Cleanup(stop)
	n := &namespace{t: t, ctx: ctx}
	n.name = n.create(`{"apiVersion": "v1", "kind": "Namespace", "metadata": {
		"generateName": "sluice-test-", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}`)
	t.Logf("namespace %s", n.name)
	t.Cleanup(func() {
		n.ctx = context.WithoutCancel(ctx)
		if t.Failed() {
			n.saveEvidence()
		}
		n.kubectl("delete", "namespace", n.name)
	})
	return n
}

// try runs kubectl, and returns what it printed.
func (n *namespace) try(input string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(n.ctx, 4*patience) // a command in a pod may wait several times
	defer cancel()
	cmd := exec.CommandContext(ctx, "kubectl", append([]string{"--namespace=" + n.name}, args...)...)
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("kubectl %s: %w\n%s%s", strings.Join(args, " "), err, output, &stderr)
	}
	return string(output), nil
}

func (n *namespace) must(output string, err error) string {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
	return output
}

func (n *namespace) kubectl(args ...string) string {
	n.t.Helper()
	return n.must(n.try("", args...))
}

// create makes objects, and returns their names.
func (n *namespace) create(manifests string) string {
	n.t.Helper()
	return n.must(n.try(manifests, "create", "--filename=-", "--output=jsonpath={.metadata.name}"))
}

// query runs kubectl, and decodes the JSON that it prints.
func query[T any](n *namespace, args ...string) (answer T, _ error) {
	output, err := n.try("", args...)
	if err != nil {
		return answer, err
	}
	return answer, json.Unmarshal([]byte(output), &answer)
}

// await returns once a condition holds.
func (n *namespace) await(condition func() error) {
	n.t.Helper()
	ctx, cancel := context.WithTimeout(n.ctx, patience)
	defer cancel()
	for err := condition(); err != nil; err = condition() {
		if !workload.Sleep(ctx, pollInterval) {
			n.t.Fatalf("gave up waiting: %v", err)
		}
	}
}

type pod struct {
	Metadata struct{ Name, UID, DeletionTimestamp string }
	Status   struct {
		Phase             string
		ContainerStatuses []struct {
			Ready        bool
			RestartCount int
		}
	}
}

func (p pod) ready() bool {
	return p.Metadata.DeletionTimestamp == "" && len(p.Status.ContainerStatuses) == 1 && p.Status.ContainerStatuses[0].Ready
}

// pods returns those of the brokers and controllers.
func (n *namespace) pods() ([]pod, error) {
	list, err := query[struct{ Items []pod }](n, "get", "pods", "--selector="+sluicePods, "--output=json")
	return list.Items, err
}

// saveEvidence keeps what the namespace's removal would destroy.
func (n *namespace) saveEvidence() {
	file, err := os.CreateTemp("", n.name+"-*.log") // it must outlast the test
	if err != nil {
		n.t.Error(err)
		return
	}
	defer file.Close()
	for _, args := range [][]string{
		{"get", "pods,persistentvolumeclaims", "--output=wide"},
		{"events"},
		{"logs", loadPod},
		{"logs", "--selector=" + sluicePods, "--prefix", "--tail=-1", "--ignore-errors"},
	} {
		output, err := n.try("", args...)
		if err != nil {
			output = err.Error()
		}
		fmt.Fprintf(file, "== kubectl %s\n%s\n", strings.Join(args, " "), output)
	}
	n.t.Logf("the pods' logs and the events are in %s", file.Name())
}
