package decide

import (
	"maps"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// ConfigureCluster edits the cluster-wide settings, all or none.
func (d *Draft) ConfigureCluster(request *clusterv1.ConfigureCluster) error {
	settings, err := edited(d.edit.Settings(), request, metadata.FindClusterSetting, d.clusterValueOf)
	if err != nil {
		return err
	}
	// A tool that replaces all settings with those of its own file knows nothing of the hold.
	namesHold := func(e *clusterv1.SettingEdit) bool { return e.GetKey() == metadata.HoldSetting }
	if hold, ok := d.edit.Settings()[metadata.HoldSetting]; ok && !slices.ContainsFunc(request.GetEdits(), namesHold) {
		settings[metadata.HoldSetting] = hold
	}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		setting, err := metadata.FindClusterSetting(name)
		if err != nil {
			return err
		}
		if err := setting.Check(settings[name]); err != nil {
			return err
		}
		settings[name] = strings.TrimSpace(settings[name])
	}
	if err := checkCompactionLags(settings, "log.cleaner."); err != nil {
		return err
	}
	if !maps.Equal(settings, d.edit.Settings()) {
		d.edit.SetSettings(settings)
		d.notef("the cluster now has the settings %q", pairs(settings))
		for t := range d.edit.Topics() {
			d.followMinISR(t.ID)
		}
	}
	return nil
}

// clusterValueOf returns what a known setting comes to in a cluster with the given settings.
func (d *Draft) clusterValueOf(settings map[string]string, name string) string {
	if value, ok := settings[name]; ok {
		return value
	}
	all := d.edit.DescribeCluster(nil)
	layers := all[slices.IndexFunc(all, func(v metadata.ClusterValue) bool { return v.Name == name })].Layers
	return layers[slices.IndexFunc(layers, func(l metadata.Layer) bool { return l.Source != metadata.SourceCluster })].Value
}
