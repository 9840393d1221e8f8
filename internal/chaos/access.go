package chaos

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"time"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/sluicemq/sluice/acl"
	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/certs"
	"github.com/sluicemq/sluice/internal/devcluster"
)

const (
	workloadUser = "workload"
	watchName    = "watch"
)

// access is how each part of a run connects. In a secure cluster only the operator is a super user. The workload logs
// in with a password and the watch with a certificate, and ACLs give each no more than it needs.
type access struct {
	operator, workload []client.Option
	watch              credentials.TransportCredentials
}

// arrangeAccess returns once every broker lets the workload in.
func arrangeAccess(ctx context.Context, cluster *devcluster.Cluster, topics []client.NewTopic) (a access, err error) {
	brokers, s := client.WithBrokers(cluster.GRPCAddresses()...), cluster.Security()
	if s == nil {
		return access{operator: []client.Option{brokers}, watch: insecure.NewCredentials()}, nil
	}
	password := rand.Text()
	a.operator = []client.Option{brokers, client.WithTLS(s.TLS()), client.WithPassword(s.Admin, s.Password)}
	a.workload = []client.Option{client.WithTLS(s.TLS()), client.WithPassword(workloadUser, password)}
	if a.watch, err = watchCredentials(s); err != nil {
		return a, err
	}

	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	operator, err := client.New(a.operator...)
	if err != nil {
		return a, err
	}
	defer operator.Close()
	if _, err := operator.Admin().CreateACLs(ctx, rights(topics), client.ACLOptions{}); err != nil {
		return a, err
	}
	// The user comes last, so that a broker that knows it knows its rights.
	if err := operator.Admin().CreateUser(ctx, workloadUser, password); err != nil {
		return a, err
	}
	for _, address := range cluster.GRPCAddresses() {
		if err := awaitLogin(ctx, address, a.workload); err != nil {
			return a, fmt.Errorf("the broker at %s does not let the workload in: %w", address, err)
		}
	}
	return a, nil
}

func watchCredentials(s *devcluster.Security) (credentials.TransportCredentials, error) {
	pair, err := s.Authority.Issue(certs.Subject{Use: certs.ForClient, Name: watchName})
	if err != nil {
		return nil, err
	}
	certificate, err := pair.TLS()
	config := s.TLS()
	config.Certificates = []tls.Certificate{certificate}
	return credentials.NewTLS(config), err
}

func rights(topics []client.NewTopic) (rules []acl.Rule) {
	allow := func(principal string, kind acl.ResourceType, name string, operations ...acl.Operation) {
		for _, operation := range operations {
			rules = append(rules, acl.Rule{
				Permission: acl.Allow, Principal: principal, Host: acl.Wildcard, Operation: operation,
				Pattern: acl.Resource{Type: kind, Name: name}.Literal(),
			})
		}
	}
	const workload, watch = "User:" + workloadUser, "User:CN=" + watchName
	for _, topic := range topics {
		allow(workload, acl.Topic, topic.Name, acl.Read, acl.Write)
	}
	allow(workload, acl.Group, acl.Wildcard, acl.Read)
	allow(workload, acl.TransactionalID, acl.Wildcard, acl.Write)
	allow(watch, acl.Topic, acl.Wildcard, acl.Describe)
	allow(watch, acl.Cluster, acl.ClusterName, acl.Describe)
	return rules
}

func awaitLogin(ctx context.Context, address string, options []client.Option) error {
	for {
		c, err := client.New(append([]client.Option{client.WithBrokers(address)}, options...)...)
		if err != nil {
			return err
		}
		_, err = c.Admin().ListTopics(ctx)
		_ = c.Close() // it has nothing to flush
		if err == nil {
			return nil
		}
		select {
		case <-time.After(lookInterval):
		case <-ctx.Done():
			return err
		}
	}
}
