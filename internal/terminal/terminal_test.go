package terminal

import (
	"strings"
	"testing"
	"time"
)

func TestEscape(t *testing.T) {
	for text, want := range map[string]string{
		`plain é 世界 👩‍💻 "\`: `plain é 世界 👩‍💻 "\`,
		"\x1b[2J\r\n\t\x7f": `\x1b[2J\r\n\t\x7f`,
		"\xff\u009b\u202e":  `\xff\u009b\u202e`,
	} {
		if got := Escape(text); got != want {
			t.Errorf("Escape(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestTableKeepsEachCellInItsColumn(t *testing.T) {
	table := NewTable("NAME", "NOTE")
	table.Add("a\tb\n", "")
	var got strings.Builder
	if err := table.Print(&got); err != nil {
		t.Fatal(err)
	}
	if want := "NAME    NOTE\na\\tb\\n  -\n"; got.String() != want {
		t.Errorf("got %q, want %q", got.String(), want)
	}
}

func TestFigures(t *testing.T) {
	got := strings.Join([]string{
		Count(1, "record"), Count(1200, "batch"), Count(0, "record"), Bytes(3 << 19),
		Duration(420 * time.Microsecond), Duration(250 * time.Millisecond), Duration(12 * time.Second),
	}, "|")
	if want := "1 record|1,200 batches|0 records|1.5 MiB|0.42 ms|250 ms|12.0 s"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestProgressShowsNothingOffATerminal(t *testing.T) {
	var got strings.Builder
	progress := ShowProgress(&got, func() string { return "working" })
	progress.Println("a\anote")
	progress.Stop()
	if want := "a\\anote\n"; got.String() != want {
		t.Errorf("got %q, want %q", got.String(), want)
	}
}
