package nodes

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/devcluster"
	"github.com/sluicemq/sluice/internal/profile"
	"github.com/sluicemq/sluice/internal/terminal"
)

// devAccess names the files with which clients reach a secure local cluster as its administrator.
type devAccess struct {
	User         string `json:"user"`
	PasswordFile string `json:"passwordFile"`
	CAFile       string `json:"tlsCa"`
	ProfilesFile string `json:"profilesFile"`
	KcatFile     string `json:"kcatFile"`
}

// writeDevAccess writes the clients' settings into the cluster's own folder. It returns nil for an open cluster.
func writeDevAccess(cluster *devcluster.Cluster) (*devAccess, error) {
	s := cluster.Security()
	if s == nil {
		return nil, nil
	}
	a := &devAccess{
		User: s.Admin, PasswordFile: s.PasswordFile, CAFile: s.AuthorityFile,
		ProfilesFile: filepath.Join(s.Dir, "profiles.json"), KcatFile: filepath.Join(s.Dir, "kcat.conf"),
	}
	profiles, err := profile.Load(a.ProfilesFile) // the user may have added some
	if err != nil {
		return nil, err
	}
	const name = "dev"
	if profiles.Current == "" {
		profiles.Current = name
	}
	profiles.Profiles[name] = profile.Profile{
		Brokers: cluster.GRPCAddresses(), TLS: true, CAFile: a.CAFile, User: a.User, PasswordFile: a.PasswordFile,
	}
	if err := profile.Save(a.ProfilesFile, profiles); err != nil {
		return nil, err
	}
	kcat := fmt.Sprintf(`bootstrap.servers=%s
security.protocol=SASL_SSL
ssl.ca.location=%s
sasl.mechanism=SCRAM-SHA-512
sasl.username=%s
sasl.password=%s
`, strings.Join(cluster.KafkaAddresses(), ","), a.CAFile, a.User, s.Password)
	return a, os.WriteFile(a.KcatFile, []byte(kcat), 0o600)
}

func (a *devAccess) print(w io.Writer) {
	word := func(path string) string { return terminal.Escape(command.ShellWord(path)) }
	fmt.Fprintf(w, `
TLS, authentication and ACLs are on.
  authority      %s
  administrator  %s, with the password in %s
  Kafka clients  kcat -F %s -L
`, word(a.CAFile), a.User, word(a.PasswordFile), word(a.KcatFile))
}
