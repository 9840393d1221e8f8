package active

import (
	"slices"

	"github.com/sluicemq/sluice/controller/decide"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
	"github.com/sluicemq/sluice/record"
)

const (
	// maxQueuedChanges bounds the changes that wait for an entry.
	maxQueuedChanges = 8192
	// maxChangesInEntry keeps a flood of changes from holding up the next election for long.
	maxChangesInEntry = 256
)

var (
	errResigned       = errcode.New(errcode.NotController, "this controller is no longer the active one; nothing was changed")
	errOutcomeUnknown = errcode.New(errcode.RequestTimedOut, "the active controller lost its place while it logged the change, which may or may not take effect")
)

func (e Requested) happen(m *Machine) {
	switch {
	case e.Change.GetValidateOnly():
		m.reply(Reply{e.Request, m.gatedChange(decide.New(m.image, m.inTouch), e)})
	case len(m.changes) >= maxQueuedChanges:
		m.reply(failure(e.Request, errcode.New(errcode.NoController, "%d changes are already waiting for the controllers; nothing was changed", maxQueuedChanges)))
	default:
		m.changes = append(m.changes, e)
	}
}

func (m *Machine) makeChanges(draft *decide.Draft, d *decision) {
	n := min(len(m.changes), maxChangesInEntry)
	for _, e := range m.changes[:n] {
		d.replies = append(d.replies, Reply{e.Request, m.gatedChange(draft, e)})
	}
	m.changes = slices.Delete(m.changes, 0, n)
}

func (m *Machine) change(draft *decide.Draft, e Requested) *clusterv1.ChangeResponse {
	request, response := e.Change, &clusterv1.ChangeResponse{}
	var err error
	switch change := request.GetChange().(type) {
	case *clusterv1.ChangeRequest_CreateTopic:
		err = draft.CreateTopic(change.CreateTopic)
	case *clusterv1.ChangeRequest_DeleteTopic:
		err = draft.DeleteTopic(id.FromBytes[id.Topic](change.DeleteTopic.GetTopicId()))
	case *clusterv1.ChangeRequest_GrowTopic:
		err = draft.GrowTopic(change.GrowTopic)
	case *clusterv1.ChangeRequest_ConfigureTopic:
		err = configureTopic(draft, change.ConfigureTopic, response)
	case *clusterv1.ChangeRequest_Decommission:
		err = draft.Decommission(id.Node(change.Decommission.GetNode()), change.Decommission.GetOnlyIfEmpty())
	case *clusterv1.ChangeRequest_Recommission:
		err = draft.Recommission(id.Node(change.Recommission.GetNode()))
	case *clusterv1.ChangeRequest_AlterUser:
		err = draft.AlterUser(change.AlterUser)
	case *clusterv1.ChangeRequest_CreateAdmin:
		err = draft.CreateAdmin(change.CreateAdmin)
	case *clusterv1.ChangeRequest_ConfigureCluster:
		err = configureCluster(draft, change.ConfigureCluster, response)
	case *clusterv1.ChangeRequest_CreateAcls:
		response.Acls, err = draft.CreateACLs(change.CreateAcls)
	case *clusterv1.ChangeRequest_DeleteAcls:
		response.Acls, err = draft.DeleteACLs(change.DeleteAcls)
	case *clusterv1.ChangeRequest_AlterQuota:
		err = draft.AlterQuota(change.AlterQuota)
	case *clusterv1.ChangeRequest_RaiseLevel:
		err = raiseLevel(draft, e, response)
	case *clusterv1.ChangeRequest_AllocateProducerIds:
		if !request.GetValidateOnly() { // ids from a draft that is thrown away would be given out again
			response.FirstProducerId, response.ProducerIdCount = int64(draft.AllocateProducerIDs()), decide.ProducerIDBlock
		}
	case *clusterv1.ChangeRequest_ElectLeader:
		tp, end := decide.PartitionOf(change.ElectLeader), record.NoOffset
		var leader id.Node
		if change.ElectLeader.GetUnclean() {
			leader, end, err = draft.ElectUnclean(tp, m.recoveries.reports(tp))
		} else {
			leader, err = draft.ElectPreferred(tp)
		}
		response.Leader, response.LeaderEndOffset = int32(leader), int64(end)
	case *clusterv1.ChangeRequest_Reassign:
		var errs []error
		errs, err = draft.Reassign(change.Reassign)
		response.TargetErrors = errorsByIndex(errs)
	default:
		err = errcode.New(errcode.InvalidRequest, "this controller does not know the requested change; it may run an older release than the broker")
	}
	response.Error = errorOf(err)
	return response
}

func failure(request Request, err error) Reply {
	return Reply{request, &clusterv1.ChangeResponse{Error: errorOf(err)}}
}

func (m *Machine) reply(reply Reply) {
	reply.Response.ImageVersion = uint64(m.image.Version())
	m.actions.Replies = append(m.actions.Replies, reply)
}

func configureCluster(draft *decide.Draft, request *clusterv1.ConfigureCluster, response *clusterv1.ChangeResponse) error {
	response.SettingsBefore = draft.Image().Settings()
	err := draft.ConfigureCluster(request)
	response.SettingsAfter = draft.Image().Settings()
	return err
}

func configureTopic(draft *decide.Draft, request *clusterv1.ConfigureTopic, response *clusterv1.ChangeResponse) error {
	topic := id.FromBytes[id.Topic](request.GetTopicId())
	var before map[string]string
	if t := draft.Image().TopicByID(topic); t != nil {
		before = t.Settings
	}
	if err := draft.ConfigureTopic(request); err != nil {
		return err
	}
	response.SettingsBefore, response.SettingsAfter = before, draft.Image().TopicByID(topic).Settings
	return nil
}
