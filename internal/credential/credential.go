// Package credential turns a password into what a server keeps of it under SCRAM (RFC 5802).
//
// A password is its UTF-8 bytes. The RFC would have it normalized first (SASLprep), but Kafka's clients do not
// do that, so neither may anything here.
package credential

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"fmt"
	"hash"
	"log/slog"
	"strings"
	"unicode/utf8"

	"github.com/sluicemq/sluice/errcode"
)

// The limits of a credential. Those on iterations are Kafka's, and its clients refuse others.
const (
	MinIterations     = 4096
	MaxIterations     = 16384
	DefaultIterations = 8192
	MaxPasswordSize   = 1024
	MaxSaltSize       = 256
	// SaltSize is that of the salts made here.
	SaltSize = 32
)

// Mechanism is a variant of SCRAM, by Kafka's number for it.
type Mechanism int32

// The mechanisms.
const (
	SHA256 Mechanism = 1
	SHA512 Mechanism = 2
)

// Mechanisms returns every mechanism, in order.
func Mechanisms() []Mechanism { return []Mechanism{SHA256, SHA512} }

// String returns the mechanism's name in SASL.
func (m Mechanism) String() string {
	switch m {
	case SHA256:
		return "SCRAM-SHA-256"
	case SHA512:
		return "SCRAM-SHA-512"
	}
	return fmt.Sprintf("mechanism %d", int32(m))
}

// Check returns an [errcode.UnsupportedSASLMechanism] for a number that is not a mechanism.
func (m Mechanism) Check() error {
	if m != SHA256 && m != SHA512 {
		return errcode.New(errcode.UnsupportedSASLMechanism, "%s is unknown; a credential is for %s or %s", m, SHA256, SHA512)
	}
	return nil
}

// Hash returns a new hash of the mechanism's kind.
func (m Mechanism) Hash() hash.Hash {
	if m == SHA256 {
		return sha256.New()
	}
	return sha512.New()
}

// Credential verifies a password without holding it. It still permits guessing, so it prints and logs as its
// mechanism alone.
type Credential struct {
	Mechanism  Mechanism
	Iterations int
	Salt       []byte
	StoredKey  []byte
	ServerKey  []byte
}

// New salts a password with a random salt.
func New(m Mechanism, password string, iterations int) (Credential, error) {
	if err := CheckPassword(password); err != nil {
		return Credential{}, err
	}
	salt := make([]byte, SaltSize)
	_, _ = rand.Read(salt) // It never fails.
	return derive(m, password, salt, iterations)
}

func derive(m Mechanism, password string, salt []byte, iterations int) (Credential, error) {
	if err := checkRecipe(m, salt, iterations); err != nil {
		return Credential{}, err
	}
	salted, err := pbkdf2.Key(m.Hash, password, salt, iterations, m.Hash().Size())
	if err != nil {
		return Credential{}, fmt.Errorf("salting a password: %w", err)
	}
	return FromSalted(m, salted, salt, iterations)
}

// FromSalted makes a credential from the RFC's SaltedPassword, which is what Kafka's clients send.
func FromSalted(m Mechanism, salted, salt []byte, iterations int) (Credential, error) {
	if err := checkRecipe(m, salt, iterations); err != nil {
		return Credential{}, err
	}
	stored := m.Hash()
	if len(salted) != stored.Size() {
		return Credential{}, errcode.New(errcode.UnacceptableCredential, "the salted password has %d bytes, and %s gives %d", len(salted), m, stored.Size())
	}
	key := func(purpose string) []byte {
		mac := hmac.New(m.Hash, salted)
		mac.Write([]byte(purpose))
		return mac.Sum(nil)
	}
	stored.Write(key("Client Key"))
	return Credential{m, iterations, append([]byte(nil), salt...), stored.Sum(nil), key("Server Key")}, nil
}

// Matches reports whether the credential was made from that password. It costs as much as salting does.
func (c Credential) Matches(password string) bool {
	other, err := derive(c.Mechanism, password, c.Salt, c.Iterations)
	return err == nil && hmac.Equal(other.StoredKey, c.StoredKey)
}

// Check returns an error for a credential that is malformed or outside the limits.
func (c Credential) Check() error {
	if err := checkRecipe(c.Mechanism, c.Salt, c.Iterations); err != nil {
		return err
	}
	if size := c.Mechanism.Hash().Size(); len(c.StoredKey) != size || len(c.ServerKey) != size {
		return errcode.New(errcode.UnacceptableCredential, "the stored key has %d bytes and the server key %d; for %s each must have %d",
			len(c.StoredKey), len(c.ServerKey), c.Mechanism, size)
	}
	return nil
}

func checkRecipe(m Mechanism, salt []byte, iterations int) error {
	if err := m.Check(); err != nil {
		return err
	}
	if iterations < MinIterations || iterations > MaxIterations {
		return errcode.New(errcode.UnacceptableCredential, "a credential cannot have %d iterations; give from %d to %d", iterations, MinIterations, MaxIterations)
	}
	if len(salt) == 0 || len(salt) > MaxSaltSize {
		return errcode.New(errcode.UnacceptableCredential, "the salt has %d bytes; it must have from 1 to %d", len(salt), MaxSaltSize)
	}
	return nil
}

// CheckPassword returns an [errcode.UnacceptableCredential] for a password that some client could not present.
func CheckPassword(password string) error {
	switch {
	case password == "":
		return errcode.New(errcode.UnacceptableCredential, "the password is empty")
	case len(password) > MaxPasswordSize:
		return errcode.New(errcode.UnacceptableCredential, "the password is longer than %d bytes", MaxPasswordSize)
	case !utf8.ValidString(password) || strings.ContainsRune(password, 0):
		return errcode.New(errcode.UnacceptableCredential, "the password must be UTF-8 text without a NUL")
	}
	return nil
}

// Format keeps the secrets out of every verb.
func (c Credential) Format(f fmt.State, _ rune) {
	_, _ = fmt.Fprintf(f, "credential for %s", c.Mechanism)
}

// LogValue keeps the secrets out of logs.
func (c Credential) LogValue() slog.Value { return slog.StringValue(fmt.Sprint(c)) }

// MarshalText keeps the secrets out of JSON.
func (c Credential) MarshalText() ([]byte, error) { return fmt.Append(nil, c), nil }

// ForAll salts a password for every mechanism, with the default iterations.
func ForAll(password string) ([]Credential, error) {
	var all []Credential
	for _, m := range Mechanisms() {
		c, err := New(m, password, DefaultIterations)
		if err != nil {
			return nil, err
		}
		all = append(all, c)
	}
	return all, nil
}
