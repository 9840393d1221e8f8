package golden

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// witness records a failure instead of ending the test.
type witness struct {
	testing.TB
	failure string
}

func (w *witness) Fatalf(format string, args ...any) {
	w.failure = fmt.Sprintf(format, args...)
	panic(w)
}

func failureOf(t *testing.T, check func(testing.TB)) (failure string) {
	w := &witness{TB: t}
	defer func() {
		_ = recover()
		failure = w.failure
	}()
	check(w)
	return ""
}

func TestSectionFailsWhenStaleAndIsRewrittenOnRequest(t *testing.T) {
	path := filepath.Join(t.TempDir(), "docs", "page.md")
	t.Setenv(updateVariable, "1")
	File(t, path, "intro\n<!-- a:begin -->\nold\n<!-- a:end -->\noutro\n")

	t.Setenv(updateVariable, "")
	if failure := failureOf(t, func(t testing.TB) { Section(t, path, "a", "new") }); !strings.Contains(failure, "line 3") {
		t.Fatalf("a stale section gave %q", failure)
	}
	if failure := failureOf(t, func(t testing.TB) { Section(t, path, "b", "new") }); !strings.Contains(failure, "<!-- b:begin -->") {
		t.Fatalf("a missing section gave %q", failure)
	}

	t.Setenv(updateVariable, "1")
	Section(t, path, "a", "new\n")
	if page, _ := os.ReadFile(path); string(page) != "intro\n<!-- a:begin -->\nnew\n<!-- a:end -->\noutro\n" {
		t.Fatalf("the page is now %q", page)
	}
}
