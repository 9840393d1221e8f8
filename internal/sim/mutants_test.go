package sim

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var mutate = flag.Bool("sim.mutants", false, "build each mutant, and check that the simulation catches it")

// mutantSeeds is how many seeds a mutant must survive to count as not caught.
const mutantSeeds = "4000"

// mutant is the product with one safety rule removed.
type mutant struct {
	name, file    string
	rule, without string
}

// readMutants reads testdata/mutants.txt, which describes its own format.
func readMutants(t *testing.T) (mutants []mutant) {
	text, err := os.ReadFile("testdata/mutants.txt")
	if err != nil {
		t.Fatal(err)
	}
	for _, block := range strings.Split(string(text), "\n== ")[1:] {
		lines := strings.Split(block, "\n")
		if len(lines) < 4 || !strings.HasPrefix(lines[2], "- ") || !strings.HasPrefix(lines[3], "+") {
			t.Fatalf("the mutant %q needs a file, a line with - and a line with +", lines[0])
		}
		file, err := filepath.Abs(filepath.Join("..", "..", lines[1]))
		if err != nil {
			t.Fatal(err)
		}
		mutants = append(mutants, mutant{lines[0], file, lines[2][2:], strings.TrimSpace(lines[3][1:])})
	}
	return mutants
}

func (m mutant) source(t *testing.T) string {
	source, err := os.ReadFile(m.file)
	if err != nil {
		t.Fatal(err)
	}
	if n := strings.Count(string(source), m.rule); n != 1 {
		t.Fatalf("%s has %q %d times, not once; bring the mutant %q in testdata/mutants.txt up to date", m.file, m.rule, n, m.name)
	}
	return strings.Replace(string(source), m.rule, m.without, 1)
}

// overlay returns the file that makes the go command build the mutant, with the tree left as it is.
func (m mutant) overlay(t *testing.T) string {
	dir := t.TempDir()
	write := func(name string, data []byte) string {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(dir, name)
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {m.file: write("mutant.go", []byte(m.source(t)))}})
	if err != nil {
		t.Fatal(err)
	}
	return write("overlay.json", overlay)
}

func TestMutantsApply(t *testing.T) {
	for _, m := range readMutants(t) {
		m.source(t)
	}
}

func TestMutantsAreCaught(t *testing.T) {
	if !*mutate {
		t.Skip("needs -sim.mutants")
	}
	failure := regexp.MustCompile(`seed \d+ fails .*`)
	for _, m := range readMutants(t) {
		t.Run(m.name, func(t *testing.T) {
			output, err := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-overlay", m.overlay(t),
				"-timeout", "0", "-run", "^TestSeeds$", ".", "-sim.seeds", mutantSeeds).CombinedOutput()
			switch caught := failure.Find(output); {
			case caught != nil:
				t.Logf("%s", caught)
			case err == nil:
				t.Errorf("it survives %s seeds", mutantSeeds)
			default:
				t.Errorf("it cannot be run: %v\n%s", err, output)
			}
		})
	}
}
