package main

import (
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// An object has the fields of the manifests, of any kind, that the tests look at. The API server that
// .ci/manifests starts checks them all.
type object struct {
	Kind     string
	Metadata struct{ Name string }
	Spec     struct {
		ClusterIP                string `yaml:"clusterIP"`
		PublishNotReadyAddresses bool   `yaml:"publishNotReadyAddresses"`
		Ports                    []port
		MaxUnavailable           int `yaml:"maxUnavailable"`
		Ingress                  []struct {
			From  []yaml.Node
			Ports []port
		}
		Replicas            int
		ServiceName         string `yaml:"serviceName"`
		PodManagementPolicy string `yaml:"podManagementPolicy"`
		Template            struct{ Spec podSpec }
	}
}

type podSpec struct {
	EnableServiceLinks *bool `yaml:"enableServiceLinks"`
	GraceSeconds       int   `yaml:"terminationGracePeriodSeconds"`
	Containers         []container
}

type container struct {
	Image         string
	Command, Args []string
	Env           []variable
	Ports         []port
	Startup       probe `yaml:"startupProbe"`
	Liveness      probe `yaml:"livenessProbe"`
	Readiness     probe `yaml:"readinessProbe"`
	Resources     struct{ Limits map[string]string }
	Security      struct {
		ReadOnlyRoot bool `yaml:"readOnlyRootFilesystem"`
	} `yaml:"securityContext"`
	Mounts []mount `yaml:"volumeMounts"`
}

type mount struct {
	Name string
	Path string `yaml:"mountPath"`
}

type variable struct {
	Name, Value string
	From        struct {
		Field struct {
			Path string `yaml:"fieldPath"`
		} `yaml:"fieldRef"`
	} `yaml:"valueFrom"`
}

type port struct {
	Name          string
	Port          int
	ContainerPort int `yaml:"containerPort"`
	NodePort      int `yaml:"nodePort"`
}

type probe struct {
	Get struct{ Path, Port, Scheme string } `yaml:"httpGet"`
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// read decodes every document of the files under deploy/k8s that match a pattern.
func read[T any](t *testing.T, pattern string) (all []T) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join("../k8s", pattern))
	check(t, err)
	for _, path := range paths {
		text, err := os.ReadFile(path)
		check(t, err)
		for documents := yaml.NewDecoder(strings.NewReader(string(text))); ; {
			var one T
			err := documents.Decode(&one)
			if errors.Is(err, io.EOF) {
				break
			}
			check(t, err)
			all = append(all, one)
		}
	}
	return all
}

// find returns an object of the base or of an overlay.
func find(t *testing.T, kind, name string) object {
	t.Helper()
	all := slices.Concat(read[object](t, "base/*.yaml"), read[object](t, "overlays/*/*.yaml"))
	i := slices.IndexFunc(all, func(o object) bool { return o.Kind == kind && o.Metadata.Name == name })
	if i < 0 {
		t.Fatalf("there is no %s named %s", kind, name)
	}
	return all[i]
}

// containerOf returns a StatefulSet's container, with the arguments and variables that an overlay, if named, appends.
func containerOf(t *testing.T, set, overlay string) container {
	t.Helper()
	c := find(t, "StatefulSet", set).Spec.Template.Spec.Containers[0]
	if overlay == "" {
		return c
	}
	type kustomization struct {
		Patches []struct {
			Target struct{ Name string }
			Patch  string
		}
	}
	for _, p := range read[kustomization](t, filepath.Join("overlays", overlay, "kustomization.yaml"))[0].Patches {
		if cmp.Or(p.Target.Name, set) != set {
			continue
		}
		var operations []struct {
			Path  string
			Value yaml.Node
		}
		check(t, yaml.Unmarshal([]byte(p.Patch), &operations))
		for _, o := range operations {
			switch strings.TrimPrefix(o.Path, "/spec/template/spec/containers/0/") {
			case "args/-":
				c.Args = append(c.Args, o.Value.Value)
			case "volumeMounts/-":
				c.Mounts = append(c.Mounts, mount{})
				check(t, o.Value.Decode(&c.Mounts[len(c.Mounts)-1]))
			case "startupProbe/httpGet/scheme":
				c.Startup.Get.Scheme = o.Value.Value
			case "livenessProbe/httpGet/scheme":
				c.Liveness.Get.Scheme = o.Value.Value
			case "readinessProbe/httpGet/scheme":
				c.Readiness.Get.Scheme = o.Value.Value
			case "env/-":
				c.Env = append(c.Env, variable{})
				check(t, o.Value.Decode(&c.Env[len(c.Env)-1]))
			}
		}
	}
	return c
}
