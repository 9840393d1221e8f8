package integration

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
)

// wantLogin waits until a password gives that outcome, which a broker that lags may not give at once.
func (c *cluster) wantLogin(user, password string, m client.Mechanism, want errcode.Code) {
	c.t.Helper()
	eventually(c.t, func() error {
		sdk := c.secureClient(client.WithPassword(user, password), client.WithMechanism(m))
		defer sdk.Close()
		if _, err := sdk.Admin().ListTopics(testContext(c.t)); errcode.Of(err) != want {
			return errors.Join(fmt.Errorf("%s with %s: want %w", user, m, want), err)
		}
		return nil
	})
}

func TestAPasswordThatOneDoorSetsWorksAtTheOther(t *testing.T) {
	t.Parallel()
	const password = "p\u00e4ss \u2168\u00ad,=" // SASLprep would change it
	c, ctx, name := sharedSecureCluster(t), testContext(t), topicName(t)+",=\u00e9"
	kafka := func(user, password string) *kgo.Client {
		k, err := kgo.NewClient(kgo.SeedBrokers(c.KafkaAddresses()...), kgo.DialTLSConfig(c.Security().TLS()),
			kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha512Mechanism()))
		must(t, err)
		t.Cleanup(k.Close)
		return k
	}
	admin := kadm.NewClient(kafka(c.Security().Admin, c.Security().Password))
	altered, err := admin.AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{{User: name, Mechanism: kadm.ScramSha256, Iterations: 4096, Password: password}})
	must(t, errors.Join(err, altered.Error()))
	c.wantLogin(name, password, client.SCRAMSHA256, errcode.None)
	c.wantLogin(name, password, client.Plain, errcode.None)
	c.wantLogin(name, password, client.SCRAMSHA512, errcode.SASLAuthenticationFailed)

	must(t, c.superClient().Admin().SetPassword(ctx, name, password+"2"))
	c.wantLogin(name, password, client.SCRAMSHA256, errcode.SASLAuthenticationFailed)
	eventually(t, func() error { return kafka(name, password+"2").Ping(ctx) })
	eventually(t, func() error {
		all, err := admin.DescribeUserSCRAMs(ctx)
		if got := all[name].CredInfos; err == nil && len(got) != 2 {
			err = fmt.Errorf("the credentials are %v", got)
		}
		return err
	})
}

func TestUsersAreManagedThroughAProfile(t *testing.T) {
	t.Parallel()
	c, name := sharedSecureCluster(t), topicName(t)
	profiles := filepath.Join(t.TempDir(), "profiles.json")
	run := func(stdin string, args ...string) outcome {
		p := newProgram(t, args...)
		p.Stdin, p.Env = strings.NewReader(stdin), append(p.Env, "SLUICE_PROFILES_FILE="+profiles)
		return p.start().wait()
	}
	// One broker, so that each command sees what the last one did.
	run(c.Security().Password+"\r\n", "profile", "add", "dev", "--use", "--brokers", c.GRPCAddresses()[0],
		"--tls-ca", c.Security().AuthorityFile, "--user", c.Security().Admin).expect(t, 0)
	generated := strings.TrimSpace(run("", "user", "create", name, "--generate").expect(t, 0).stdout)
	c.wantLogin(name, generated, client.SCRAMSHA512, errcode.None)
	run("other", "user", "create", name).expect(t, 1, "exists already", "sluice user password")
	run("\ufeffsecond\r\n", "user", "password", name).expect(t, 0)
	c.wantLogin(name, "second", client.SCRAMSHA256, errcode.None)
	run("", "user", "delete", name).expect(t, 0)
	run("", "user", "delete", name).expect(t, 1, "no user")
	run("", "user", "delete", name, "--if-exists").expect(t, 0)
	c.wantLogin(name, "second", client.SCRAMSHA256, errcode.SASLAuthenticationFailed)
	if got := run("", "user", "list", "-o", "json").expect(t, 0).stdout; !strings.HasPrefix(got, `{"users":[`) ||
		!strings.Contains(got, `{"name":"admin","credentials":[{"mechanism":"SCRAM-SHA-256"`) {
		t.Errorf("the list is %s", got)
	}
}

func TestTheFirstAdministratorIsResetOnlyByANewGeneration(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	start := func(generation string) *cluster {
		return startCluster(t, withSecurity(), withDir(dir), withBrokers(1), withControllers(1), withSetting("bootstrap.admin.generation", generation))
	}
	c := start("1")
	admin, first := c.Security().Admin, c.Security().Password
	// The change ends its own session, so on a slow machine the answer can be lost with the connection.
	t.Log(c.superClient().Admin().SetPassword(testContext(t), admin, "forgotten"))
	c.wantLogin(admin, "forgotten", client.SCRAMSHA256, errcode.None)
	brokers, controllers := c.ids(id.RoleBroker), c.ids(id.RoleController)
	c.stop(brokers...)
	c.stop(controllers...)
	c.start(append(controllers, brokers...)...)
	c.wantLogin(admin, "forgotten", client.SCRAMSHA256, errcode.None)
	must(t, c.Close())

	c = start("2")
	_, err := c.superClient().Admin().Users(testContext(t)) // at the first try
	must(t, err)
	must(t, c.Close())
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || filepath.Dir(path) == c.Security().Dir {
			return err
		}
		data, err := os.ReadFile(path)
		if strings.Contains(string(data), "forgotten") || strings.Contains(string(data), first) && entry.Name() != "profiles.json" {
			t.Errorf("%s holds a password", path)
		}
		if info, _ := entry.Info(); (entry.Name() == "raft.db" || strings.Contains(strings.TrimPrefix(path, dir), "snap")) && info.Mode().Perm() != 0o600 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
}
