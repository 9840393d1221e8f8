package client

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/client/internal/cluster"
	"github.com/sluicemq/sluice/errcode"
)

// maxPEMFile is far above a bundle of every public authority.
const maxPEMFile = 16 << 20

// securitySettings only make sense together, so [Settings.secure] reads them, and their rows set nothing.
var securitySettings = []setting{
	securitySetting("security.protocol", "`PLAINTEXT`, `SSL`, `SASL_PLAINTEXT` or `SASL_SSL`."),
	securitySetting("sasl.mechanism", "`SCRAM-SHA-256` (the default), `SCRAM-SHA-512` or `PLAIN`."),
	securitySetting("sasl.mechanisms", "The same, by librdkafka's name."),
	securitySetting("sasl.username", "The user."),
	securitySetting("sasl.password", "The user's password."),
	securitySetting("sasl.jaas.config", "Both in Java's form: a `ScramLoginModule` or `PlainLoginModule` with `username` and `password`."),
	securitySetting("ssl.ca.location", "A file of the authorities to trust. The default is the system's."),
	securitySetting("ssl.truststore.location", "The same, by Java's name."),
	securitySetting("ssl.ca.pem", "Those authorities as text."),
	securitySetting("ssl.truststore.certificates", "The same, by Java's name."),
	securitySetting("ssl.certificate.location", "A file with the client's certificate and its chain."),
	securitySetting("ssl.certificate.pem", "That chain as text."),
	securitySetting("ssl.keystore.certificate.chain", "The same, by Java's name."),
	securitySetting("ssl.key.location", "A file with the certificate's key, not encrypted."),
	securitySetting("ssl.key.pem", "That key as text."),
	securitySetting("ssl.keystore.key", "The same, by Java's name."),
	securitySetting("ssl.keystore.location", "One file with both the chain and the key."),
	securitySetting("ssl.truststore.type", "Only `PEM`."),
	securitySetting("ssl.keystore.type", "Only `PEM`."),
	securitySetting("ssl.endpoint.identification.algorithm", "Only `https`: a broker's name is always checked."),
}

func securitySetting(name, doc string) setting {
	return setting{name: name, doc: doc, value: value{set: func(configs, string) error { return nil }}}
}

func badSetting(format string, args ...any) error {
	return errcode.New(errcode.InvalidConfig, format, args...)
}

// secure applies the security settings. Its errors quote no value that could be a password or a key.
func (s Settings) secure(c *cluster.Config) error {
	protocol := strings.ToUpper(s.get("security.protocol"))
	if !slices.Contains([]string{"", "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"}, protocol) {
		return badSetting("security.protocol must be PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL")
	}
	encrypted, loggedIn := strings.HasSuffix(protocol, "SSL"), strings.HasPrefix(protocol, "SASL")
	for _, known := range securitySettings {
		switch name := known.name; {
		case s.get(name) == "":
		case strings.HasPrefix(name, "ssl.") && !encrypted:
			return badSetting("%s would have no effect: set security.protocol to SSL or SASL_SSL", name)
		case strings.HasPrefix(name, "sasl.") && !loggedIn:
			return badSetting("%s would have no effect: set security.protocol to SASL_SSL or SASL_PLAINTEXT", name)
		}
	}
	switch {
	case encrypted:
		if err := s.encrypt(c); err != nil {
			return err
		}
	case protocol != "" && c.TLS != nil:
		return badSetting("security.protocol is %s, and TLS has been turned on: leave one of the two out", protocol)
	}
	if loggedIn {
		return s.logIn(c)
	}
	return nil
}

func (s Settings) get(name string) string { return strings.TrimSpace(s[name]) }

// oneOf returns the one among names that has a value, or "" if none has.
func (s Settings) oneOf(names ...string) (string, error) {
	names = slices.DeleteFunc(names, func(name string) bool { return s.get(name) == "" })
	switch len(names) {
	case 0:
		return "", nil
	case 1:
		return names[0], nil
	default:
		return "", badSetting("%s and %s say the same thing: leave one of the two out", names[0], names[1])
	}
}

func (s Settings) logIn(c *cluster.Config) error {
	mechanism, err := s.oneOf("sasl.mechanism", "sasl.mechanisms")
	if err != nil {
		return err
	}
	user, password := s.get("sasl.username"), s["sasl.password"]
	if jaas := s.get("sasl.jaas.config"); jaas != "" {
		if user != "" || password != "" {
			return badSetting("sasl.jaas.config has the user and the password: leave out sasl.username and sasl.password")
		}
		if user, password, err = parseJAAS(jaas); err != nil {
			return err
		}
	}
	c.MustLogIn, c.Mechanism, c.User = true, cmp.Or(strings.ToUpper(s.get(mechanism)), c.Mechanism), cmp.Or(user, c.User)
	switch {
	case password != "":
		c.Password = func() string { return password }
	case user != "":
		c.Password = nil // an earlier one may be another user's
	}
	return nil
}

