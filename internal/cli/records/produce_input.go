package records

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/recordio"
	"github.com/sluicemq/sluice/record"
)

// inputFlags say how sluice produce makes records of its input.
type inputFlags struct {
	names   []string // of the flags
	options recordio.Options

	encoding, delimiter, timeZone string

	// What all records get.
	key, timestamp string
	headers        command.Pairs
	partition      client.Partition
	repartition    bool
	priority       string
	prioritized    bool // --priority was given, if only empty
}

// formatsOfFlags has the flags that only some formats have a use for.
var formatsOfFlags = map[string][]recordio.Format{
	"key-separator":   {recordio.Lines},
	"key-field":       {recordio.JSON, recordio.CSV},
	"value-field":     {recordio.JSON, recordio.CSV},
	"header-field":    {recordio.JSON, recordio.CSV},
	"timestamp-field": {recordio.JSON, recordio.CSV},
	"envelope":        {recordio.JSON},
	"delimiter":       {recordio.CSV},
	"header-line":     {recordio.CSV},
	"columns":         {recordio.CSV},
}

// addInputFlags must come before the command's other flags.
func addInputFlags(cmd *cobra.Command) *inputFlags {
	f := &inputFlags{partition: client.NoPartition, options: recordio.Options{Envelope: recordio.EnvelopeAuto}}
	o, flags := &f.options, cmd.Flags()
	flags.SortFlags = false
	command.AddChoiceFlag(cmd, &o.Format, "format", "", "format of the input (default by the file's extension, or else lines)",
		recordio.Lines, recordio.JSON, recordio.CSV)
	flags.StringVar(&f.key, "key", "", "give every record this `key`")
	flags.StringVar(&o.Fields.Key, "key-field", "", "take the key from the field or column with this `name`")
	flags.StringVar(&o.KeySeparator, "key-separator", "", "lines: take the key from before the first `text` in each line; \\t is a tab")
	flags.StringVar(&o.Fields.Value, "value-field", "", "take the value from the field or column with this `name`, and drop the others")
	flags.Var(&f.headers, "header", "give every record this header; may be repeated")
	flags.StringArrayVar(&o.Fields.Headers, "header-field", nil, "make a header of the field or column with this `name`; may be repeated")
	flags.StringVar(&f.timestamp, "timestamp", "", "give every record this `time`, in RFC 3339 or as a Unix time (default now)")
	flags.StringVar(&o.Fields.Timestamp, "timestamp-field", "", "take the timestamp from the field or column with this `name`")
	flags.StringVar(&f.timeZone, "time-zone", "", "`zone` of the timestamps that name none, such as UTC, Local or Europe/Oslo")
	flags.Var(command.AtLeast(0, &f.partition), "partition", "write every record to this partition (default by its envelope, or else its key)")
	flags.StringVar(&f.priority, "priority", "", "write every record to the `lane` with this name (default by its envelope, or else the topic's priority.default)")
	flags.BoolVar(&f.repartition, "repartition", false, "ignore the partitions that envelopes name")
	command.AddChoiceFlag(cmd, &o.Envelope, "envelope", "", "json: whether each object is a whole record, with its key, value and so on",
		recordio.EnvelopeAuto, recordio.EnvelopeYes, recordio.EnvelopeNo)
	flags.StringVar(&f.delimiter, "delimiter", "", "csv: the `character` between cells; \\t is a tab (default whichever of , ; tab | fits)")
	flags.Var(command.AtLeast(1, &o.HeaderLine), "header-line", "csv: the line that names the columns (default the first below any title)")
	flags.StringSliceVar(&o.Columns, "columns", nil, "csv: `names` for the columns of a file with no header, or in place of those of --header-line")
	flags.StringVar(&f.encoding, "encoding", "", "`name` of the input's encoding, such as windows-1252 (default UTF-8, or UTF-16 if it is)")
	flags.BoolVar(&o.Raw, "raw", false, "turn all clean-up off: keep CRs, byte-order marks and blank lines, and guess nothing")
	flags.VisitAll(func(flag *pflag.Flag) { f.names = append(f.names, flag.Name) })
	return f
}

