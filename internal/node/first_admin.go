package node

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/internal/config"
	"github.com/sluicemq/sluice/internal/credential"
	"github.com/sluicemq/sluice/internal/secretfile"
	"github.com/sluicemq/sluice/metadata"
)

// firstAdmin reads bootstrap.admin.file, if there is one.
func firstAdmin(s *config.Node) (broker.FirstAdmin, error) {
	if s.AdminFile == "" {
		return broker.FirstAdmin{}, nil
	}
	admin, err := readAdmin(s.AdminFile)
	if err != nil {
		return admin, fmt.Errorf("%s: cannot use %q: %w", config.AdminFile, s.AdminFile, err)
	}
	if s.Policy.Enabled && !slices.Contains(s.Policy.SuperUsers, auth.User(admin.Name)) {
		return admin, fmt.Errorf("the user in %s would have no rights; add User:NAME to super.users, with the name from that file", config.AdminFile)
	}
	admin.Generation = s.AdminGeneration
	return admin, nil
}

func readAdmin(path string) (broker.FirstAdmin, error) {
	line, err := secretfile.Read(path)
	if err != nil {
		return broker.FirstAdmin{}, err
	}
	name, password, found := strings.Cut(line, ":")
	// What stands before the colon may be part of a password, so no error shows it.
	if !found || metadata.CheckUserName(name) != nil {
		return broker.FirstAdmin{}, errors.New("it must be one line, NAME:PASSWORD, with a valid name and no spaces around either")
	}
	if err := secretfile.CheckNew(password); err != nil {
		return broker.FirstAdmin{}, err
	}
	credentials, err := credential.ForAll(password)
	return broker.FirstAdmin{Name: name, Credentials: credentials}, err
}
