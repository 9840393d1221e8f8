package client

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/golden"
)

func selfSigned(t *testing.T) (certificate, key string) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	public, certErr := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, private.Public(), private)
	secret, keyErr := x509.MarshalPKCS8PrivateKey(private)
	if err := errors.Join(certErr, keyErr); err != nil {
		t.Fatal(err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: public})), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret}))
}

func fileOf(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func loaded(t *testing.T, text string) Settings {
	s, err := LoadSettings(fileOf(t, text))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestSecuritySettingsOfKafkaClientsAreTaken(t *testing.T) {
	cert, key := selfSigned(t)
	continued := strings.NewReplacer("\n", " \\\n  ").Replace
	const jaas = "\nsasl.mechanism=SCRAM-SHA-512\nsasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \\\n" +
		`  username='alice' password="a \\"b\\"; c";`
	for name, text := range map[string]string{
		"librdkafka": fmt.Sprintf("security.protocol=sasl_ssl\nssl.ca.location=%s\nssl.certificate.location=%[1]s\nssl.key.location=%s\n"+
			"sasl.mechanisms=SCRAM-SHA-512\nsasl.username=alice\nsasl.password=a \"b\"; c", fileOf(t, cert), fileOf(t, key)),
		"Java, files": fmt.Sprintf("security.protocol=SASL_SSL\nssl.truststore.type=PEM\nssl.truststore.location=%s\nssl.keystore.location=%s",
			fileOf(t, cert), fileOf(t, key+cert)) + jaas,
		"Java, text": fmt.Sprintf("security.protocol=SASL_SSL\nssl.truststore.certificates=%s\nssl.keystore.certificate.chain=%[1]s\nssl.keystore.key=%s",
			continued(strings.TrimSpace(cert+cert)), continued(strings.TrimSpace(key))) + jaas,
	} {
		s, c := loaded(t, text), defaultClientConfig()
		if err := errors.Join(s.applyToClient(&c), s.applyToProducer(new(defaultProducerConfig()))); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if c.User != "alice" || c.Password() != `a "b"; c` || c.Mechanism != "SCRAM-SHA-512" || c.TLS.RootCAs == nil || len(c.TLS.Certificates) != 1 {
			t.Errorf("%s: got %+v", name, c)
		}
	}
}

func TestBadSecuritySettingsAreRefusedWithoutTheirSecrets(t *testing.T) {
	const sasl, ssl = "security.protocol=SASL_PLAINTEXT\n", "security.protocol=SSL\n"
	for text, want := range map[string]string{
		"security.protocol=TLS":                     "must be PLAINTEXT, SSL",
		"sasl.password=hunter2":                     "sasl.password would have no effect",
		sasl + "ssl.key.pem=hunter2":                "ssl.key.pem would have no effect",
		sasl:                                        "asks for a login",
		sasl + "sasl.password=hunter2":              "needs the name of its user",
		sasl + "sasl.pasword=hunter2":               `the nearest is "sasl.password"`,
		sasl + "sasl.password=\nhunter2":            "a line names no setting",
		sasl + `sasl.jaas.config=password="hunter2`: "must have the form",
		sasl + "sasl.jaas.config=PlainLoginModule required username=a password=b hunter2=c;": "no options other than",
		sasl + "sasl.mechanism=PLAIN\nsasl.username=a\nsasl.password=hunter2":                "in the clear",
		ssl + "ssl.key.password=hunter2":                                                     "not encrypted",
		ssl + "ssl.key.pem=hunter2":                                                          "needs its certificate",
		ssl + "ssl.key.pem=hunter2\nssl.certificate.pem=hunter2":                             "are not a certificate and its key",
		ssl + "ssl.key.location=-----BEGIN PRIVATE KEY-----hunter2":                          "must name a file",
		ssl + "ssl.ca.location=missing.pem":                                                  `"missing.pem", which cannot be read`,
		ssl + "ssl.ca.pem=x":                                                                 "has no certificate",
		ssl + "ssl.ca.pem=x\nssl.ca.location=y":                                              "say the same thing",
		ssl + "ssl.truststore.type=JKS":                                                      "must be PEM",
		ssl + "ssl.endpoint.identification.algorithm=":                                       "must be https",
	} {
		_, err := New(loaded(t, text))
		if !errors.Is(err, errcode.InvalidConfig) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
	if _, err := New(WithTLS(nil), Settings{"security.protocol": "PLAINTEXT"}); !errors.Is(err, errcode.InvalidConfig) {
		t.Errorf("a setting turned TLS off: %v", err)
	}
}

func TestGuideListsTheSecuritySettings(t *testing.T) {
	table := "| name | meaning |\n|---|---|\n"
	for _, s := range securitySettings {
		table += fmt.Sprintf("| `%s` | %s |\n", s.name, s.doc)
	}
	golden.Section(t, guide, "security", table)
}
