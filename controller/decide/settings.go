package decide

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// ConfigureTopic edits a topic's own settings, all or none.
func (d *Draft) ConfigureTopic(request *clusterv1.ConfigureTopic) error {
	t, err := d.topic(id.FromBytes[id.Topic](request.GetTopicId()))
	if err != nil {
		return err
	}
	settings, err := edited(t.Settings, request, metadata.FindTopicSetting, d.valueOf)
	if err != nil {
		return err
	}
	if err := cmp.Or(checkSameLanes(t, settings), checkSettings(settings, fewestReplicas(t)), checkMinISRInForce(t, settings)); err != nil {
		return err
	}
	if !maps.Equal(settings, t.Settings) {
		d.edit.PutTopic(t.ID, t.Name, settings)
		d.notef("topic %s now has the settings %q", t.Name, pairs(settings))
		d.followMinISR(t.ID)
	}
	return nil
}

// editing is a request to change the settings of a topic or of the cluster.
type editing interface {
	GetReplace() bool
	GetEdits() []*clusterv1.SettingEdit
}

// valueFunc returns what a known setting comes to under the given settings, be it inherited.
type valueFunc func(settings map[string]string, name string) string

// edited returns a copy of present with the request's edits. The caller checks the values that result.
func edited[C metadata.Config](present map[string]string, request editing, find func(string) (metadata.Setting[C], error), valueOf valueFunc) (map[string]string, error) {
	settings := map[string]string{}
	if !request.GetReplace() {
		maps.Copy(settings, present)
	}
	seen := map[string]bool{}
	for _, edit := range request.GetEdits() {
		if seen[edit.GetKey()] {
			return nil, errcode.New(errcode.InvalidRequest, "the setting %q is changed twice in one request", edit.GetKey())
		}
		seen[edit.GetKey()] = true
		setting, err := find(edit.GetKey())
		if err != nil {
			return nil, err
		}
		if err := editSetting(settings, setting, edit, valueOf); err != nil {
			return nil, err
		}
	}
	return settings, nil
}

func editSetting[C metadata.Config](settings map[string]string, setting metadata.Setting[C], edit *clusterv1.SettingEdit, valueOf valueFunc) error {
	switch op := edit.GetOp(); op {
	case clusterv1.SettingEdit_OP_SET:
		settings[setting.Name] = edit.GetValue()
	case clusterv1.SettingEdit_OP_RESET:
		delete(settings, setting.Name)
	case clusterv1.SettingEdit_OP_APPEND, clusterv1.SettingEdit_OP_SUBTRACT:
		if setting.Kind != metadata.KindList {
			return errcode.New(errcode.InvalidConfig, "%s is not a list, so it can only be set or reset", setting.Name)
		}
		if err := setting.Check(edit.GetValue()); err != nil {
			return err
		}
		items := metadata.SplitList(valueOf(settings, setting.Name))
		for _, item := range metadata.SplitList(edit.GetValue()) {
			if op == clusterv1.SettingEdit_OP_SUBTRACT {
				items = slices.DeleteFunc(items, func(other string) bool { return other == item })
			} else if !slices.Contains(items, item) {
				items = append(items, item)
			}
		}
		settings[setting.Name] = strings.Join(items, ",")
	default:
		return errcode.New(errcode.InvalidRequest, "the change to %s has the unknown operation %d", setting.Name, op)
	}
	return nil
}

// valueOf returns what a known setting comes to for a topic with the given settings of its own.
func (d *Draft) valueOf(own map[string]string, name string) string {
	all := d.edit.DescribeSettings(&metadata.Topic{Settings: own})
	return all[slices.IndexFunc(all, func(v metadata.SettingValue) bool { return v.Name == name })].Value
}

// checkSettings checks a topic's own settings, each alone and then against the others and the topic.
func checkSettings(settings map[string]string, replicas int) error {
	if err := metadata.CheckTopicSettings(settings); err != nil {
		return err
	}
	if _, err := metadata.LanesOf(settings); err != nil {
		return err
	}
	if minISR := ownMinISR(settings); minISR > replicas {
		return errcode.New(errcode.InvalidConfig, "%s cannot be %d: it must be from 1 to the topic's replica count, which is %d",
			metadata.MinISRSetting, minISR, replicas)
	}
	return checkCompactionLags(settings, "")
}

// checkCompactionLags compares the two lags, whose names begin with prefix.
func checkCompactionLags(settings map[string]string, prefix string) error {
	lower, upper := prefix+"min.compaction.lag.ms", prefix+"max.compaction.lag.ms"
	least, _ := number(settings[lower])
	if most, set := number(settings[upper]); set && least > most {
		return errcode.New(errcode.InvalidConfig, "%s (%d) cannot be above %s (%d)", lower, least, upper, most)
	}
	return nil
}

func number(value string) (n int64, ok bool) {
	n, err := strconv.ParseInt(strings.TrimSpace(value), 10, 64)
	return n, err == nil
}

// ownMinISR returns the min.insync.replicas among a topic's own settings, or 0.
func ownMinISR(settings map[string]string) int {
	n, _ := strconv.Atoi(strings.TrimSpace(settings[metadata.MinISRSetting]))
	return n
}

// checkMinISRInForce refuses a new min.insync.replicas that needs replicas which a move has yet to add. Writes
// would be acknowledged with fewer copies until the move ends, and for ever after a cancel.
func checkMinISRInForce(t *metadata.Topic, settings map[string]string) error {
	minISR := ownMinISR(settings)
	for i, p := range t.Partitions {
		if has := len(p.Origin()); minISR > max(has, ownMinISR(t.Settings)) {
			return errcode.New(errcode.InvalidConfig, "%s cannot be %d yet: %s/%d is still moving from %d to %d replicas; set it when the move has ended",
				metadata.MinISRSetting, minISR, t.Name, i, has, len(p.Target()))
		}
	}
	return nil
}

// fewestReplicas returns the least replica count that any of a topic's partitions has, or is moving to.
func fewestReplicas(t *metadata.Topic) int {
	fewest := metadata.MaxReplicas
	for _, p := range t.Partitions {
		fewest = min(fewest, len(p.Target()))
	}
	return fewest
}

func pairs(settings map[string]string) []string {
	var list []string
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		list = append(list, name+"="+settings[name])
	}
	return list
}