// source checks the flags, and returns the records of files, or of standard input if there are none.
func (f *inputFlags) source(cmd *cobra.Command, topic string, files []string) (*source, error) {
	if len(files) == 0 {
		files = []string{stdinName}
	}
	if err := f.check(cmd, files); err != nil {
		return nil, err
	}
	if err := f.completeOptions(); err != nil {
		return nil, command.AsUsage(err)
	}
	common, err := f.commonParts(cmd, topic)
	if err != nil {
		return nil, err
	}
	return newSource(cmd, files, func(s *source, name string, input io.Reader, yield func(client.Record) bool) error {
		options := f.options
		options.Format, options.Note = f.formatOf(name), s.noteAbout(name)
		reader := recordio.NewReader(input, options)
		for {
			r, err := reader.Read()
			if errors.Is(err, io.EOF) {
				return nil
			}
			if s.line = reader.Line(); err != nil || !yield(f.merge(common, r)) {
				return err
			}
		}
	})
}

func (f *inputFlags) formatOf(file string) recordio.Format {
	return cmp.Or(f.options.Format, recordio.FormatOf(file))
}

func (f *inputFlags) check(cmd *cobra.Command, files []string) error {
	for _, flag := range f.names {
		formats, limited := formatsOfFlags[flag]
		for _, file := range files {
			if limited && cmd.Flags().Changed(flag) && !slices.Contains(formats, f.formatOf(file)) {
				return command.Usagef("--%s is for --format %s, and %s would be read as %s",
					flag, strings.Join(command.Words(formats), " or "), displayName(file), f.formatOf(file))
			}
		}
	}
	if fields := f.options.Fields.Names(); f.options.Envelope == recordio.EnvelopeYes && len(fields) > 0 {
		return command.Usagef("an envelope has its own key, value, timestamp and headers, so none can come from the field %q", fields[0])
	}
	return cmp.Or(
		command.Exclusive(cmd, "key", "key-field", "key-separator"),
		command.Exclusive(cmd, "timestamp", "timestamp-field"),
		command.Exclusive(cmd, "partition", "repartition"))
}

// completeOptions fills in the options that flags give as text.
func (f *inputFlags) completeOptions() (err error) {
	o := &f.options
	o.KeySeparator = spellTab(o.KeySeparator)
	if delimiter := spellTab(f.delimiter); delimiter != "" {
		if utf8.RuneCountInString(delimiter) != 1 || strings.ContainsAny(delimiter, "\"\r\n") {
			return fmt.Errorf("--delimiter %q is not one character that can stand between cells", f.delimiter)
		}
		o.Delimiter, _ = utf8.DecodeRuneInString(delimiter)
	}
	if f.timeZone != "" {
		if o.TimeZone, err = time.LoadLocation(f.timeZone); err != nil {
			return fmt.Errorf("--time-zone %q is not known here; try UTC, Local or a name like Europe/Oslo", f.timeZone)
		}
	}
	if f.encoding != "" {
		o.Encoding, err = recordio.LookUpEncoding(f.encoding)
	}
	return err
}

// spellTab lets a tab, which is hard to type in a shell, be written as \t.
func spellTab(text string) string {
	if text == `\t` {
		return "\t"
	}
	return text
}

// commonParts returns a record with what the flags give to all.
func (f *inputFlags) commonParts(cmd *cobra.Command, topic string) (client.Record, error) {
	common := client.Record{Topic: topic, Priority: f.priority}
	f.prioritized = cmd.Flags().Changed("priority")
	if cmd.Flags().Changed("key") {
		common.Key = []byte(f.key)
	}
	for _, header := range f.headers {
		common.Headers = append(common.Headers, client.Header{Key: header.Key, Value: []byte(header.Value)})
	}
	if f.timestamp != "" {
		at, err := recordio.ParseTimestamp(f.timestamp, f.options.TimeZone)
		if err != nil {
			return common, command.Usagef("--timestamp: %w", err)
		}
		common.Time = at.Time()
	}
	if f.partition != client.NoPartition {
		common.Partition = client.InPartition(f.partition)
	}
	return common, command.Exclusive(cmd, "priority", "partition")
}

// merge fills in, from what was read, the parts of a record that the flags leave open.
func (f *inputFlags) merge(r client.Record, read recordio.Record) client.Record {
	r.Value = read.Value
	if r.Key == nil {
		r.Key = read.Key
	}
	if r.Time.IsZero() {
		r.Time, r.Untimed = read.Timestamp.Time(), read.Untimed
	}
	if len(read.Headers) > 0 {
		r.Headers = append(read.Headers, r.Headers...)
	}
	switch {
	case f.partition != client.NoPartition || f.prioritized:
	case f.repartition || read.Partition == recordio.AnyPartition:
		r.Priority = read.Priority
	default:
		r.Partition = client.InPartition(client.Partition(read.Partition))
	}
	return r
}

func timestampOf(t time.Time) record.Timestamp {
	if t.IsZero() {
		return record.NoTimestamp
	}
	return record.TimestampOf(t)
}
