package auth

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/sluicemq/sluice/internal/credential"
	"github.com/sluicemq/sluice/metadata"
)

// The reasons for a refusal that several mechanisms have.
const (
	noSuchUser     = "there is no such user"
	wrongPassword  = "the password is wrong"
	actsForAnother = "a user cannot act as another, so the authorization identity must be empty or its own name"
)

// The client's two messages in RFC 5802, without channel binding. Optional extensions are signed and ignored.
var (
	clientFirst = regexp.MustCompile(`^([ny],(?:a=([^,]+))?,)(n=((?:[^,=]|=2C|=3D)+),r=([^,]+)(?:,[^,]+)*)$`)
	clientFinal = regexp.MustCompile(`^(c=([^,]+),r=([^,]+)(?:,[^,]+)*),p=([^,]+)$`)

	saslName = strings.NewReplacer("=2C", ",", "=3D", "=")
)

// scramExchange is the server's side of SCRAM. It is not a library's because those follow the RFC in refusing
// what librdkafka sent until 2.6.1: its own nonce once more, in front of the whole one.
type scramExchange struct {
	*Authenticator
	from      *Caller
	mechanism credential.Mechanism

	// Set by the first message.
	user, header       string
	clientNonce, nonce string
	transcript         string // what both sides sign, so far
	credential         *metadata.Credential
	absence            string // why the credential is a decoy, if it is
}

func (e *scramExchange) Step(ctx context.Context, message []byte) ([]byte, *Session, error) {
	t := attempt{e.Authenticator, e.from, Mechanism(e.mechanism.String()), e.user, time.Now()}
	switch {
	case len(message) > MaxLoginMessage:
		return nil, nil, t.malformed(ctx, fmt.Sprintf("a message is longer than %d bytes", MaxLoginMessage))
	case e.credential == nil:
		reply, err := e.challenge(ctx, t, string(message))
		return reply, nil, err
	default:
		return e.verify(ctx, t, string(message))
	}
}

func (e *scramExchange) challenge(ctx context.Context, t attempt, message string) ([]byte, error) {
	parts := clientFirst.FindStringSubmatch(message)
	if parts == nil {
		return nil, t.malformed(ctx, "the first message is malformed, or asks for channel binding")
	}
	header, actAs, bare, name, nonce := parts[1], parts[2], parts[3], parts[4], parts[5]
	if t.user = saslName.Replace(name); actAs != "" && actAs != name {
		return nil, t.malformed(ctx, actsForAnother)
	}
	e.user, e.header, e.clientNonce, e.nonce = t.user, header, nonce, nonce+rand.Text()

	// The decoy is made for everybody, so that it does not show in the time taken.
	e.credential = e.decoy(e.user, e.mechanism)
	switch u := e.image().User(e.user); {
	case u == nil:
		e.absence = noSuchUser
	case u.Credential(e.mechanism) == nil:
		e.absence = "the user has no credential for this mechanism"
	default:
		e.credential = u.Credential(e.mechanism)
	}
	reply := fmt.Sprintf("r=%s,s=%s,i=%d", e.nonce, base64.StdEncoding.EncodeToString(e.credential.Salt), e.credential.Iterations)
	e.transcript = bare + "," + reply
	return []byte(reply), nil
}

func (e *scramExchange) verify(ctx context.Context, t attempt, message string) ([]byte, *Session, error) {
	parts := clientFinal.FindStringSubmatch(message)
	if parts == nil {
		return nil, nil, t.malformed(ctx, "the final message is malformed")
	}
	signed, binding, nonce := e.transcript+","+parts[1], parts[2], parts[3]
	if binding != base64.StdEncoding.EncodeToString([]byte(e.header)) || nonce != e.nonce && nonce != e.clientNonce+e.nonce {
		return nil, nil, t.malformed(ctx, "the final message belongs to another exchange")
	}
	key := sign(e.mechanism, e.credential.StoredKey, signed)
	proof, err := base64.StdEncoding.DecodeString(parts[4])
	if err != nil || len(proof) != len(key) {
		return nil, nil, t.malformed(ctx, "the proof is malformed")
	}
	subtle.XORBytes(key, key, proof)
	stored := e.mechanism.Hash()
	stored.Write(key)
	switch proved := hmac.Equal(stored.Sum(nil), e.credential.StoredKey); {
	case e.absence != "":
		return nil, nil, t.wrong(ctx, e.absence)
	case !proved:
		return nil, nil, t.wrong(ctx, wrongPassword)
	}
	s := e.open(loginOf(e.user, e.credential))
	if s == nil {
		return nil, nil, t.wrong(ctx, "the user was removed or changed during the login")
	}
	return []byte("v=" + base64.StdEncoding.EncodeToString(sign(e.mechanism, e.credential.ServerKey, signed))), s, nil
}

// decoy returns a credential that no password matches, for a user that has none. Like a real one, its salt is
// the same each time and at every broker. It comes from a secret, so that no client can work it out and compare.
func (a *Authenticator) decoy(user string, m credential.Mechanism) *metadata.Credential {
	salt := sign(credential.SHA512, []byte(a.image().DecoyKey()), m.String()+","+user)[:credential.SaltSize]
	return &metadata.Credential{Credential: credential.Credential{
		Mechanism: m, Iterations: credential.DefaultIterations, Salt: salt, StoredKey: make([]byte, m.Hash().Size()),
	}}
}

func sign(m credential.Mechanism, key []byte, text string) []byte {
	mac := hmac.New(m.Hash, key)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}
