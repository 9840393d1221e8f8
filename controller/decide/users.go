package decide

import (
	"cmp"
	"crypto/sha256"
	"slices"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/credential"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// AlterUser changes one user's credentials, all or none.
func (d *Draft) AlterUser(request *clusterv1.AlterUser) error {
	name := request.GetName()
	set, err := checkedCredentials(name, request.GetSet(), request.GetRemove())
	if err != nil {
		return err
	}
	was := d.edit.User(name)
	switch expect := request.GetExpect(); {
	case slices.ContainsFunc(set, func(c metadata.Credential) bool { return was.Holds(c.Mechanism, c.Stamp) }):
		return nil // a repeat
	case was != nil && expect == clusterv1.AlterUser_EXPECT_ABSENT:
		return errcode.New(errcode.DuplicateResource, "user %q exists already", name)
	case was == nil && (expect == clusterv1.AlterUser_EXPECT_PRESENT || len(set) == 0):
		return metadata.NoUser(name)
	case was == nil && d.edit.UserCount() >= metadata.MaxUsers:
		return errcode.New(errcode.PolicyViolation, "the cluster has %d users, which is the limit; delete some", d.edit.UserCount())
	}
	is := metadata.User{Name: name}
	for _, m := range credential.Mechanisms() {
		old, removed := was.Credential(m), slices.Contains(request.GetRemove(), int32(m))
		if removed && old == nil {
			return errcode.New(errcode.ResourceNotFound, "user %q has no credential for %s", name, m)
		}
		if i := slices.IndexFunc(set, func(c metadata.Credential) bool { return c.Mechanism == m }); i >= 0 {
			is.Credentials = append(is.Credentials, set[i])
		} else if old != nil && !removed && !request.GetReplace() {
			is.Credentials = append(is.Credentials, *old)
		}
	}
	d.putUser(is, 1)
	return nil
}

// CreateAdmin sets a user's credentials from a broker's file, once for each generation. The limit on users does
// not bind it, since it is the way back into a cluster.
func (d *Draft) CreateAdmin(request *clusterv1.CreateAdmin) error {
	name, generation := request.GetUser().GetName(), int(request.GetGeneration())
	set, err := checkedCredentials(name, request.GetUser().GetCredentials(), nil)
	switch {
	case err != nil:
		return err
	case len(set) == 0:
		return errcode.New(errcode.UnacceptableCredential, "the administrator %q is given no credential", name)
	case generation > d.edit.AdminGeneration():
		d.notef("acting on generation %d of bootstrap.admin.file", generation)
		d.putUser(metadata.User{Name: name, Credentials: set}, generation)
	}
	return nil
}

func (d *Draft) putUser(u metadata.User, generation int) {
	switch {
	case len(u.Credentials) == 0:
		d.notef("deleted user %q", u.Name)
	case d.edit.User(u.Name) == nil:
		d.notef("created user %q", u.Name)
	default:
		d.notef("changed the credentials of user %q", u.Name)
	}
	if d.edit.DecoyKey() == "" && len(u.Credentials) > 0 {
		// A decision draws no random numbers. A stamp is one that a broker drew, and that no client is shown.
		key := sha256.Sum256(u.Credentials[0].Stamp[:])
		d.edit.SetDecoyKey(string(key[:]))
	}
	d.edit.PutUser(u)
	d.edit.SetAdminGeneration(max(d.edit.AdminGeneration(), generation))
}

// checkedCredentials checks all of a change that does not depend on the image, and returns the credentials to set, in order.
func checkedCredentials(name string, messages []*clusterv1.CredentialRecord, remove []int32) ([]metadata.Credential, error) {
	if err := metadata.CheckUserName(name); err != nil {
		return nil, err
	}
	var set []metadata.Credential
	named := slices.Clone(remove)
	for _, message := range messages {
		c := metadata.CredentialOf(message)
		if err := c.Check(); err != nil {
			return nil, err
		}
		if c.Stamp == (id.Stamp{}) {
			return nil, errcode.New(errcode.InvalidRequest, "the credential of user %q has no stamp", name)
		}
		set, named = append(set, c), append(named, message.GetMechanism())
	}
	for i, m := range named {
		if err := credential.Mechanism(m).Check(); err != nil {
			return nil, err
		}
		if slices.Contains(named[:i], m) {
			return nil, errcode.New(errcode.DuplicateResource, "the %s credential of user %q is changed twice in one request", credential.Mechanism(m), name)
		}
	}
	slices.SortFunc(set, func(a, b metadata.Credential) int { return cmp.Compare(a.Mechanism, b.Mechanism) })
	return set, nil
}
