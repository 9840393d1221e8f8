package decide

import (
	"strconv"
	"testing"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/credential"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/metadata/metadatatest"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// userStory takes each decision through an entry and a snapshot.
type userStory struct {
	t     *testing.T
	image *metadata.Image
}

func (s *userStory) decide(want errcode.Code, do func(*Draft) error) {
	s.t.Helper()
	d := New(s.image, nil)
	if err := do(d); errcode.Of(err) != want || err != nil && d.Entry() != nil {
		s.t.Fatalf("got %v, want %v", err, want)
	}
	if entry := d.Entry(); entry != nil {
		next, err := s.image.Apply(s.image.Version()+1, entry)
		if err == nil {
			s.image, err = metadata.Unmarshal(next.Marshal())
		}
		if err != nil {
			s.t.Fatal(err)
		}
	}
}

func (s *userStory) alter(want errcode.Code, request *clusterv1.AlterUser) {
	s.t.Helper()
	s.decide(want, func(d *Draft) error { return d.AlterUser(request) })
}

func (s *userStory) bootstrap(generation int32, stamp byte) {
	s.t.Helper()
	user := &clusterv1.UserRecord{Name: "ann", Credentials: stampedWith(stamp, credential.SHA256)}
	s.decide(errcode.None, func(d *Draft) error {
		return d.CreateAdmin(&clusterv1.CreateAdmin{User: user, Generation: generation})
	})
}

// wantStamps compares ann's credentials, with 0 for one that she lacks.
func (s *userStory) wantStamps(want ...byte) {
	s.t.Helper()
	for i, m := range credential.Mechanisms() {
		var got byte
		if c := s.image.User("ann").Credential(m); c != nil {
			got = c.Stamp[0]
		}
		if got != want[i] {
			s.t.Fatalf("the credential for %s has stamp %d, want %d", m, got, want[i])
		}
	}
}

func stampedWith(stamp byte, m credential.Mechanism) []*clusterv1.CredentialRecord {
	key := make([]byte, m.Hash().Size())
	c := credential.Credential{Mechanism: m, Iterations: credential.MinIterations, Salt: key, StoredKey: key, ServerKey: key}
	return []*clusterv1.CredentialRecord{metadata.Credential{Credential: c, Stamp: id.Stamp{stamp}}.Message()}
}

func TestAUsersLife(t *testing.T) {
	s := &userStory{t, metadatatest.New(1).Image()}
	create := &clusterv1.AlterUser{Name: "ann", Expect: clusterv1.AlterUser_EXPECT_ABSENT, Set: stampedWith(1, credential.SHA512)}
	reset := &clusterv1.AlterUser{Name: "ann", Expect: clusterv1.AlterUser_EXPECT_PRESENT, Replace: true, Set: stampedWith(3, credential.SHA256)}
	s.alter(errcode.ResourceNotFound, reset)
	s.alter(errcode.None, create)
	s.alter(errcode.None, create) // a repeat
	create.Set = stampedWith(9, credential.SHA512)
	s.alter(errcode.DuplicateResource, create)
	s.alter(errcode.None, &clusterv1.AlterUser{Name: "ann", Set: stampedWith(2, credential.SHA256)})
	s.wantStamps(2, 1)
	s.alter(errcode.None, reset)
	s.wantStamps(3, 0)
	s.alter(errcode.ResourceNotFound, &clusterv1.AlterUser{Name: "ann", Remove: []int32{1, 2}})

	restored, err := s.image.Restore(metadata.Restoration{Recovery: id.NewRecovery(1)})
	if err != nil || !restored.User("ann").Holds(credential.SHA256, id.Stamp{3}) || restored.AdminGeneration() != 1 {
		t.Fatalf("a recovery lost the user: %v", err)
	}
	s.alter(errcode.None, &clusterv1.AlterUser{Name: "ann", Remove: []int32{1}})
	if s.image.User("ann") != nil || s.image.UserCount() != 0 {
		t.Error("a user without credentials stays")
	}
}

func TestEachGenerationOfTheAdministratorActsOnce(t *testing.T) {
	s := &userStory{t, metadatatest.New(1).Image()}
	s.bootstrap(1, 1)
	s.bootstrap(1, 2)
	s.wantStamps(1, 0)
	s.alter(errcode.None, &clusterv1.AlterUser{Name: "ann", Replace: true})
	s.bootstrap(1, 3)
	s.wantStamps(0, 0)
	s.bootstrap(3, 4)
	s.alter(errcode.None, &clusterv1.AlterUser{Name: "ann", Set: stampedWith(5, credential.SHA512)})
	s.bootstrap(2, 6)
	s.bootstrap(3, 7)
	s.wantStamps(4, 5)
	s.bootstrap(4, 8)
	s.wantStamps(8, 0)
}

func TestUsersAreLimitedButTheWayBackIsNot(t *testing.T) {
	s := &userStory{t, metadatatest.New(1).Image()}
	s.decide(errcode.None, func(d *Draft) (err error) {
		for i := 0; i < metadata.MaxUsers && err == nil; i++ {
			err = d.AlterUser(&clusterv1.AlterUser{Name: strconv.Itoa(i), Set: stampedWith(1, credential.SHA256)})
		}
		return err
	})
	s.alter(errcode.PolicyViolation, &clusterv1.AlterUser{Name: "ann", Set: stampedWith(1, credential.SHA256)})
	s.bootstrap(1, 2) // the cluster has had users
	s.wantStamps(0, 0)
	s.bootstrap(2, 3)
	s.wantStamps(3, 0)
}

func TestTheDecoyKeyComesWithTheFirstUserAndStays(t *testing.T) {
	s, other := &userStory{t, metadatatest.New(1).Image()}, &userStory{t, metadatatest.New(1).Image()}
	s.bootstrap(1, 1)
	other.alter(errcode.None, &clusterv1.AlterUser{Name: "ann", Set: stampedWith(2, credential.SHA256)})
	key := s.image.DecoyKey()
	if key == "" || other.image.DecoyKey() == "" || key == other.image.DecoyKey() {
		t.Fatalf("two clusters have the keys %x and %x", key, other.image.DecoyKey())
	}
	// Were it to change, the salts that stayed would be those of real users.
	s.alter(errcode.None, &clusterv1.AlterUser{Name: "ann", Replace: true})
	s.bootstrap(2, 3)
	restored, err := s.image.Restore(metadata.Restoration{Recovery: id.NewRecovery(1)})
	if err != nil || restored.DecoyKey() != key {
		t.Fatalf("the key has changed: %v", err)
	}
}
