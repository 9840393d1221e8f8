package node

import (
	httpapi "github.com/sluicemq/sluice/api/http"
	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/controller"
)

// controllerAccess guards a controller's HTTP routes by its own copy of the metadata.
func (p *process) controllerAccess(c *controller.Node) httpapi.Access {
	return httpapi.Access{
		Authenticator: auth.NewAuthenticator(p.settings.Authentication(), c.Image, p.audit),
		Guard:         auth.NewGuard(p.settings.Policy, c.Image, p.audit),
		Known:         c.Ready(),
	}
}
