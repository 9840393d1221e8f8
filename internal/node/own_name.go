package node

import (
	"context"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/sluicemq/sluice/internal/config"
)

const (
	// agreeingAnswers must come in a row, because several servers with a cache each may take turns to answer.
	agreeingAnswers = 8
	// lookupInterval passes after an answer that leads elsewhere.
	lookupInterval = 500 * time.Millisecond
)

// awaitOwnName holds a broker back while its name leads to an address that it had before. It could copy from the
// others all the same, so it would be taken for in sync and be given partitions that nobody can then reach.
func (p *process) awaitOwnName(ctx context.Context) {
	if p.settings.NameWait == 0 {
		return
	}
	host, _, _ := net.SplitHostPort(p.ports.advertised[config.Peer]) // the settings have checked it
	p.health.judgeBy(func() error { return fmt.Errorf("waiting for the name %s to lead to this machine", host) })
	waiting, cancel := context.WithTimeout(ctx, p.settings.NameWait)
	defer cancel()
	if err := awaitName(waiting, net.DefaultResolver, host); err != nil && ctx.Err() == nil {
		p.logger.Warn("joining although others may not reach this broker; check DNS and advertised.listeners",
			"waited", p.settings.NameWait, "error", err)
	}
}

// awaitName returns nil once a name leads to this machine, or else why it did not when ctx ended.
func awaitName(ctx context.Context, resolver *net.Resolver, host string) (last error) {
	for agreeing := 0; agreeing < agreeingAnswers; {
		err := leadsHere(ctx, resolver, host)
		if err == nil {
			agreeing++
			continue
		}
		if agreeing = 0; last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-time.After(lookupInterval):
		case <-ctx.Done():
			return last
		}
	}
	return nil
}

func leadsHere(ctx context.Context, resolver *net.Resolver, host string) error {
	found, err := resolver.LookupIP(ctx, "ip", host)
	if err != nil {
		return err
	}
	own, err := net.InterfaceAddrs()
	if err != nil {
		return err
	}
	for _, address := range own {
		if network, ok := address.(*net.IPNet); ok && slices.ContainsFunc(found, network.IP.Equal) {
			return nil
		}
	}
	return fmt.Errorf("%s leads to %v, and this machine has %v", host, found, own)
}
