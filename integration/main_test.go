package integration

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	// patience bounds every wait. It is only ever reached by a failure.
	patience     = 90 * time.Second
	pollInterval = 25 * time.Millisecond
)

var (
	// scratch is a folder that lasts for the whole run.
	scratch string
	// sluiceBinary is the program under test.
	sluiceBinary string
)

func TestMain(m *testing.M) {
	status, err := buildAndRun(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		status = 1
	}
	os.Exit(status)
}

func buildAndRun(m *testing.M) (status int, err error) {
	if scratch, err = os.MkdirTemp("", "sluice-test-"); err != nil {
		return 0, err
	}
	defer os.RemoveAll(scratch)
	sluiceBinary = filepath.Join(scratch, "sluice")
	build := exec.Command("go", "build", fmt.Sprintf("-race=%t", underRaceDetector()), "-buildvcs=false", "-o", sluiceBinary, "../cmd/sluice")
	if output, err := build.CombinedOutput(); err != nil {
		return 0, fmt.Errorf("go build: %w\n%s", err, output)
	}

	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "SLUICE_") {
			_ = os.Unsetenv(name)
		}
	}
	_ = os.Setenv("SLUICE_PROFILES_FILE", filepath.Join(scratch, "no-profiles.json"))
	_ = os.Setenv("GORACE", "atexit_sleep_ms=0") // or else each process lingers for a second
	status = m.Run()
	return status, closeSharedCluster(status != 0)
}

func underRaceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// dependOnSources lists the module's folders. go test caches a result until something that the tests opened has
// changed, and it cannot see what the build of the program read.
var dependOnSources = sync.OnceFunc(func() {
	_ = filepath.WalkDir("..", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != ".." && strings.HasPrefix(entry.Name(), ".") {
			return filepath.SkipDir
		}
		return nil
	})
})

// must ends the test on an error.
func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually calls check until it returns nil, and ends the test with its last error if that never happens.
func eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("still, after %s: %v", patience, err)
		}
		time.Sleep(pollInterval)
	}
}
