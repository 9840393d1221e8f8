package recordio

import (
	"strings"
	"testing"
)

func TestCSVLayouts(t *testing.T) {
	const clean = "id,name,sum\n1,Ann,007\n2,Bo,1.50\n"
	want := []string{`{"id":"1","name":"Ann","sum":"007"}`, `{"id":"2","name":"Bo","sum":"1.50"}`}
	var readings []reading
	for name, input := range map[string]string{
		"semicolons":         strings.ReplaceAll(clean, ",", ";"),
		"tabs":               strings.ReplaceAll(clean, ",", "\t"),
		"bars":               strings.ReplaceAll(clean, ",", "|"),
		"padding":            strings.ReplaceAll(clean, ",", ", "),
		"CR ends":            strings.ReplaceAll(clean, "\n", "\r"),
		"blank rows":         strings.ReplaceAll(clean, "\n", "\n \n,,\n"),
		"trailing separator": strings.ReplaceAll(clean, "\n", ",\n"),
		"quotes":             "\"id\";\"name\";\"sum\"\n\"1\"; \"Ann\" ;\"007\"\n2;Bo;1.50\n",
		"Excel's hint":       "sep=:\n" + strings.ReplaceAll(clean, ",", ":"),
		"title":              "Orders\n" + clean,
		"padded title":       "Orders,,\n,,\n" + clean,
		"title with a comma": "Orders, March\n\n" + clean,
		"export details":     "Exported:,2026-03-01\nBy:,Ann\n" + clean,
		"comment":            "# one, two, three, four\n" + clean,
		"code fence":         "```csv\n" + clean + "```\n",
		"joined files":       "\uFEFFid,name,sum\n1,Ann,007\n\uFEFFid,name,sum\n2,Bo,1.50\n",
	} {
		readings = append(readings, reading{name: name, input: input, want: want})
	}
	checkReadings(t, CSV, readings)
}

func TestCSVCells(t *testing.T) {
	checkReadings(t, CSV, []reading{
		{name: "quoting", input: "a,b\n\"x,\"\"y\"\"\r\n\r\nz\",5\" disk\n", want: []string{`{"a":"x,\"y\"\n\nz","b":"5\" disk"}`}},
		{name: "spaces are data", input: "a,b\n x , y \n", want: []string{`{"a":" x ","b":" y "}`}},
		{name: "decimal commas", input: "a;b\n1,5;2,5\n3,5;4,5\n", want: []string{`{"a":"1,5","b":"2,5"}`, `{"a":"3,5","b":"4,5"}`}},
		{name: "one column", input: "name\nAnn\n\"Lee, Bo\"\nx;y\n", want: []string{`{"name":"Ann"}`, `{"name":"Lee, Bo"}`, `{"name":"x;y"}`}},
		{name: "unnamed column", input: ",a\n0,x\n", want: []string{`{"column1":"0","a":"x"}`}},
		{name: "only a header", input: "a,b\n"},
		{name: "missing number", input: "a,b\nx,n/a\ny,2\n", want: []string{`{"a":"x","b":"n/a"}`, `{"a":"y","b":"2"}`}},
		{name: "no header", input: "1;x\n", options: Options{Columns: []string{"a", "b"}}, want: []string{`{"a":"1","b":"x"}`}},
		{name: "header by line", input: "a \"b\nland,2025\nNO,5\n", options: Options{HeaderLine: 2}, want: []string{`{"land":"NO","2025":"5"}`}},
		{name: "renamed", input: "a,a\n1,2\n", options: Options{HeaderLine: 1, Columns: []string{"a", "b"}}, want: []string{`{"a":"1","b":"2"}`}},
		{name: "named delimiter", input: "a,b;c\n1,2;3\n", options: Options{Delimiter: ';'}, want: []string{`{"a,b":"1,2","c":"3"}`}},
		{name: "raw", input: "a, b\n,\nTotal,\n", options: Options{Raw: true}, want: []string{`{"a":""," b":""}`, `{"a":"Total"," b":""}`}},
		{
			name: "fields", input: "ID,at,who,text\n7,2026-03-01T00:00:00Z,Ann,hi\n,1772323200,,\n",
			options: Options{Fields: Fields{Key: "id", Value: "text", Timestamp: "at", Headers: []string{"who"}}},
			want:    []string{"key=7 hi at=1772323200000 who:Ann", " at=1772323200000 who:"},
		},
	})
}

func TestCSVStopsAtWhatIsAmbiguous(t *testing.T) {
	first := []string{`{"a":"1","b":"x"}`}
	checkReadings(t, CSV, []reading{
		{name: "long row", input: "a,b\n1,x\n2,y,z\n", want: first, err: "line 3: the row has 3 cells, but there are 2 columns"},
		{name: "short row", input: "a,b\n1,x\n\n2\n", want: first, err: "line 4: the row ends after 1 of the 2 columns"},
		{name: "open quote", input: "a,b\n1,x\n2,\"y\n3,z\n", want: first, err: "line 3: a quote opens a cell here and never closes"},
		{name: "text after a quote", input: "a,b\n1,x\n2,\"y\"z\n", want: first, err: `line 3: "z" follows a cell's closing quote`},
		{name: "sum", input: "a,b\n1,x\nTotal,1\n", want: first, err: `line 3: the row "Total" looks like a sum`},
		{name: "not UTF-8", input: "a,b\n1,x\n2,Zo\xeb\n", want: first, err: "line 3: the text is not UTF-8"},
		{name: "no header", input: "1,x\n2,y\n", err: `line 1: "1" looks like data`},
		{name: "two delimiters", input: "a,b;c\n1,2;3\n", err: `line 1: either "," or ";" could separate the cells`},
		{name: "short header", input: "a,b\nx,y,z\nu,v,w\n", err: "line 1: this row names 2 columns, and line 2 has 3"},
		{name: "units", input: "a,b\n,kg\nx,1\ny,2\n", err: "line 2: this could be data, or a header like line 1"},
		{name: "title as wide as the table", input: "Orders, March\n\nid,name\n1,x\n", err: "line 3: this could be data"},
		{name: "title over one column", input: "Guests\n\nname\nAnn\n", err: "line 3: this could be data"},
		{name: "same name twice", input: "a,a\n1,2\n", err: `line 1: two columns are named "a"`},
		{name: "no such column", input: "a,b\n", options: Options{Fields: Fields{Key: "c"}}, err: `line 1: there is no column "c"; the columns are "a", "b"`},
		{name: "header past the end", input: "a,b\n", options: Options{HeaderLine: 3}, err: "line 3: the input ends before this line"},
		{name: "workbook", input: "PK\x03\x04", err: "line 1: this is a workbook"},
	})
}