// parseJAAS reads a login module's entry, such as: a.b.ScramLoginModule required username="u" password="p";
func parseJAAS(entry string) (user, password string, _ error) {
	const option = `(\w+)\s*=\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s"';]+)`
	whole := regexp.MustCompile(`^[\w.]*(?:Scram|Plain)LoginModule\s+\w+((?:\s+` + option + `)*)\s*;?$`).FindStringSubmatch(entry)
	if whole == nil {
		return "", "", badSetting(`sasl.jaas.config must have the form: ` +
			`org.apache.kafka.common.security.scram.ScramLoginModule required username="NAME" password="PASSWORD";`)
	}
	for _, match := range regexp.MustCompile(option).FindAllStringSubmatch(whole[1], -1) {
		text := match[2]
		if text[0] == '"' || text[0] == '\'' {
			text = regexp.MustCompile(`\\(.)`).ReplaceAllString(text[1:len(text)-1], "$1")
		}
		switch match[1] {
		case "username":
			user = text
		case "password":
			password = text
		default:
			return "", "", badSetting("sasl.jaas.config may have no options other than username and password")
		}
	}
	if user == "" || password == "" {
		return "", "", badSetting("sasl.jaas.config needs both a username and a password")
	}
	return user, password, nil
}

// encrypt turns TLS on, and keeps of an earlier [WithTLS] whatever the settings do not replace.
func (s Settings) encrypt(c *cluster.Config) error {
	for _, name := range []string{"ssl.truststore.type", "ssl.keystore.type"} {
		if kind := s.get(name); kind != "" && !strings.EqualFold(kind, "PEM") {
			return badSetting("%s must be PEM: convert the store, as with openssl pkcs12 -nodes", name)
		}
	}
	const identification = "ssl.endpoint.identification.algorithm"
	if _, set := s[identification]; set && !strings.EqualFold(s.get(identification), "https") {
		return badSetting("%s must be https: give each broker a certificate that names its host", identification)
	}
	config := cmp.Or(c.TLS, &tls.Config{MinVersion: tls.VersionTLS12}).Clone()
	rootsName, roots, rootsErr := s.pem("ssl.ca.location", "ssl.truststore.location", "ssl.ca.pem", "ssl.truststore.certificates")
	chainName, chain, chainErr := s.pem("ssl.certificate.location", "ssl.keystore.location", "ssl.certificate.pem", "ssl.keystore.certificate.chain")
	keyName, key, keyErr := s.pem("ssl.key.location", "ssl.keystore.location", "ssl.key.pem", "ssl.keystore.key")
	if err := cmp.Or(rootsErr, chainErr, keyErr); err != nil {
		return err
	}
	if rootsName != "" {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM([]byte(roots)) {
			return badSetting("%s has no certificate in PEM form", rootsName)
		}
	}
	switch {
	case chainName == "" && keyName == "":
	case keyName == "":
		return badSetting("%s needs its key: set ssl.key.location", chainName)
	case chainName == "":
		return badSetting("%s needs its certificate: set ssl.certificate.location", keyName)
	case strings.Contains(key, "ENCRYPTED PRIVATE KEY") || strings.Contains(key, ",ENCRYPTED"):
		return badSetting("the key of %s is encrypted: decrypt it, as with openssl pkey", keyName)
	default:
		pair, err := tls.X509KeyPair([]byte(chain), []byte(key))
		if err != nil {
			return badSetting("%s and %s are not a certificate and its key in PEM form: %v", chainName, keyName, err)
		}
		config.Certificates, config.GetClientCertificate = []tls.Certificate{pair}, nil
	}
	c.TLS = config
	return nil
}

// pem returns the one among names that is set, and its text or that of its file.
func (s Settings) pem(names ...string) (name, text string, err error) {
	if name, err = s.oneOf(names...); name == "" {
		return "", "", err
	}
	text = s.get(name)
	if !strings.HasSuffix(name, ".location") {
		// The lines that a .properties file continues arrive as one.
		return name, regexp.MustCompile(`\s*(-----(?:BEGIN|END) [A-Z0-9 ]+-----)\s*`).ReplaceAllString(text, "\n$1\n"), nil
	}
	if strings.Contains(text, "-----") {
		return "", "", badSetting("%s must name a file, and has PEM text", name)
	}
	content, err := readUpTo(text, maxPEMFile+1)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	} else if len(content) > maxPEMFile {
		err = errors.New("it is larger than 16 MiB")
	}
	if err != nil {
		return "", "", badSetting("%s names %q, which cannot be read: %v", name, text, err)
	}
	return name, string(content), nil
}

func readUpTo(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, limit))
}

// mayBeSecret reports whether an unknown name could be a piece of a password or key that has slipped onto a line
// of its own.
func (s Settings) mayBeSecret(name string) bool {
	secrets := []string{"sasl.password", "sasl.jaas.config", "ssl.key.pem", "ssl.keystore.key"}
	return slices.ContainsFunc(secrets, func(secret string) bool { _, set := s[secret]; return set }) &&
		(s.get(name) == "" || !regexp.MustCompile(`^[a-z0-9]+(\.[a-z0-9]+)+$`).MatchString(name))
}
