package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func writeInput(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestFlagsShapeTheRecords(t *testing.T) {
	const envelope = `{"topic":"old","partition":2,"offset":9,"timestamp":5,"key":"k","value":null,"headers":[{"key":"a","value":null}]}`
	for _, c := range []struct{ flags, input, want string }{
		{"", "v", `"partition":-1,"offset":-1,"timestamp":null,"key":null,"value":"v","headers":[]`},
		{"--key= --partition 0", "v", `"partition":0,"offset":-1,"timestamp":null,"key":"","value":"v"`},
		{`--key-separator \t`, "k\tv", `"key":"k","value":"v"`},
		{"--header a=1,2 --header a=", "v", `"headers":[{"key":"a","value":"1,2"},{"key":"a","value":""}]`},
		{"--timestamp 1970-01-02 --time-zone UTC", "v", `"timestamp":86400000`},
		{"--skip 2", "a\nb\nc", `"value":"c"`},
		{"--format csv --key-field id --value-field text", "id;text\n7;hi", `"key":"7","value":"hi"`},
		{"--format csv --encoding latin1", "name\nZo\xeb", `"value":"{\"name\":\"Zoë\"}"`},
		{"--format json", envelope, `"partition":2,"offset":-1,"timestamp":5,"key":"k","value":null,"headers":[{"key":"a","value":null}]`},
		{"--format json", strings.Replace(envelope, ":5,", ":-1,", 1), `"timestamp":-1,`},
		{"--format json --repartition", envelope, `"partition":-1`},
		{"--format json --partition 1 --key j --header b=2", envelope, `"partition":1,"offset":-1,"timestamp":5,"key":"j","value":null,"headers":[{"key":"a","value":null},{"key":"b","value":"2"}]`},
	} {
		got := invoke(t, c.input, append([]string{"produce", "t", "--dry-run"}, strings.Fields(c.flags)...)...)
		if got.status != exitDone || strings.Count(got.stdout, "\n") != 1 || !strings.Contains(got.stdout, c.want) {
			t.Errorf("%s: got %+v, want one record with %s", c.flags, got, c.want)
		}
	}
}

func TestEachFileIsReadInItsOwnFormat(t *testing.T) {
	got := invoke(t, "piped", "produce", "t", "--dry-run", writeInput(t, "a.CSV", "a;b\n1;2\n"), "-", writeInput(t, "b.jsonl", "{\n}\nbroken\n"))
	for _, want := range []string{`"value":"{\"a\":\"1\",\"b\":\"2\"}"`, `"value":"piped"`, `"value":"{}"`} {
		if !strings.Contains(got.stdout, want) {
			t.Errorf("no %s in %s", want, got.stdout)
		}
	}
	if got.status != exitFailed || !strings.Contains(got.stderr, `b.jsonl, line 3: "broken" is not JSON`) {
		t.Errorf("got %+v", got)
	}
}

func TestAMissingFileIsFoundBeforeAnyIsRead(t *testing.T) {
	got := invoke(t, "", "produce", "t", "--dry-run", writeInput(t, "a", "one\n"), filepath.Join(t.TempDir(), "typo"))
	if got.status != exitFailed || got.stdout != "" || !strings.Contains(got.stderr, "typo") {
		t.Errorf("got %+v", got)
	}
}
