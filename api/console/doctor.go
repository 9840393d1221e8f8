package console

import (
	"context"

	"github.com/sluicemq/sluice/internal/doctor"
)

func (c *Console) doctor(ctx context.Context, _ *query) (any, error) {
	if err := c.checkCluster(ctx); err != nil {
		return nil, err
	}
	sdk, giveBack, err := c.lend(ctx)
	if err != nil {
		return nil, err
	}
	defer giveBack()
	facts, err := doctor.Gather(ctx, sdk.Admin())
	if err != nil {
		return nil, err
	}
	return doctor.Diagnose(facts, doctor.DefaultThresholds()), nil
}
