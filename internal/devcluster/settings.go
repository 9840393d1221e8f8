package devcluster

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/internal/config"
	"github.com/sluicemq/sluice/internal/id"
)

const (
	// maxBrokers keeps the ids of brokers below those of controllers.
	maxBrokers = firstController - firstBroker
	// maxUsualBrokers is how many brokers have well-known ports.
	maxUsualBrokers = 9
	// usualReplicas is how many replicas the internal topics get if there are brokers enough.
	usualReplicas = 3
)

// ownSettings are those that the supervisor decides for each node.
var ownSettings = []string{
	config.NodeID, config.LogDirs, config.Listeners, config.AdvertisedListeners,
	config.ClusterName, config.ClusterSeeds, config.QuorumSize,
}

// Check returns the first fault that can be seen without looking at the machine. [Start] calls it too.
func (o Options) Check() error {
	switch {
	case o.Dir == "" || strings.Contains(o.Dir, ","):
		return fmt.Errorf("--dir cannot be %q: it must be a path without a comma", o.Dir)
	case o.Brokers < 0 || o.Brokers > maxBrokers:
		return fmt.Errorf("--num-brokers cannot be %d: it must be from 1 to %d", o.Brokers, maxBrokers)
	case !slices.Contains([]int{0, 1, 3, 5}, o.Controllers):
		return fmt.Errorf("--num-controllers cannot be %d: it must be 1, 3 or 5", o.Controllers)
	}
	for _, name := range slices.Sorted(maps.Keys(o.Settings)) {
		if err := CheckSetting(config.Assignment{Name: name, Value: o.Settings[name], Origin: "settings"}); err != nil {
			return err
		}
	}
	return nil
}

// CheckSetting says why a setting cannot be given to a local cluster, if it cannot.
func CheckSetting(given config.Assignment) error {
	if slices.Contains(ownSettings, given.Name) {
		return fmt.Errorf("%s: sluice dev chooses %s itself; see its --dir, --free-ports and --num-* flags", given.Origin, given.Name)
	}
	setting, err := config.Find(given.Name)
	if err == nil {
		err = setting.Check(given.Value)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", given.Origin, err)
	}
	return nil
}

// sharedSettings returns what is the same for all nodes, the user's settings included.
func sharedSettings(l layout, security *Security, given map[string]string) []config.Assignment {
	// The number of brokers is known here, so that none need wait to see whether more turn up.
	internalReplicas := strconv.Itoa(min(max(l.count(id.RoleBroker), 1), usualReplicas))
	values := map[string]string{
		config.OffsetsReplicas:      internalReplicas,
		config.TransactionsReplicas: internalReplicas,
		config.ClusterName:          l.Name,
		config.ClusterSeeds:         strings.Join(l.addresses(id.RoleController, config.Peer), ","),
		config.QuorumSize:           strconv.Itoa(l.count(id.RoleController)),
		config.AutoCreateTopics:     "true",
	}
	maps.Copy(values, security.settings())
	maps.Copy(values, given)
	var settings []config.Assignment
	for _, name := range slices.Sorted(maps.Keys(values)) {
		settings = append(settings, config.Assignment{Name: name, Value: values[name]})
	}
	return settings
}

// arguments returns the command line that runs a node.
func (c *Cluster) arguments(p place, dir string) []string {
	listeners := config.Addresses{}
	for listener := range p.Ports {
		listeners[listener] = p.address(listener)
	}
	own := []config.Assignment{
		{Name: config.NodeID, Value: strconv.Itoa(int(p.ID))},
		{Name: config.LogDirs, Value: dir},
		{Name: config.Listeners, Value: listeners.String()},
	}
	arguments := []string{string(p.Role), "run"}
	for _, a := range slices.Concat(own, c.settings) {
		if setting, _ := config.Find(a.Name); slices.Contains(setting.Roles(), p.Role) {
			arguments = append(arguments, "--set", a.Name+"="+a.Value)
		}
	}
	return arguments
}
