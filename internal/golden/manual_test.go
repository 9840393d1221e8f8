package golden

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// These tests hold the written parts of the manual to the tree.

var (
	tree = os.DirFS(filepath.Join("..", ".."))

	fenced      = regexp.MustCompile("(?ms)^ *```.*?^ *```$")
	code        = regexp.MustCompile("`([^`\n]*)`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

// prose returns a page without its blocks of code.
func prose(t *testing.T, page string) string {
	t.Helper()
	text, err := fs.ReadFile(tree, page)
	if err != nil {
		t.Fatal(err)
	}
	return fenced.ReplaceAllString(string(text), "")
}

func matching(t *testing.T, pattern string) []string {
	t.Helper()
	paths, err := fs.Glob(tree, pattern)
	if len(paths) == 0 {
		t.Fatalf("nothing matches %s (%v)", pattern, err)
	}
	return paths
}

// anchors returns those of a page's headings, as GitHub makes them.
func anchors(text string) (all []string) {
	seen := map[string]int{}
	for _, h := range heading.FindAllStringSubmatch(text, -1) {
		anchor := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-")
		if seen[anchor]++; seen[anchor] > 1 {
			anchor = fmt.Sprint(anchor, "-", seen[anchor]-1)
		}
		all = append(all, anchor)
	}
	return all
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for _, page := range slices.Concat(matching(t, "*.md"), matching(t, "docs/*.md")) {
		for _, l := range link.FindAllStringSubmatch(code.ReplaceAllString(prose(t, page), ""), -1) {
			file, anchor, _ := strings.Cut(l[1], "#")
			target := page
			if file != "" {
				target = path.Join(path.Dir(page), file)
			}
			switch _, err := fs.Stat(tree, target); {
			case strings.Contains(file, "://"):
			case err != nil:
				t.Errorf("%s links to %s: %v", page, l[1], err)
			case anchor != "" && !slices.Contains(anchors(prose(t, target)), anchor):
				t.Errorf("%s links to %s, but no heading has that anchor", page, l[1])
			}
		}
	}
}

func TestTheREADMEListsEveryPage(t *testing.T) {
	_, table, _ := strings.Cut(prose(t, "README.md"), "## Documentation")
	for _, page := range matching(t, "docs/*.md") {
		if !strings.Contains(table, "("+page+")") {
			t.Errorf("the README's table lacks %s", page)
		}
	}
}

func TestTheArchitectureNamesEveryPackage(t *testing.T) {
	_, section, _ := strings.Cut(prose(t, "docs/architecture.md"), "## Packages")
	section, _, _ = strings.Cut(section, "\n## ")
	var named []string
	for _, name := range code.FindAllStringSubmatch(section, -1) {
		named = append(named, path.Base(name[1]))
	}
	files := slices.Concat(matching(t, "*/*.go"), matching(t, "api/*/*.go"), matching(t, "internal/*/*.go"))
	for i, file := range files {
		files[i] = path.Dir(file)
	}
	for _, pkg := range slices.Compact(files) {
		if !slices.Contains(named, path.Base(pkg)) {
			t.Errorf("the section on packages lacks %s", pkg)
		}
	}
}
