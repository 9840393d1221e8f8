package integration

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/certs"
	"github.com/sluicemq/sluice/internal/devcluster"
)

func TestTLSFailuresNameTheirCause(t *testing.T) {
	t.Parallel()
	c := sharedSecureCluster(t)
	stranger, err := certs.NewAuthority("stranger")
	must(t, err)
	presenting := func(a *certs.Authority, use certs.Use) *tls.Config {
		pair, err := a.Issue(certs.Subject{Use: use, Name: "someone"})
		must(t, err)
		certificate, err := pair.TLS()
		must(t, err)
		return &tls.Config{RootCAs: c.Security().Authority.Pool(), Certificates: []tls.Certificate{certificate}}
	}
	password, yesterday := client.WithPassword(c.Security().Admin, c.Security().Password), time.Now().Add(-24*time.Hour)
	for cause, options := range map[string][]client.Option{
		"requires TLS":                    nil,
		"connected without it":            {password},
		"from an unknown authority":       {client.WithTLS(&tls.Config{RootCAs: stranger.Pool()}), password},
		"for another host name":           {client.WithTLS(&tls.Config{RootCAs: c.Security().Authority.Pool(), ServerName: "elsewhere"})},
		"our certificate has expired":     {client.WithTLS(c.clientCertificate("late", yesterday))},
		"does not trust the authority of": {client.WithTLS(presenting(stranger, certs.ForClient))},
		"refused our certificate":         {client.WithTLS(presenting(c.Security().Authority, certs.ForNode))},
		"does not speak TLS":              {client.WithTLS(nil), client.WithBrokers(sharedCluster(t).GRPCAddresses()...)},
	} {
		sdk, err := client.New(append([]client.Option{client.WithBrokers(c.GRPCAddresses()...), client.WithConnectTimeout(patience)}, options...)...)
		must(t, err)
		if _, err := sdk.Admin().ListTopics(testContext(t)); !errors.Is(err, errcode.TLSHandshakeFailed) || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
		must(t, sdk.Close())
	}

	response, err := http.Get("http://" + c.node(1).HTTP + "/livez")
	must(t, err)
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusBadRequest || !strings.Contains(string(body), "requires TLS") {
		t.Errorf("plain HTTP gets %s: %s", response.Status, body)
	}
}

func TestBrokersLogWhyKafkaClientsFailTLS(t *testing.T) {
	t.Parallel()
	secure, open := sharedSecureCluster(t), sharedCluster(t)
	for _, attempt := range []struct {
		broker devcluster.Node
		config *tls.Config
		cause  string
	}{
		{secure.node(1), nil, "requires TLS"},
		{secure.node(2), secure.clientCertificate("late", time.Now().Add(-time.Hour)), "certificate has expired"},
		{open.node(1), secure.Security().TLS(), "the client speaks TLS"},
	} {
		options := []kgo.Opt{kgo.SeedBrokers(attempt.broker.Kafka)}
		if attempt.config != nil {
			options = append(options, kgo.DialTLSConfig(attempt.config))
		}
		kafka, err := kgo.NewClient(options...)
		must(t, err)
		eventually(t, func() error { // since the log leaves out warnings that come close together
			if kafka.Ping(testContext(t)) == nil {
				t.Fatalf("the client was served, though %s", attempt.cause)
			}
			log, err := os.ReadFile(attempt.broker.Log)
			for line := range strings.Lines(string(log)) {
				if strings.Contains(strings.ToUpper(line), "KAFKA") && strings.Contains(line, attempt.cause) {
					return nil
				}
			}
			return errors.Join(err, fmt.Errorf("the log of %s lacks %q", attempt.broker, attempt.cause))
		})
		kafka.Close()
	}
}

func TestASecureClusterRenewsCertificatesAndReopens(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withSecurity(), withBrokers(1), withControllers(1))
	s, topic, hosts := c.Security(), topicName(t), []string{"127.0.0.1"}
	admin := c.superClient().Admin()
	_, err := admin.CreateTopic(testContext(t), client.NewTopic{Name: topic, Partitions: 1, Replicas: 1})
	must(t, err)

	// A certificate for the first address only fails a producer when it turns to the advertised one.
	must(t, s.Issue(s.ServerFile, certs.Subject{Use: certs.ForServer, Name: "narrow", Hosts: []string{"localhost"}}))
	eventually(t, func() error { return shows(t, c.node(1).Kafka, "narrow") })
	seed := client.WithBrokers(strings.Replace(c.node(1).GRPC, "127.0.0.1", "localhost", 1))
	astray := c.secureClient(seed, client.WithPassword(s.Admin, s.Password))
	producer, err := astray.NewProducer(client.WithDeliveryTimeout(2 * patience))
	must(t, err)
	_, err = producer.Send(testContext(t), client.Record{Topic: topic})
	if !errors.Is(err, errcode.TLSHandshakeFailed) || !strings.Contains(err.Error(), "for another host name") {
		t.Errorf("at the leader: %v", err)
	}

	// A certificate that is about to end is taken up, and then fails new clients with its cause.
	eventually(t, func() error {
		err := shows(t, c.node(1).Kafka, "brief")
		if err != nil {
			must(t, s.Issue(s.ServerFile, certs.Subject{Use: certs.ForServer, Name: "brief", Hosts: hosts, NotAfter: time.Now().Add(2 * time.Second)}))
		}
		return err
	})
	eventually(t, func() error {
		_, err := c.superClient().Admin().ListTopics(testContext(t))
		if !errors.Is(err, errcode.TLSHandshakeFailed) || !strings.Contains(err.Error(), "certificate has expired") {
			return fmt.Errorf("a new client gets: %w", err)
		}
		return nil
	})
	_, err = admin.ListTopics(testContext(t)) // its connection is older
	must(t, err)

	must(t, c.Close())
	again := startCluster(t, withDir(c.Dir()))
	topics, err := again.secureClient(client.WithTLS(s.TLS()), client.WithPassword(s.Admin, s.Password)).Admin().ListTopics(testContext(t))
	if err != nil || len(topics) != 1 {
		t.Errorf("the reopened cluster shows the old authority and password %v: %v", topics, err)
	}
}

// shows returns nil if a listener's certificate, valid or not, has the common name.
func shows(t *testing.T, address, name string) error {
	t.Helper()
	conn, err := tls.Dial("tcp", address, &tls.Config{InsecureSkipVerify: true})
	must(t, err)
	defer conn.Close()
	if got := conn.ConnectionState().PeerCertificates[0].Subject.CommonName; got != name {
		return fmt.Errorf("%s shows the certificate %q, not %q", address, got, name)
	}
	return nil
}
