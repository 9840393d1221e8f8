package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

const (
	// changeTimeout is the longest that an administrative change takes, whatever its context says.
	changeTimeout = time.Minute
	// usualReplicas is how many replicas a topic gets if nobody says, and the cluster is large enough.
	usualReplicas = 3
	// maxAuditedEdits bounds the settings that one line of the audit log names.
	maxAuditedEdits = 50
)

// UseDefault asks for the broker's default as a new topic's number of partitions or replicas.
const UseDefault = -1

// NewTopic describes a topic to create.
type NewTopic struct {
	Name                 string
	Partitions, Replicas int32
	// InSlots makes Partitions count slots, which have a partition for each lane. The default always does.
	InSlots bool
	// Placement, if given, lists each partition's replicas, and both numbers must be [UseDefault].
	Placement [][]id.Node
	Settings  map[string]string
	// ValidateOnly makes every check and creates nothing.
	ValidateOnly bool
}

// CreateTopic creates a topic. With ValidateOnly it returns the topic as it would be, with a zero id and
// with partitions that tell only their number of replicas.
func (b *Broker) CreateTopic(ctx context.Context, t NewTopic) (_ *metadata.Topic, err error) {
	if !b.guard.Allows(auth.CallerOf(ctx), auth.Create, auth.Cluster()) {
		if err := b.require(ctx, auth.Create, auth.Topic(t.Name)); err != nil {
			return nil, err
		}
	}
	defer b.audit(ctx, "create topic", auth.Topic(t.Name), t.ValidateOnly, &err)
	if err := refuseInternal(t.Name, "create"); err != nil {
		return nil, err
	}
	return b.createTopic(ctx, t)
}

func (b *Broker) createTopic(ctx context.Context, t NewTopic) (*metadata.Topic, error) {
	topic := id.New[id.Topic]()
	create := &clusterv1.CreateTopic{TopicId: topic.Bytes(), Name: t.Name, Placement: replicaLists(t.Placement), Settings: t.Settings}
	if err := metadata.CheckTopicName(t.Name); err != nil {
		return nil, err
	}
	if err := metadata.CheckTopicSettings(t.Settings); err != nil {
		return nil, err
	}
	lanes, err := metadata.LanesOf(t.Settings)
	if err != nil {
		return nil, err
	}
	if len(t.Placement) == 0 {
		create.Partitions, create.Replicas = b.withDefaults(t.Partitions, t.Replicas)
		if t.InSlots || t.Partitions == UseDefault {
			create.Partitions = metadata.PartitionsIn(create.GetPartitions(), lanes)
		}
	} else if t.Partitions != UseDefault || t.Replicas != UseDefault {
		return nil, errcode.New(errcode.InvalidRequest, "give either a placement or the numbers of partitions and replicas, not both")
	}
	_, err = b.change(ctx, &clusterv1.ChangeRequest{ValidateOnly: t.ValidateOnly, Change: &clusterv1.ChangeRequest_CreateTopic{CreateTopic: create}})
	if err != nil {
		return nil, err
	}
	if t.ValidateOnly {
		return b.sketch(create), nil
	}
	if created := b.image().TopicByID(topic); created != nil {
		return created, nil
	}
	return nil, errcode.New(errcode.UnknownTopicOrPartition, "%s was deleted as soon as it was created", t.Name)
}

func (b *Broker) withDefaults(partitions, replicas int32) (int32, int32) {
	if partitions == UseDefault {
		partitions = b.defaults().DefaultPartitions
	}
	if replicas == UseDefault {
		replicas = b.defaults().DefaultReplicas
		if replicas == 0 {
			replicas = int32(min(usualReplicas, max(len(b.image().Members()), 1)))
		}
	}
	return partitions, replicas
}

// sketch returns the topic that a valid request would make, but for its id and its placement.
func (b *Broker) sketch(create *clusterv1.CreateTopic) *metadata.Topic {
	partitions, replicas := int(create.GetPartitions()), int(create.GetReplicas())
	if placement := create.GetPlacement(); len(placement) > 0 {
		partitions, replicas = len(placement), len(placement[0].GetNodes())
	}
	edit := b.image().Edit()
	edit.PutTopic(id.Topic{}, create.GetName(), create.GetSettings())
	topic := *edit.TopicByID(id.Topic{})
	partition := &metadata.Partition{Replicas: make([]id.Node, replicas), Leader: id.NoNode, MinISR: topic.Config.MinISR(replicas)}
	for range partitions {
		topic.Partitions = append(topic.Partitions, partition)
	}
	return &topic
}

// AutoCreate returns the topic of that name, and first creates it if the broker's settings allow that.
func (b *Broker) AutoCreate(ctx context.Context, name string) (*metadata.Topic, error) {
	if err := b.require(ctx, auth.Describe, auth.Topic(name)); err != nil {
		return nil, err
	}
	exists := func(image *metadata.Image) bool { return image.Topic(name) != nil }
	if !exists(b.image()) && b.defaults().AutoCreateTopics && !metadata.IsInternal(name) {
		topic, err := b.CreateTopic(ctx, NewTopic{Name: name, Partitions: UseDefault, Replicas: UseDefault})
		if !errors.Is(err, errcode.TopicAlreadyExists) {
			return topic, err
		}
		ctx, cancel := context.WithTimeout(ctx, b.config.SessionTimeout)
		defer cancel()
		b.awaitImage(ctx, exists) // somebody else was quicker
	}
	if topic := b.image().Topic(name); topic != nil {
		return topic, nil
	}
	return nil, errcode.New(errcode.UnknownTopicOrPartition, "there is no topic %q", name)
}

