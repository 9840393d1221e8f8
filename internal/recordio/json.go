package recordio

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// An EnvelopeMode says whether JSON input is envelopes, which describe whole records, or the user's own values.
type EnvelopeMode string

// The modes. With EnvelopeAuto the first value decides, and only an exact envelope counts as one.
const (
	EnvelopeAuto EnvelopeMode = "auto"
	EnvelopeYes  EnvelopeMode = "yes"
	EnvelopeNo   EnvelopeMode = "no"
)

// An object is the fields of a JSON object, each as it was written.
type object map[string]json.RawMessage

// parseObject returns nil if value, which is valid JSON, is not an object.
func parseObject(value []byte) object {
	var fields object
	if json.Unmarshal(value, &fields) != nil {
		return nil
	}
	return fields
}

func (o object) names() []string { return slices.Sorted(maps.Keys(o)) }

// field returns the text of the named field. A dot in the name leads into a nested object.
func (o object) field(name string) ([]byte, error) {
	if value, ok := o[name]; ok {
		return textOf(value)
	}
	names := o.names()
	if at := findName(names, name); at >= 0 {
		return textOf(o[names[at]])
	}
	if outer, inner, ok := strings.Cut(name, "."); ok {
		if nested := parseObject(o[outer]); nested != nil {
			return nested.field(inner)
		}
	}
	if len(o) == 0 {
		return nil, fmt.Errorf("there is no field %q, for the value is not an object with fields", name)
	}
	return nil, fmt.Errorf("there is no field %q; the fields are %s", name, quoteAll(names))
}

// textOf returns a string's content, nil for null, and any other value as it was written.
func textOf(value json.RawMessage) ([]byte, error) {
	switch value[0] {
	case 'n':
		return nil, nil
	case '"':
		if bytes.IndexByte(value, '\\') < 0 {
			return value[1 : len(value)-1], nil
		}
		var text string
		err := json.Unmarshal(value, &text)
		return []byte(text), err
	default:
		return value, nil
	}
}

// A jsonParser makes a record of each JSON value.
type jsonParser struct {
	values    jsonScanner
	options   *Options
	hasFields bool
	mode      EnvelopeMode // EnvelopeAuto until the first value
	guessed   bool         // the mode came from the first value
}

func newJSONParser(lines *lineScanner, o *Options) *jsonParser {
	p := &jsonParser{values: jsonScanner{lines: lines, options: o}, options: o, mode: o.Envelope}
	p.hasFields = len(o.Fields.Names()) > 0
	if p.guessed = p.mode != EnvelopeYes && p.mode != EnvelopeNo; p.guessed {
		p.mode = EnvelopeAuto
	}
	return p
}

func (p *jsonParser) next() (Record, int, error) {
	value, line, err := p.values.next()
	if err != nil {
		return Record{}, line, err
	}
	r, err := p.parse(value)
	return r, line, err
}

func (p *jsonParser) parse(value []byte) (r Record, err error) {
	if p.mode == EnvelopeAuto {
		if p.mode, err = p.guessMode(parseObject(value)); err != nil {
			return Record{}, err
		}
	}
	if p.mode == EnvelopeYes {
		fields := parseObject(value)
		if p.guessed && !isEnvelope(fields) {
			return Record{}, errors.New("this is not a whole envelope, as the lines before it are; " + envelopeAdvice)
		}
		return parseEnvelope(fields, p.options.TimeZone)
	}
	if p.guessed && bytes.Contains(value, []byte(`"headers"`)) && isEnvelope(parseObject(value)) {
		return Record{}, errors.New("this is an envelope, and the lines before it are not; " +
			"add --envelope no to send each line as it is")
	}
	r = valueRecord(value)
	if p.hasFields {
		err = p.options.Fields.fill(&r, p.options.TimeZone, parseObject(value).field)
	}
	return r, err
}

const envelopeAdvice = "add --envelope yes if the fields are a record's key, value and so on, " +
	"or --envelope no to send each object whole as a value"

func (p *jsonParser) guessMode(first object) (EnvelopeMode, error) {
	switch {
	case isEnvelope(first) && p.hasFields:
		return "", errors.New("this is an envelope, which has its own key, value, timestamp and headers; " +
			"leave out the --*-field flags, or add --envelope no to send each object whole as a value")
	case isEnvelope(first):
		return EnvelopeYes, nil
	case resemblesEnvelope(first) && !p.hasFields:
		return "", fmt.Errorf("an object with the fields %s can be read in two ways; %s", quoteAll(first.names()), envelopeAdvice)
	default:
		return EnvelopeNo, nil
	}
}
