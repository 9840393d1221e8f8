package integration

import (
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/certs"
)

func franzMechanism(m client.Mechanism, user, password string) sasl.Mechanism {
	return map[client.Mechanism]sasl.Mechanism{
		client.SCRAMSHA256: scram.Auth{User: user, Pass: password}.AsSha256Mechanism(),
		client.SCRAMSHA512: scram.Auth{User: user, Pass: password}.AsSha512Mechanism(),
		client.Plain:       plain.Auth{User: user, Pass: password}.AsMechanism(),
	}[m]
}

func (a account) dialKafka(t *testing.T, config *tls.Config) *kafkaConn {
	t.Helper()
	conn, err := tls.Dial("tcp", a.node(a.leader).Kafka, config)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return &kafkaConn{Conn: conn, t: t}
}

// logIn takes the connection through an exchange, and returns the code that ended it. Version -1 has bare frames.
func (k *kafkaConn) logIn(version int16, m sasl.Mechanism) int16 {
	k.t.Helper()
	handshake := &kmsg.SASLHandshakeRequest{Version: min(1, version+1), Mechanism: m.Name()}
	if code := kafkaCall[*kmsg.SASLHandshakeResponse](k, handshake).ErrorCode; code != 0 {
		return code
	}
	session, message, err := m.Authenticate(k.t.Context(), "")
	for done := false; !done && err == nil; done, message, err = session.Challenge(message) {
		if version < 0 {
			k.write(append(binary.BigEndian.AppendUint32(nil, uint32(len(message))), message...))
			var size uint32
			must(k.t, binary.Read(k, binary.BigEndian, &size))
			message = make([]byte, size)
			_, err := io.ReadFull(k, message)
			must(k.t, err)
			continue
		}
		resp := kafkaCall[*kmsg.SASLAuthenticateResponse](k, &kmsg.SASLAuthenticateRequest{Version: version, SASLAuthBytes: message})
		if message = resp.SASLAuthBytes; resp.ErrorCode != 0 {
			return resp.ErrorCode
		}
	}
	must(k.t, err)
	return 0
}

func checkSASLHandshake(t *testing.T, p kafkaTopic, v int16) {
	open := kafkaCall[*kmsg.SASLHandshakeResponse](p.kafkaConn, &kmsg.SASLHandshakeRequest{Version: v, Mechanism: "PLAIN"})
	kafkaWantCode(t, open.ErrorCode, errcode.UnsupportedSASLMechanism)
	checkSASLAuthenticate(t, p, v-1)
}

func checkSASLAuthenticate(t *testing.T, _ kafkaTopic, v int16) {
	c := sharedSecureCluster(t)
	conn, err := tls.Dial("tcp", c.node(1).Kafka, c.Security().TLS())
	must(t, err)
	defer conn.Close()
	k := &kafkaConn{Conn: conn, t: t}
	kafkaWantCode(t, k.logIn(v, plain.Auth{User: c.Security().Admin, Pass: c.Security().Password}.AsMechanism()), errcode.None)
	kafkaWantCode(t, k.describe(topicName(t)).ErrorCode, errcode.UnknownTopicOrPartition)
}

// kcat writes with each way of logging in, and franz-go reads with it.
func TestLoginByFranzAndKcat(t *testing.T) {
	t.Parallel()
	for _, m := range append([]client.Mechanism{"certificate"}, loginMechanisms...) {
		t.Run(string(m), func(t *testing.T) {
			t.Parallel()
			a, ctx := newAccount(sharedSecureCluster(t)), testContext(t)
			settings := []string{"security.protocol=SASL_SSL", "sasl.mechanism=" + string(m), "sasl.username=" + a.name, "sasl.password=" + loginPassword}
			options := []kgo.Opt{kgo.DialTLSConfig(a.Security().TLS()), kgo.SASL(franzMechanism(m, a.name, loginPassword))}
			if m == "certificate" {
				file := filepath.Join(t.TempDir(), "client.pem")
				must(t, a.Security().Issue(file, certs.Subject{Use: certs.ForClient, Name: a.name}))
				settings = []string{"security.protocol=SSL", "ssl.certificate.location=" + file, "ssl.key.location=" + file}
				options = []kgo.Opt{kgo.DialTLSConfig(a.clientCertificate(a.name, time.Time{}))}
			} else if err := kafkaClient(t, a.cluster, options[0], kgo.SASL(franzMechanism(m, a.name, "guess"))).Ping(ctx); !errors.Is(err, kerr.SaslAuthenticationFailed) ||
				!strings.Contains(err.Error(), "password is wrong") {
				t.Errorf("a wrong password gave %v", err)
			}
			args := []string{"-P", "-t", a.name, "-X", "ssl.ca.location=" + a.Security().AuthorityFile}
			for _, setting := range settings {
				args = append(args, "-X", setting)
			}
			kcat(t, a.cluster, "hello\n", args...)
			fetches := kafkaClient(t, a.cluster, append(options, kgo.ConsumeTopics(a.name))...).PollFetches(ctx)
			must(t, fetches.Err())
			kafkaEqual(t, "value", string(fetches.Records()[0].Value), "hello")
		})
	}
}

