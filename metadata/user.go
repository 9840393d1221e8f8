package metadata

import (
	"fmt"
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/credential"
	"github.com/sluicemq/sluice/internal/id"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// The limits on users.
const (
	MaxUsers        = 10_000
	MaxUserNameSize = 255
)

// User is a name that can log in with a password.
type User struct {
	Name string
	// Credentials has at least one, and at most one for each mechanism, in the mechanisms' order.
	Credentials []Credential
}

// Credential is what the cluster keeps of a password, for one mechanism.
type Credential struct {
	credential.Credential
	// Stamp names the change that set it. Setting the same password again, or deleting the user and making it
	// again, gives another.
	Stamp id.Stamp
}

// Credential returns the user's credential for a mechanism, or nil. The user may be nil.
func (u *User) Credential(m credential.Mechanism) *Credential {
	for i := 0; u != nil && i < len(u.Credentials); i++ {
		if u.Credentials[i].Mechanism == m {
			return &u.Credentials[i]
		}
	}
	return nil
}

// Holds reports whether the user, which may be nil, still has the very credential that a session logged in with.
func (u *User) Holds(m credential.Mechanism, stamp id.Stamp) bool {
	c := u.Credential(m)
	return c != nil && c.Stamp == stamp
}

// CheckUserName returns an [errcode.UnacceptableCredential] for a name that no user may have.
func CheckUserName(name string) error {
	var fault string
	switch {
	case name == "":
		fault = "it is empty"
	case len(name) > MaxUserNameSize:
		fault = fmt.Sprintf("it is longer than %d bytes", MaxUserNameSize)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }):
		fault = "it has a character that cannot be printed"
	case name != strings.TrimSpace(name):
		fault = "it begins or ends with a space"
	case name == "ANONYMOUS" || name == "*":
		fault = "ACLs give that name a meaning of its own"
	case strings.HasPrefix(name, "User:"):
		fault = `"User:" belongs to the principal, so leave it out`
	default:
		return nil
	}
	return errcode.New(errcode.UnacceptableCredential, "a user cannot be named %.100q: %s", name, fault)
}

// NoUser returns the error for a name that no user has.
func NoUser(name string) error {
	return errcode.New(errcode.ResourceNotFound, "there is no user %.300q", name)
}

// User returns the user with that name, or nil.
func (im *Image) User(name string) *User { return im.users.get(name) }

// Users yields every user. The order depends only on their names.
func (im *Image) Users() iter.Seq[*User] { return im.users.all() }

// UserCount is the number of users.
func (im *Image) UserCount() int { return im.userCount }

// AdminGeneration is 0 until the cluster has had a user. From then on it is the highest
// bootstrap.admin.generation that has been acted on, and at least 1.
func (im *Image) AdminGeneration() int { return im.adminGeneration }

// SetAdminGeneration marks every generation up to that one as acted on.
func (e *Edit) SetAdminGeneration(generation int) { e.adminGeneration = generation }

// DecoyKey is the secret from which brokers make up the salts of users that do not exist. It is empty until the cluster
// has had a user, and never changes after that.
func (im *Image) DecoyKey() string { return im.decoyKey }

// SetDecoyKey sets [Image.DecoyKey].
func (e *Edit) SetDecoyKey(key string) { e.decoyKey = key }

// PutUser adds or replaces a user, or deletes one that is given no credentials.
func (e *Edit) PutUser(u User) {
	if e.User(u.Name) != nil {
		e.userCount--
	}
	if len(u.Credentials) == 0 {
		e.users.set(u.Name, nil)
		return
	}
	e.userCount++
	e.users.set(u.Name, &u)
}

// CredentialOf reads a credential's form on the wire.
func CredentialOf(r *clusterv1.CredentialRecord) Credential {
	return Credential{credential.Credential{
		Mechanism: credential.Mechanism(r.GetMechanism()), Iterations: int(r.GetIterations()),
		Salt: r.GetSalt(), StoredKey: r.GetStoredKey(), ServerKey: r.GetServerKey(),
	}, id.FromBytes[id.Stamp](r.GetStamp())}
}

// Message returns the form on the wire.
func (c Credential) Message() *clusterv1.CredentialRecord {
	return &clusterv1.CredentialRecord{
		Mechanism: int32(c.Mechanism), Iterations: int32(c.Iterations),
		Salt: c.Salt, StoredKey: c.StoredKey, ServerKey: c.ServerKey, Stamp: c.Stamp[:],
	}
}

func (e *Edit) replayUser(r *clusterv1.UserRecord) error {
	u := User{Name: r.GetName()}
	for _, message := range r.GetCredentials() {
		c := CredentialOf(message)
		if err := c.Mechanism.Check(); err != nil {
			return fmt.Errorf("user %q: %w", u.Name, err)
		}
		u.Credentials = append(u.Credentials, c)
	}
	e.PutUser(u)
	return nil
}

func (e *Edit) replayAdminGeneration(r *clusterv1.AdminGenerationRecord) error {
	generation := int(r.GetGeneration())
	if generation < e.adminGeneration {
		return fmt.Errorf("the administrator's generation goes back from %d to %d", e.adminGeneration, generation)
	}
	e.SetAdminGeneration(generation)
	return nil
}

func appendUsers(records []*clusterv1.Record, from, to *Image) []*clusterv1.Record {
	if from.adminGeneration != to.adminGeneration {
		r := &clusterv1.AdminGenerationRecord{Generation: int32(to.adminGeneration)}
		records = append(records, &clusterv1.Record{Kind: &clusterv1.Record_AdminGeneration{AdminGeneration: r}})
	}
	if from.decoyKey != to.decoyKey {
		r := &clusterv1.DecoyKeyRecord{Key: []byte(to.decoyKey)}
		records = append(records, &clusterv1.Record{Kind: &clusterv1.Record_DecoyKey{DecoyKey: r}})
	}
	from.users.compare(&to.users, func(was, is *User) {
		if is == nil {
			is = &User{Name: was.Name}
		}
		r := &clusterv1.UserRecord{Name: is.Name}
		for _, c := range is.Credentials {
			r.Credentials = append(r.Credentials, c.Message())
		}
		records = append(records, &clusterv1.Record{Kind: &clusterv1.Record_User{User: r}})
	})
	return records
}
