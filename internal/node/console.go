package node

import (
	"net"
	"net/http"
	"os"
	"slices"
	"sync/atomic"

	"github.com/sluicemq/sluice/api/console"
	"github.com/sluicemq/sluice/api/gateway"
	httpapi "github.com/sluicemq/sluice/api/http"
	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/internal/id"
)

// lateConsole stands in for the console, since the HTTP listener answers before the broker has been opened.
type lateConsole struct {
	opened atomic.Pointer[console.Console]
}

func (l *lateConsole) open(b *broker.Broker, g *gateway.Gateway) {
	l.opened.Store(console.New(b, g.Lend))
}

func (l *lateConsole) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if c := l.opened.Load(); c != nil {
		c.ServeHTTP(w, r)
		return
	}
	http.Error(w, "the broker is recovering its logs; try again, or use another broker's console", http.StatusServiceUnavailable)
}

// consoleHandler returns nil for a node that has no console.
func (p *process) consoleHandler() http.Handler {
	if p.settings.Role != id.RoleBroker || !p.settings.Console {
		return nil
	}
	return &p.console
}

// ownHosts returns the names that the node goes by.
func (p *process) ownHosts() httpapi.Hosts {
	hosts := slices.Clone(p.settings.HTTPHosts)
	if name, err := os.Hostname(); err == nil {
		hosts = append(hosts, name)
	}
	for _, address := range p.ports.advertised {
		if name, _, err := net.SplitHostPort(address); err == nil {
			hosts = append(hosts, name)
		}
	}
	return hosts
}
