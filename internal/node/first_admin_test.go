package node

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/internal/config"
)

func TestTheAdministratorsFile(t *testing.T) {
	settings := &config.Node{
		AdminFile: filepath.Join(t.TempDir(), "file"), AdminGeneration: 1,
		Policy: auth.Policy{Enabled: true, SuperUsers: []auth.Principal{"User:root"}},
	}
	for text, want := range map[string]string{
		"root:hunter:2": "", "\ufeffroot:hunter:2\r\n\r\n": "",
		"hunter2": "NAME:PASSWORD", "root :hunter2": "NAME:PASSWORD", "root: hunter2": "space", "root:hunter2 \n": "space",
		"root:": "empty", "root:hunter2\nann:hunter2": "2 lines", "hunter:2": "super.users",
	} {
		if err := os.WriteFile(settings.AdminFile, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		admin, err := firstAdmin(settings)
		if want == "" && (err != nil || admin.Name != "root" || !admin.Credentials[0].Matches("hunter:2")) {
			t.Errorf("%q gave %v, %v", text, admin, err)
		}
		if want != "" && (err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter")) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}
