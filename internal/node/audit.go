package node

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"

	"github.com/sluicemq/sluice/auth"
)

// startAudit starts the node's audit log, which is nil in an open cluster unless it has a folder. Stop writes what is left.
func (p *process) startAudit() (stop func(), _ error) {
	s := p.settings
	if s.AuditDir == "" && !s.Policy.Enabled && !s.Authenticates() {
		return func() {}, nil
	}
	var files []*auth.AuditFile
	closeFiles := func() {
		for _, f := range files {
			if err := f.Close(); err != nil {
				p.logger.Error("cannot close the audit log", "error", err)
			}
		}
	}
	handlers := []slog.Handler{p.logger.Handler(), p.logger.Handler()}
	if s.AuditDir != "" {
		for i, name := range []string{"changes.log", "failures.log"} {
			f, err := auth.OpenAuditFile(filepath.Join(s.AuditDir, name), s.AuditBytes, p.logger)
			if err != nil {
				closeFiles()
				return nil, fmt.Errorf("audit.log.dir: %w", err)
			}
			files, handlers[i] = append(files, f), slog.New(slog.NewJSONHandler(f, nil)).With("node", s.ID).Handler()
		}
	}
	p.audit = auth.NewAudit(handlers[0], handlers[1])
	ctx, cancel := context.WithCancel(context.Background())
	var writer sync.WaitGroup
	writer.Go(func() { p.audit.Run(ctx) })
	return func() {
		cancel()
		writer.Wait()
		closeFiles()
	}, nil
}