// DeleteTopic deletes a topic and its records.
func (b *Broker) DeleteTopic(ctx context.Context, topic id.Topic) (err error) {
	t, err := b.viewOf(ctx).TopicByID(auth.Delete, topic)
	if err != nil {
		return err
	}
	defer b.audit(ctx, "delete topic", auth.Topic(t.Name), false, &err)
	if err := refuseInternal(t.Name, "delete"); err != nil {
		return err
	}
	_, err = b.change(ctx, &clusterv1.ChangeRequest{Change: &clusterv1.ChangeRequest_DeleteTopic{
		DeleteTopic: &clusterv1.DeleteTopic{TopicId: topic.Bytes()},
	}})
	return err
}

// GrowTopic adds partitions up to total. The placement is optional, and has a list for each new partition.
func (b *Broker) GrowTopic(ctx context.Context, topic id.Topic, total int32, placement [][]id.Node, validateOnly bool) (err error) {
	t, err := b.viewOf(ctx).TopicByID(auth.Alter, topic)
	if err != nil {
		return err
	}
	defer b.audit(ctx, fmt.Sprintf("grow to %d partitions", total), auth.Topic(t.Name), validateOnly, &err)
	if err := refuseInternal(t.Name, "add partitions to"); err != nil {
		return err
	}
	_, err = b.change(ctx, &clusterv1.ChangeRequest{ValidateOnly: validateOnly, Change: &clusterv1.ChangeRequest_GrowTopic{
		GrowTopic: &clusterv1.GrowTopic{TopicId: topic.Bytes(), Partitions: total, Placement: replicaLists(placement)},
	}})
	return err
}

// SettingOp is what an edit does to a setting.
type SettingOp int8

// Append and Subtract are for settings that are lists.
const (
	Set      = SettingOp(clusterv1.SettingEdit_OP_SET)
	Reset    = SettingOp(clusterv1.SettingEdit_OP_RESET)
	Append   = SettingOp(clusterv1.SettingEdit_OP_APPEND)
	Subtract = SettingOp(clusterv1.SettingEdit_OP_SUBTRACT)
)

// SettingEdit changes one of the settings of a topic, or of the cluster.
type SettingEdit struct {
	Op         SettingOp
	Key, Value string
}

// SettingsChange is edits that are made together or not at all.
type SettingsChange struct {
	// Replace first resets every setting that the topic or the cluster has.
	Replace      bool
	ValidateOnly bool
	Edits        []SettingEdit
}

// action describes the change for the audit log. It leaves values out, since a mistaken one may be a secret.
func (c SettingsChange) action() string {
	verbs := map[SettingOp]string{Set: "set", Reset: "reset", Append: "append to", Subtract: "subtract from"}
	var steps []string
	if c.Replace {
		steps = append(steps, "reset all")
	}
	for _, e := range c.Edits[:min(len(c.Edits), maxAuditedEdits)] {
		steps = append(steps, fmt.Sprintf("%s %.100s", verbs[e.Op], e.Key))
	}
	return "alter settings: " + strings.Join(steps, ", ")
}

// ConfigureTopic changes a topic's own settings, and tells what that does, or with ValidateOnly would do.
func (b *Broker) ConfigureTopic(ctx context.Context, topic id.Topic, change SettingsChange) (_ metadata.TopicEffects, err error) {
	t, err := b.viewOf(ctx).TopicByID(auth.AlterConfigs, topic)
	if err != nil {
		return metadata.TopicEffects{}, err
	}
	defer b.audit(ctx, change.action(), auth.Topic(t.Name), change.ValidateOnly, &err)
	if err := refuseInternalSettings(t.Name, change); err != nil {
		return metadata.TopicEffects{}, err
	}
	edits, err := editMessages(change.Edits)
	if err != nil {
		return metadata.TopicEffects{}, err
	}
	configure := &clusterv1.ConfigureTopic{TopicId: topic.Bytes(), Replace: change.Replace, Edits: edits}
	resp, err := b.change(ctx, &clusterv1.ChangeRequest{
		ValidateOnly: change.ValidateOnly, Change: &clusterv1.ChangeRequest_ConfigureTopic{ConfigureTopic: configure},
	})
	if err == nil && change.ValidateOnly { // one that missed a new default or a smaller ISR would promise too much
		err = b.awaitAnswered(ctx, resp)
	}
	if err != nil {
		return metadata.TopicEffects{}, err
	}
	image := b.image()
	return image.TopicEffectsOf(cmp.Or(image.TopicByID(topic), t), resp.GetSettingsBefore(), resp.GetSettingsAfter()), nil
}

// change has the controller make a change, and waits until this broker's image has it. The controller trusts
// brokers, so the operation that calls this has checked its caller's rights.
func (b *Broker) change(ctx context.Context, req *clusterv1.ChangeRequest) (*clusterv1.ChangeResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	resp, err := b.link.Change(ctx, req)
	if err != nil || req.GetValidateOnly() {
		return resp, err
	}
	version := id.ImageVersion(resp.GetImageVersion())
	if !b.awaitImage(ctx, func(image *metadata.Image) bool { return image.Version() >= version }) {
		return nil, errcode.New(errcode.RequestTimedOut, "the change was made, but broker %d has not caught up with it yet", b.ID())
	}
	return resp, nil
}

func replicaLists(placement [][]id.Node) (lists []*clusterv1.ReplicaList) {
	for _, nodes := range placement {
		list := &clusterv1.ReplicaList{}
		for _, node := range nodes {
			list.Nodes = append(list.Nodes, int32(node))
		}
		lists = append(lists, list)
	}
	return lists
}
