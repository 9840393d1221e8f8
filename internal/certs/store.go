// Package certs is a node's TLS: certificates that follow their files, listeners that bound their handshakes and
// say why one failed, and a small authority for local clusters.
//
// No certificate is good both between nodes and as a client's, even if one authority issues all of them: peers
// require [NodeUnit] in a certificate's subject, and client listeners refuse it.
package certs

import (
	"context"
	"crypto/x509"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// reloadInterval is how often the files are read.
	reloadInterval = time.Second
	// A certificate draws a warning every reminderInterval in the last fifth of its life, but no earlier than
	// longestNotice before its end. Tools that renew do so with a third left.
	reminderInterval = time.Hour
	longestNotice    = 30 * 24 * time.Hour
	noticeShare      = 5
)

// Store holds what some [Files] last held that was usable. New connections get that, and open ones are left alone.
type Store struct {
	files   Files
	check   func(*material) error
	logger  *slog.Logger
	current atomic.Pointer[material]

	// Of the goroutine that watches.
	complaint string // the last one about the files, so that it is made once
	reminded  time.Time
}

// Open reads the files of a node's client listeners.
func Open(files Files, logger *slog.Logger) (*Store, error) {
	return open(files, func(*material) error { return nil }, logger)
}

func open(files Files, check func(*material) error, logger *slog.Logger) (*Store, error) {
	s := &Store{files: files, check: check, logger: logger}
	if _, err := s.load(time.Now()); err != nil {
		return nil, err
	}
	s.remind(time.Now())
	return s, nil
}

// Watch follows the files until ctx ends.
func (s *Store) Watch(ctx context.Context) {
	ticker := time.NewTicker(reloadInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			s.reload(now)
			s.remind(now)
		}
	}
}

func (s *Store) reload(now time.Time) {
	changed, err := s.load(now)
	if err != nil {
		if err.Error() != s.complaint {
			s.complaint = err.Error()
			s.logger.Warn("keeping the old certificate and authorities, because the new files cannot be used", "cause", err)
		}
		return
	}
	if s.complaint = ""; changed {
		leaf := s.current.Load().chain[0]
		s.logger.Info("reloaded the certificate and authorities", "file", s.files.Keystore, "subject", leaf.Subject.String(), "expires", leaf.NotAfter)
		s.reminded = time.Time{}
	}
}

func (s *Store) load(now time.Time) (changed bool, err error) {
	read, err := s.files.read()
	old := s.current.Load()
	if err != nil || old != nil && old.from == read {
		return false, err
	}
	m, err := s.files.parse(read)
	if err != nil {
		return false, err
	}
	if err := s.check(m); err != nil {
		return false, fmt.Errorf("the certificate in %q %w", s.files.Keystore, err)
	}
	if leaf := m.chain[0]; old != nil && validAt(old.chain[0], now) && !validAt(leaf, now) {
		return false, fmt.Errorf("the certificate in %q is valid only from %s to %s", s.files.Keystore, stamp(leaf.NotBefore), stamp(leaf.NotAfter))
	}
	s.current.Store(m)
	return true, nil
}

// Expiry is when the first certificate in each file ends. Truststore is zero if there is no such file.
type Expiry struct{ Keystore, Truststore time.Time }

// Expiry describes what new connections get.
func (s *Store) Expiry() Expiry {
	m := s.current.Load()
	return Expiry{firstEnd(m.chain), firstEnd(m.authorities)}
}

func firstEnd(certificates []*x509.Certificate) (end time.Time) {
	for _, c := range certificates {
		if end.IsZero() || c.NotAfter.Before(end) {
			end = c.NotAfter
		}
	}
	return end
}

// remind warns of the certificates and authorities that have ended or soon will.
func (s *Store) remind(now time.Time) {
	if now.Sub(s.reminded) < reminderInterval {
		return
	}
	m := s.current.Load()
	for i, c := range slices.Concat(m.chain, m.authorities) {
		file := s.files.Keystore
		if i >= len(m.chain) {
			file = s.files.Truststore
		}
		facts := []any{"file", file, "subject", c.Subject.String(), "expires", c.NotAfter}
		switch left := c.NotAfter.Sub(now); {
		case left < 0:
			s.logger.Error("A CERTIFICATE HAS EXPIRED: new connections that rely on it fail until the file is replaced", facts...)
		case left < min(longestNotice, c.NotAfter.Sub(c.NotBefore)/noticeShare):
			s.logger.Warn("a certificate expires soon: replace the file, which needs no restart", facts...)
		default:
			continue
		}
		s.reminded = now
	}
}

func validAt(c *x509.Certificate, now time.Time) bool {
	return !now.Before(c.NotBefore) && !now.After(c.NotAfter)
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
