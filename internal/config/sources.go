package config

import (
	"fmt"
	"slices"
	"strings"
)

// EnvironmentPrefix begins the name of every variable that is a setting. No other variable is read, so those
// that Kubernetes makes for a service called sluice cannot be taken for settings.
const EnvironmentPrefix = "SLUICE_SET_"

// Assignment is one value that was given for a setting, not yet checked.
type Assignment struct {
	Name, Value string
	// Origin says where it was given, for errors.
	Origin string
}

// FromFlags reads the values of --set flags.
func FromFlags(flags []string) ([]Assignment, error) {
	var given []Assignment
	for _, flag := range flags {
		name, value, found := strings.Cut(flag, "=")
		if !found {
			return nil, fmt.Errorf("--set %q must have the form KEY=VALUE", flag)
		}
		given = append(given, Assignment{Name: strings.TrimSpace(name), Value: value, Origin: "--set"})
	}
	return given, nil
}

// FromEnvironment picks the settings out of [os.Environ]. SLUICE_SET_NODE_ID gives node.id.
func FromEnvironment(environ []string) []Assignment {
	var given []Assignment
	for _, entry := range slices.Sorted(slices.Values(environ)) {
		variable, value, _ := strings.Cut(entry, "=")
		if rest, found := strings.CutPrefix(variable, EnvironmentPrefix); found && !describesService(variable, environ) {
			name := strings.ToLower(strings.ReplaceAll(rest, "_", "."))
			given = append(given, Assignment{Name: name, Value: value, Origin: variable})
		}
	}
	return given
}

// describesService reports whether Kubernetes made the variable for a Service such as sluice-set. Those of a
// Service X are X_SERVICE_HOST, and names that begin with X_SERVICE_PORT or X_PORT.
func describesService(variable string, environ []string) bool {
	return slices.ContainsFunc(environ, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		service, found := strings.CutSuffix(name, "_SERVICE_HOST")
		return found && (variable == name || strings.HasPrefix(variable, service+"_SERVICE_PORT") || strings.HasPrefix(variable, service+"_PORT"))
	})
}
