package topics

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/terminal"
)

const (
	// maxMovesFile has room for every partition of the largest cluster, with indentation.
	maxMovesFile = 64 << 20
	movesExample = `{"partitions": [{"topic": "orders", "partition": 0, "replicas": [2, 3, 4]}]}`
)

// A movesDocument is Kafka's format, which has partitions, or this program's output, which has moves. It may also
// be a lone entry, as jq prints them.
type movesDocument struct {
	Version    *int         `json:"version"`
	Partitions []movesEntry `json:"partitions"`
	Moves      []movesEntry `json:"moves"`
	movesEntry
}

// A movesEntry has pointers so that a number which is missing or null is not read as 0.
type movesEntry struct {
	Topic     string             `json:"topic"`
	Partition *client.Partition  `json:"partition"`
	Replicas  []*client.BrokerID `json:"replicas"`
	To        []*client.BrokerID `json:"to"`
	LogDirs   []string           `json:"log_dirs"` //nolint:tagliatelle // Kafka's name
}

// readReassignments reads a file of moves, or standard input for "-".
func readReassignments(cmd *cobra.Command, path string) ([]client.Reassignment, error) {
	name, source := "standard input", cmd.InOrStdin()
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		name, source = path, file
	}
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(source, unicode.BOMOverride(transform.Nop)), maxMovesFile+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxMovesFile {
		return nil, fmt.Errorf("%s has more than %s; split it", name, terminal.Bytes(maxMovesFile))
	}
	wanted, err := parseReassignments(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w\nNothing was changed. The file should be like %s", name, err, movesExample)
	}
	return wanted, nil
}

func parseReassignments(text []byte) ([]client.Reassignment, error) {
	entries, err := parseMovesEntries(text)
	if err != nil {
		return nil, err
	}
	wanted, seen := make([]client.Reassignment, len(entries)), map[client.TopicPartition]int{}
	for i, entry := range entries {
		if wanted[i], err = entry.reassignment(); err != nil {
			return nil, fmt.Errorf("entry %d %w", i+1, err)
		}
		if first, twice := seen[wanted[i].TopicPartition]; twice {
			return nil, fmt.Errorf("entries %d and %d are both for %s", first+1, i+1, wanted[i].TopicPartition)
		}
		seen[wanted[i].TopicPartition] = i
	}
	return wanted, nil
}

// parseMovesEntries reads one or more documents, or lists of entries.
func parseMovesEntries(text []byte) (entries []movesEntry, _ error) {
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, errors.New("it is empty")
	}
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		start := decoder.InputOffset()
		var doc movesDocument
		var err error
		switch rest := bytes.TrimSpace(text[start:]); {
		case len(rest) == 0:
			return entries, nil
		case rest[0] == '[':
			err = decoder.Decode(&doc.Moves)
		default:
			err = decoder.Decode(&doc)
		}
		switch {
		case err != nil:
			return nil, explainJSON(text, start, err)
		case doc.Version != nil && *doc.Version != 1:
			return nil, fmt.Errorf("it has version %d, and only 1 is known", *doc.Version)
		case doc.Topic != "" && doc.Partitions == nil:
			entries = append(entries, doc.movesEntry)
		case doc.Partitions == nil && doc.Moves == nil:
			return nil, errors.New(`it has no list of "partitions"`)
		default:
			entries = append(append(entries, doc.Partitions...), doc.Moves...)
		}
	}
}

// explainJSON words the error of a value that begins at start, with its line.
func explainJSON(text []byte, start int64, err error) error {
	lineAt := func(offset int64) int {
		return 1 + bytes.Count(text[:min(start+offset, int64(len(text)))], []byte("\n"))
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("line %d: %q cannot be a JSON %s", lineAt(wrong.Offset), cmp.Or(wrong.Field[strings.LastIndex(wrong.Field, ".")+1:], "entry"), wrong.Value)
	}
	// A decoder's own offset leaves out what lies between values.
	if broken, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text[start:], new(json.RawMessage))); ok {
		return fmt.Errorf("line %d is not JSON: %w", lineAt(max(broken.Offset-1, 0)), broken)
	}
	return err
}

func (e movesEntry) reassignment() (r client.Reassignment, _ error) {
	replicas := slices.Concat(e.Replicas, e.To)
	switch {
	case e.Topic == "":
		return r, errors.New(`has no "topic"`)
	case e.Partition == nil:
		return r, errors.New(`has no "partition"`)
	case e.Replicas != nil && e.To != nil:
		return r, errors.New(`has both "replicas" and "to"`)
	case len(replicas) == 0 || slices.Contains(replicas, nil):
		return r, errors.New(`needs "replicas", a list of broker ids`)
	case slices.ContainsFunc(e.LogDirs, func(dir string) bool { return dir != "any" }):
		return r, errors.New(`has "log_dirs" other than "any", but a broker has one data folder; leave them out`)
	}
	r.TopicPartition = client.TopicPartition{Topic: e.Topic, Partition: *e.Partition}
	for _, broker := range replicas {
		r.Replicas = append(r.Replicas, *broker)
	}
	return r, nil
}
