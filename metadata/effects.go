package metadata

import (
	"slices"
)

// Effects is what a change of the cluster's settings does. Topics are named in order.
type Effects struct {
	// Changes has the settings that were set to something new, or reset, in order of name.
	Changes []SettingChange
	// KeepingLess has the topics that delete or compact records that they kept before.
	KeepingLess []string
	// UnderMinISR has the topics with a partition whose ISR was large enough, and no longer is.
	UnderMinISR []string
}

// SettingChange is the change of one of the cluster's settings.
type SettingChange struct {
	Was, Is ClusterValue
	// Topics has those for which the value in force differs.
	Topics []string
}

// EffectsOf compares the image's topics under two sets of cluster-wide settings. given is as in [Image.DescribeCluster].
func (im *Image) EffectsOf(before, after, given map[string]string) Effects {
	was, is := im.Edit(), im.Edit()
	was.SetSettings(before)
	is.SetSettings(after)

	var effects Effects
	earlier := was.DescribeCluster(given)
	for i, now := range is.DescribeCluster(given) {
		if now.Value == earlier[i].Value && now.Source == earlier[i].Source {
			continue
		}
		effects.Changes = append(effects.Changes, SettingChange{Was: earlier[i], Is: now, Topics: topicsWhere(was.Image, is.Image, func(a, b *Topic) bool {
			if now.TopicName == MinISRSetting {
				return slices.ContainsFunc(a.Partitions, func(p *Partition) bool { return minISROf(a, p) != minISROf(b, p) })
			}
			_, own := a.Settings[now.TopicName]
			return now.TopicName != "" && !own && now.Value != earlier[i].Value
		})})
	}
	effects.KeepingLess = topicsWhere(was.Image, is.Image, func(a, b *Topic) bool { return b.Config.keepsLess(a.Config) })
	effects.UnderMinISR = topicsWhere(was.Image, is.Image, fallsUnderMinISR)
	return effects
}

// TopicEffects is what a change of one topic's own settings does.
type TopicEffects struct {
	// Changes has the settings whose value or source differs, in order of name.
	Changes []TopicSettingChange
	// KeepsLess and UnderMinISR are set if [Effects] would name the topic under KeepingLess and UnderMinISR.
	KeepsLess, UnderMinISR bool
}

// TopicSettingChange is the change of one of a topic's settings.
type TopicSettingChange struct{ Was, Is SettingValue }

// TopicEffectsOf compares a topic under two sets of its own settings.
func (im *Image) TopicEffectsOf(t *Topic, before, after map[string]string) TopicEffects {
	was, is := im.supposing(t, before), im.supposing(t, after)
	effects := TopicEffects{KeepsLess: is.Config.keepsLess(was.Config), UnderMinISR: fallsUnderMinISR(was, is)}
	earlier := im.DescribeSettings(was)
	for i, now := range im.DescribeSettings(is) {
		if now.Value != earlier[i].Value || now.Source != earlier[i].Source {
			effects.Changes = append(effects.Changes, TopicSettingChange{Was: earlier[i], Is: now})
		}
	}
	return effects
}

// supposing returns a copy of a topic with other settings, and with the minimum ISRs that follow from them.
func (im *Image) supposing(t *Topic, settings map[string]string) *Topic {
	other := &Topic{ID: t.ID, Name: t.Name, Settings: settings, Config: im.defaults.resolve(settings)}
	for _, p := range t.Partitions {
		copied := *p
		copied.MinISR = minISROf(other, p)
		other.Partitions = append(other.Partitions, &copied)
	}
	return other
}

func fallsUnderMinISR(was, is *Topic) bool {
	return slices.ContainsFunc(was.Partitions, func(p *Partition) bool { return minISROf(was, p) <= len(p.ISR) && len(p.ISR) < minISROf(is, p) })
}

func minISROf(t *Topic, p *Partition) int { return t.Config.MinISR(len(p.Origin())) }

// topicsWhere names the topics that differ in some way between two images with the same topics.
func topicsWhere(was, is *Image, differ func(was, is *Topic) bool) []string {
	var names []string
	for t := range was.Topics() {
		if differ(t, is.TopicByID(t.ID)) {
			names = append(names, t.Name)
		}
	}
	slices.Sort(names)
	return names
}

// keepsLess reports whether c may remove a record that was would keep.
func (c *TopicConfig) keepsLess(was *TopicConfig) bool {
	if c.Held {
		return false
	} else if was.Held {
		was = &TopicConfig{}
	}
	tighter := func(is, before int64) bool { return is >= 0 && (!was.Delete || before < 0 || is < before) }
	deletes := c.Delete && (tighter(int64(c.Retention), int64(was.Retention)) || tighter(c.RetentionBytes, was.RetentionBytes))
	compacts := c.Compact && (!was.Compact || c.MinCompactionLag < was.MinCompactionLag || c.DeleteRetention < was.DeleteRetention)
	return deletes || compacts
}
