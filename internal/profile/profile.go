// Package profile keeps the command line's named connections: where a cluster is, and how to log in to it.
package profile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sluicemq/sluice/internal/vfs"
)

// FileVariable is the environment variable that names another file than the user's own.
const FileVariable = "SLUICE_PROFILES_FILE"

const (
	version     = 1
	maxFileSize = 1 << 20
)

// File is all profiles.
type File struct {
	// Version is set by [Save].
	Version int `json:"version"`
	// Current names the profile that is used when none is asked for, or is empty.
	Current  string             `json:"current,omitempty"`
	Profiles map[string]Profile `json:"profiles"`
}

// Profile is one way to connect. A relative path in it begins at the folder of the profiles' file.
type Profile struct {
	Brokers []string `json:"brokers"`

	TLS        bool   `json:"tls,omitempty"`
	CAFile     string `json:"tlsCa,omitempty"`
	CertFile   string `json:"tlsCert,omitempty"`
	KeyFile    string `json:"tlsKey,omitempty"`
	ServerName string `json:"tlsServerName,omitempty"`

	User         string `json:"user,omitempty"`
	Mechanism    string `json:"mechanism,omitempty"`
	Password     string `json:"password,omitempty"`
	PasswordFile string `json:"passwordFile,omitempty"`
}

// UsesTLS reports whether TLS is asked for, in so many words or by any of its settings.
func (p Profile) UsesTLS() bool { return p.TLS || p.CAFile+p.CertFile+p.KeyFile+p.ServerName != "" }

// Covers reports whether every address is one of the profile's. Its credentials may go to no other.
func (p Profile) Covers(addresses []string) bool {
	return !slices.ContainsFunc(addresses, func(address string) bool { return !slices.Contains(p.Brokers, address) })
}

// From returns the profile with its relative paths begun at a folder.
func (p Profile) From(folder string) Profile {
	for _, path := range []*string{&p.CAFile, &p.CertFile, &p.KeyFile, &p.PasswordFile} {
		if *path != "" && !filepath.IsAbs(*path) {
			*path = filepath.Join(folder, *path)
		}
	}
	return p
}

var validName = regexp.MustCompile(`^[\pL\pN][\pL\pN._@-]{0,63}$`)

// CheckName refuses a name that would be awkward on a command line.
func CheckName(name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("a profile cannot be named %.100q: use up to 64 letters, digits and, after the first, . _ @ or -", name)
	}
	return nil
}

// Path returns where the profiles are kept.
func Path() (string, error) {
	if path := os.Getenv(FileVariable); path != "" {
		return path, nil
	}
	folder, err := os.UserConfigDir()
	if err != nil {
		return "", fmt.Errorf("there is no folder for profiles (%w); name a file in %s", err, FileVariable)
	}
	return filepath.Join(folder, "sluice", "profiles.json"), nil
}

// Load reads the profiles. A missing file has none.
func Load(path string) (*File, error) {
	f, err := load(path)
	if err != nil {
		return nil, fmt.Errorf("cannot use the profiles in %q: %w", path, err)
	}
	if f.Profiles == nil {
		f.Profiles = map[string]Profile{}
	}
	return f, nil
}

func load(path string) (*File, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return &File{}, nil
	} else if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileSize+1))
	if err != nil {
		return nil, err
	}
	f, err := parse(data)
	if err != nil {
		return nil, err
	}
	for name, p := range f.Profiles {
		if len(p.Brokers) == 0 {
			return nil, fmt.Errorf("profile %q has no brokers", name)
		}
		if p.Password != "" && info.Mode().Perm()&0o007 != 0 {
			return nil, errors.New(`it holds a password, and is open to every user of this machine; run "chmod 600" on it`)
		}
	}
	return f, nil
}

func parse(data []byte) (*File, error) {
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("it has more than %d bytes", maxFileSize)
	}
	var f File
	if len(bytes.TrimSpace(data)) == 0 {
		return &f, nil
	}
	var head struct {
		Version int `json:"version"`
	}
	// The library's own message would quote a character, which may be of a password.
	if bad, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, &head)); ok {
		return nil, fmt.Errorf("line %d is not JSON", 1+bytes.Count(data[:bad.Offset], []byte("\n")))
	}
	switch {
	case head.Version > version:
		return nil, fmt.Errorf("it has format version %d, and this release reads %d; run a newer release", head.Version, version)
	case head.Version < 1:
		return nil, fmt.Errorf(`it lacks "version": %d`, version)
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields() // a mistyped "tls" must not mean plain text
	return &f, decoder.Decode(&f)
}

// Save replaces the file atomically with one that only its owner can read.
func Save(path string, f *File) error {
	f.Version = version
	data, err := json.MarshalIndent(f, "", "  ") //nolint:gosec // Keeping the password is the point.
	if err == nil && len(data) >= maxFileSize {
		err = fmt.Errorf("they would take more than %d bytes", maxFileSize)
	}
	if target, broken := filepath.EvalSymlinks(path); broken == nil {
		path = target
	}
	if err == nil {
		err = vfs.WritePrivately(path, append(data, '\n'))
	}
	if err != nil {
		return fmt.Errorf("cannot save the profiles in %q: %w", path, err)
	}
	return nil
}

// Update loads the file, changes it and saves it, while other updates wait.
func Update(path string, change func(*File) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer folder.Close()
	// Where a file system has no locks, the last of two updates wins.
	_ = syscall.Flock(int(folder.Fd()), syscall.LOCK_EX)
	f, err := Load(path)
	if err != nil {
		return err
	}
	if err := change(f); err != nil {
		return err
	}
	return Save(path, f)
}