func TestLoginAtEveryKafkaVersionAndAgainAsTheSameUser(t *testing.T) {
	t.Parallel()
	a := newAccount(sharedSecureCluster(t))
	var k *kafkaConn
	for version := int16(-1); version <= 2; version++ {
		k = a.dialKafka(t, a.Security().TLS())
		for _, m := range []client.Mechanism{client.SCRAMSHA256, client.Plain} {
			kafkaWantCode(t, k.logIn(version, franzMechanism(m, a.name, loginPassword)), 0)
			kafkaWantCode(t, k.describe(a.name).ErrorCode, 0)
		}
	}
	holder := a.dialKafka(t, a.clientCertificate(a.name, time.Time{}))
	kafkaWantCode(t, holder.describe(a.name).ErrorCode, 0)
	for _, k := range []*kafkaConn{k, holder} {
		kafkaWantCode(t, k.logIn(2, franzMechanism(client.Plain, a.Security().Admin, a.Security().Password)), errcode.SASLAuthenticationFailed)
		k.expectClosed()
	}
}

func TestLoginComesBeforeAnyOtherKafkaRequest(t *testing.T) {
	t.Parallel()
	a := newAccount(sharedSecureCluster(t))
	for _, misstep := range []func(*kafkaConn){
		func(k *kafkaConn) { k.send(&kmsg.MetadataRequest{}) },
		func(k *kafkaConn) { k.send(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: make([]byte, 4<<10)}) },
		func(k *kafkaConn) {
			kafkaWantCode(t, kafkaCall[*kmsg.SASLAuthenticateResponse](k, &kmsg.SASLAuthenticateRequest{}).ErrorCode, errcode.IllegalSASLState)
		},
		func(k *kafkaConn) {
			for range 8 {
				resp := kafkaCall[*kmsg.SASLHandshakeResponse](k, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "GSSAPI"})
				kafkaWantCode(t, resp.ErrorCode, errcode.UnsupportedSASLMechanism)
				kafkaEqual(t, "mechanisms", resp.SupportedMechanisms, []string{"SCRAM-SHA-256", "SCRAM-SHA-512", "PLAIN"})
			}
			k.send(&kmsg.ApiVersionsRequest{})
		},
	} {
		k := a.dialKafka(t, a.Security().TLS())
		misstep(k)
		k.expectClosed()
	}
}

func TestLoginOutlastsTheKafkaRequestThatRemovesItsUser(t *testing.T) {
	t.Parallel()
	a := newAccount(startCluster(t, withSecurity(), withBrokers(1), withControllers(1)))
	k, super := a.dialKafka(t, a.Security().TLS()), a.Security()
	kafkaWantCode(t, k.logIn(2, franzMechanism(client.SCRAMSHA256, super.Admin, super.Password)), 0)
	resp := kafkaCall[*kmsg.AlterUserSCRAMCredentialsResponse](k, &kmsg.AlterUserSCRAMCredentialsRequest{
		Deletions: []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: super.Admin, Mechanism: 1}},
	})
	kafkaWantCode(t, resp.Results[0].ErrorCode, 0)
	k.expectClosed()
}

func TestLoginEndsIdleKafkaConnectionsAndLongPolls(t *testing.T) {
	t.Parallel()
	a := newAccount(sharedSecureCluster(t))
	idle, polling := a.dialKafka(t, a.Security().TLS()), a.dialKafka(t, a.Security().TLS())
	for _, k := range []*kafkaConn{idle, polling} {
		kafkaWantCode(t, k.logIn(2, franzMechanism(client.SCRAMSHA512, a.name, loginPassword)), 0)
	}
	poll := kafkaTopic{name: a.name, epoch: -1}.fetchRequest(11, 0)
	poll.MinBytes, poll.MaxWaitMillis = 1, 600_000
	polling.send(poll)
	must(t, a.admin.SetPassword(testContext(t), a.name, "another password"))
	idle.expectClosed()
	if _, err := io.Copy(io.Discard, polling); err != nil && !strings.Contains(err.Error(), "reset") {
		t.Errorf("the long poll's connection did not end: %v", err)
	}
}

func TestLoginWithoutTLSIsBySCRAMOnly(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "admin")
	must(t, os.WriteFile(file, []byte("admin:"+loginPassword), 0o600))
	c := startCluster(t, withBrokers(1), withControllers(1),
		withSetting("sasl.enabled.mechanisms", "SCRAM-SHA-256"), withSetting("bootstrap.admin.file", file))
	_, err := c.client(client.WithPassword("admin", loginPassword)).Admin().Users(testContext(t))
	must(t, err)
	k := kafkaDial(t, c, 1)
	kafkaWantCode(t, k.logIn(2, franzMechanism(client.Plain, "admin", loginPassword)), errcode.UnsupportedSASLMechanism)
	kafkaWantCode(t, k.logIn(2, franzMechanism(client.SCRAMSHA256, "admin", loginPassword)), 0)
}
