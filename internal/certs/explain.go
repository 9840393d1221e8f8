package certs

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
)

// NeedsTLS is what a TLS listener tells a plain client, in protocols that can carry a text.
const NeedsTLS = "this port requires TLS, and the client connected without it"

// ErrPlain is the failure of a handshake whose caller spoke something other than TLS.
var ErrPlain = errors.New(NeedsTLS)

// alertCauses words the alerts that say what the other side thinks of a certificate. crypto/tls exports only their text.
var alertCauses = map[string]string{
	"tls: expired certificate":           "the other side says that our certificate has expired or is not valid yet",
	"tls: unknown certificate authority": "the other side does not trust the authority of our certificate",
	"tls: certificate required":          "the other side requires a client certificate, and none was given",
	"tls: bad certificate":               "the other side refused our certificate; its own error or log says why",
}

// Cause words an error of a handshake, or of the first read after one, which is when a TLS 1.3 client learns that
// it was refused. It returns "" unless the error is a disagreement that trying again would not settle.
func Cause(err error) string {
	if errors.Is(err, errNotNode) || errors.Is(err, ErrPlain) {
		return err.Error()
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return "the other side does not speak TLS on this port"
	}
	if failure, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return verificationCause(failure.Err)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" {
		if cause, known := alertCauses[op.Err.Error()]; known {
			return cause
		}
		return "the other side ended the handshake: " + op.Err.Error()
	}
	return ""
}

func verificationCause(err error) string {
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return fmt.Sprintf("the other side's certificate has expired or is not valid yet: that of %.200q is valid from %s to %s",
			invalid.Cert.Subject, stamp(invalid.Cert.NotBefore), stamp(invalid.Cert.NotAfter))
	}
	if unknown, ok := errors.AsType[x509.UnknownAuthorityError](err); ok && unknown.Cert != nil {
		return fmt.Sprintf("the other side's certificate is from an unknown authority, %.200q", unknown.Cert.Issuer)
	}
	if _, ok := errors.AsType[x509.HostnameError](err); ok {
		return fmt.Sprintf("the other side's certificate is for another host name: %.500q", err)
	}
	return fmt.Sprintf("the other side's certificate is not valid: %.500q", err)
}

// The first byte of a TLS record.
const (
	alertRecord     = 21
	handshakeRecord = 22
)

// Begins reports whether a stream that starts with these bytes is TLS.
func Begins(first []byte) bool {
	return len(first) >= 2 && (first[0] == handshakeRecord || first[0] == alertRecord) && first[1] == 3
}
