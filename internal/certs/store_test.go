package certs

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newAuthority(t *testing.T) *Authority {
	t.Helper()
	a, err := NewAuthority(t.Name())
	check(t, err)
	return a
}

func issue(t *testing.T, a *Authority, s Subject) Pair {
	t.Helper()
	pair, err := a.Issue(s)
	check(t, err)
	return pair
}

// secret lays files out as Kubernetes does: each is a link through ..data, which is swapped.
type secret struct {
	t   *testing.T
	dir string
}

func newSecret(t *testing.T, pair Pair, authorities []byte) (secret, Files) {
	t.Helper()
	s := secret{t, t.TempDir()}
	s.swap(pair, authorities)
	link := func(name string) string {
		check(t, os.Symlink(filepath.Join("..data", name), filepath.Join(s.dir, name)))
		return filepath.Join(s.dir, name)
	}
	return s, Files{Keystore: link("tls.crt"), Key: link("tls.key"), Truststore: link("ca.crt")}
}

func (s secret) swap(pair Pair, authorities []byte) {
	version := s.t.TempDir()
	for name, data := range map[string][]byte{"tls.crt": pair.Certificate, "tls.key": pair.Key, "ca.crt": authorities} {
		check(s.t, os.WriteFile(filepath.Join(version, name), data, 0o600))
	}
	check(s.t, os.Symlink(version, filepath.Join(s.dir, "..new")))
	check(s.t, os.Rename(filepath.Join(s.dir, "..new"), filepath.Join(s.dir, "..data")))
}

func TestUnusableFilesKeepTheOldCertificate(t *testing.T) {
	a, other := newAuthority(t), newAuthority(t)
	old, fresh := issue(t, a, Subject{Name: "old"}), issue(t, a, Subject{Name: "fresh"})
	both := append(bytes.Clone(a.Certificate), other.Certificate...)
	var log bytes.Buffer
	files, names := newSecret(t, old, a.Certificate)
	store, err := Open(names, slog.New(slog.NewTextHandler(&log, nil)))
	check(t, err)

	for _, bad := range []struct {
		pair        Pair
		authorities []byte
		cause       string
	}{
		{Pair{fresh.Certificate, old.Key}, both, "does not match"},
		{Pair{fresh.Certificate[:200], fresh.Key}, both, "cut short"},
		{Pair{nil, fresh.Key}, both, "no PEM certificate"},
		{fresh, both[:len(both)-100], "cut short"},
		{issue(t, a, Subject{Name: "expired", NotAfter: time.Now().Add(-time.Hour)}), both, "is valid only from"},
	} {
		log.Reset()
		files.swap(bad.pair, bad.authorities)
		store.reload(time.Now())
		store.reload(time.Now())
		if m := store.current.Load(); m.chain[0].Subject.CommonName != "old" || len(m.authorities) != 1 || strings.Count(log.String(), bad.cause) != 1 {
			t.Errorf("want the old files and one warning of %q; got %s, %d authorities and %s", bad.cause, m.chain[0].Subject, len(m.authorities), &log)
		}
	}
	files.swap(fresh, both)
	store.reload(time.Now())
	if m := store.current.Load(); m.chain[0].Subject.CommonName != "fresh" || len(m.authorities) != 2 {
		t.Errorf("after a good swap it has %s and %d authorities", m.chain[0].Subject, len(m.authorities))
	}
}

func TestExpiryIsAnnounced(t *testing.T) {
	a, end := newAuthority(t), time.Now().Add(issuedLife)
	var log bytes.Buffer
	_, names := newSecret(t, issue(t, a, Subject{NotAfter: end}), a.Certificate)
	store, err := Open(names, slog.New(slog.NewTextHandler(&log, nil)))
	check(t, err)
	for _, step := range []struct {
		left time.Duration
		want string
	}{{longestNotice + time.Hour, ""}, {48 * time.Hour, "expires soon"}, {48*time.Hour - time.Minute, ""}, {-time.Minute, "HAS EXPIRED"}} {
		log.Reset()
		store.remind(end.Add(-step.left))
		if !strings.Contains(log.String(), step.want) || step.want == "" && log.Len() > 0 {
			t.Errorf("with %v left it logs %q, want %q", step.left, &log, step.want)
		}
	}
}

func TestANodeRefusesToStartWithAnUnfitCertificate(t *testing.T) {
	a := newAuthority(t)
	for cause, subject := range map[string]Subject{
		"must have OU=sluice-node": {Use: ForServer, Hosts: []string{"b1"}},
		"must name the host":       {Use: ForNode, Hosts: []string{"b2"}},
	} {
		_, names := newSecret(t, issue(t, a, subject), a.Certificate)
		if _, err := OpenPeers(names, "b1", slog.New(slog.DiscardHandler)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}
