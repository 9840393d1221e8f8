package node

import (
	"log/slog"
	"net"
	"syscall"

	"github.com/sluicemq/sluice/api/limit"
	"github.com/sluicemq/sluice/internal/config"
)

const (
	// The connections to the HTTP listener, in all and from one address.
	maxHTTPConnections      = 512
	maxHTTPConnectionsPerIP = 256
	// spareFiles is left to peers, the HTTP listener and files other than logs.
	spareFiles = 2 * maxHTTPConnections
)

func clientLimits(s *config.Node, logger *slog.Logger) *limit.Clients {
	connections := s.MaxConnections
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) == nil {
		connections = fitConnections(connections, int(min(files.Cur, 1<<31)), fitOpenFiles(s.MaxOpenFiles))
	}
	perIP := s.MaxConnectionsPerIP
	if connections < s.MaxConnections {
		perIP = min(perIP, connections-connections/8)
		logger.Info("max.connections is lowered to fit the limit on open files",
			"connections", connections, "files", files.Cur)
	}
	return limit.New(limit.Config{
		Logger: logger, Connections: connections, ConnectionsPerIP: perIP, IdleTimeout: s.IdleTimeout,
		RequestBytes: s.QueuedRequestBytes, ReplyBytes: s.QueuedResponseBytes,
	})
}

// fitConnections keeps clients from taking the files that logs and peers need.
func fitConnections(wanted, files, logFiles int) int {
	left := files - logFiles
	return min(wanted, max(left-spareFiles, left/2))
}

func probeLimits(logger *slog.Logger) *limit.Clients {
	return limit.New(limit.Config{Logger: logger, Connections: maxHTTPConnections, ConnectionsPerIP: maxHTTPConnectionsPerIP})
}

// limited bounds the connections of a TCP listener.
func (p *ports) limited(name config.Listener, socket net.Listener) net.Listener {
	tcp, _ := socket.(*net.TCPListener)
	door := doorOf(name)
	if p.census[door] == nil {
		p.census[door] = new(limit.Census)
	}
	if name == config.HTTP {
		return p.probes.Listen(tcp, p.census[door])
	}
	return p.clients.Listen(tcp, p.census[door])
}
