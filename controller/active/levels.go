package active

import (
	"github.com/sluicemq/sluice/controller/decide"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

var errUnknownField = errcode.New(errcode.UnsupportedVersion,
	"the change has a part that this controller does not know; it runs an older release than the broker. Nothing was changed")

// gatedChange makes a change, unless this controller would misread it or the cluster's level does not allow what
// it writes. A draft cannot take a change back, so while the level withholds anything, each is first tried alone.
func (m *Machine) gatedChange(draft *decide.Draft, e Requested) *clusterv1.ChangeResponse {
	if e.Change.GetChange() != nil && !metadata.Understood(e.Change) {
		return failure(e.Request, errUnknownField).Response
	}
	if m.config.Additions.Withholds(draft.Image().Level()) {
		trial := decide.New(draft.Image(), m.inTouch)
		m.change(trial, e)
		if err := m.config.Additions.Check(trial.Entry()); err != nil {
			return failure(e.Request, err).Response
		}
	}
	return m.change(draft, e)
}

func raiseLevel(draft *decide.Draft, e Requested, response *clusterv1.ChangeResponse) error {
	response.LevelBefore = uint32(draft.Image().Level())
	err := draft.RaiseLevel(metadata.Level(e.Change.GetRaiseLevel().GetLevel()), e.Controllers)
	response.LevelAfter = uint32(draft.Image().Level())
	return err
}
