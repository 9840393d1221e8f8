package config

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxKeys bounds the keys of a YAML file, which aliases could otherwise multiply without end.
const maxKeys = 4096

// yamlFile gathers the settings of one file. Nested keys join with dots, and a list joins with commas.
// Values keep their spelling: 010 and no are not turned into 8 and false.
type yamlFile struct {
	path  string
	given []Assignment
	lines map[string]int // where each setting was given
	keys  int
}

func parseYAML(path, text string) ([]Assignment, error) {
	f := yamlFile{path: path, lines: map[string]int{}}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return f.given, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w%s", path, err, tabAdvice(text))
		}
		switch root := document.Content[0]; {
		case root.Kind == yaml.MappingNode:
			if err := f.mapping("", root); err != nil {
				return nil, err
			}
		case root.ShortTag() != "!!null":
			return nil, fmt.Errorf("%s: want lines of the form \"key: value\"; "+
				"for key=value, end the file's name in .properties", f.origin(root))
		}
	}
}

func tabAdvice(text string) string {
	if strings.Contains(text, "\n\t") {
		return "; indent YAML with spaces, not tabs"
	}
	return ""
}

func (f *yamlFile) origin(at *yaml.Node) string { return fmt.Sprintf("%s:%d", f.path, at.Line) }

func (f *yamlFile) mapping(prefix string, m *yaml.Node) error {
	for i := 0; i < len(m.Content); i += 2 {
		key, value := m.Content[i], followAlias(m.Content[i+1])
		if f.keys++; f.keys > maxKeys {
			return fmt.Errorf("%s: the file has more than %d keys", f.origin(key), maxKeys)
		}
		var err error
		if value.Kind == yaml.MappingNode {
			err = f.mapping(prefix+key.Value+".", value)
		} else {
			err = f.setting(prefix+key.Value, key, value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *yamlFile) setting(name string, key, value *yaml.Node) error {
	if line, twice := f.lines[name]; twice {
		return fmt.Errorf("%s: %.80q is also given on line %d; keep one", f.origin(key), name, line)
	}
	f.lines[name] = key.Line

	scalars := []*yaml.Node{value}
	if value.Kind == yaml.SequenceNode {
		scalars = value.Content
	}
	var texts []string
	for _, scalar := range scalars {
		if scalar = followAlias(scalar); scalar.Kind != yaml.ScalarNode {
			return fmt.Errorf("%s: the items of %.80q must be plain values", f.origin(scalar), name)
		}
		if scalar.ShortTag() != "!!null" {
			texts = append(texts, scalar.Value)
		}
	}
	f.given = append(f.given, Assignment{Name: name, Value: strings.Join(texts, ","), Origin: f.origin(key)})
	return nil
}

func followAlias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}
