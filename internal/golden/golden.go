// Package golden keeps generated pages in step with the code. A test states what a page should hold, and
// fails if the page differs; with UPDATE_DOCS=1 in the environment it rewrites the page instead.
package golden

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const updateVariable = "UPDATE_DOCS"

// File checks that the file at path holds exactly want.
func File(t testing.TB, path, want string) {
	t.Helper()
	have, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		t.Fatal(err)
	}
	settle(t, path, string(have), want)
}

// Section checks that want stands between the lines <!-- name:begin --> and <!-- name:end --> of the file at
// path. The rest of the file is left as it is.
func Section(t testing.TB, path, name, want string) {
	t.Helper()
	have, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	begin, end := "<!-- "+name+":begin -->", "<!-- "+name+":end -->"
	before, rest, _ := strings.Cut(string(have), begin)
	_, after, found := strings.Cut(rest, end)
	if !found {
		t.Fatalf("%s needs the line %s, and after it %s", path, begin, end)
	}
	settle(t, path, string(have), before+begin+"\n"+strings.TrimRight(want, "\n")+"\n"+end+after)
}

func settle(t testing.TB, path, have, want string) {
	t.Helper()
	if have == want {
		return
	}
	if os.Getenv(updateVariable) != "1" {
		number, haveLine, wantLine := firstDifference(have, want)
		t.Fatalf("%s is stale at line %d:\nhave %q\nwant %q\nRun this test with %s=1 to rewrite it.",
			path, number, haveLine, wantLine, updateVariable)
	}
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(want), 0o644)); err != nil {
		t.Fatal(err)
	}
}

func firstDifference(a, b string) (number int, lineA, lineB string) {
	for number = 1; ; number++ {
		var moreA, moreB bool
		lineA, a, moreA = strings.Cut(a, "\n")
		lineB, b, moreB = strings.Cut(b, "\n")
		if lineA != lineB || !moreA || !moreB {
			return number, lineA, lineB
		}
	}
}
