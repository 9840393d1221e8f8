package nodes

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/recordio"
	"github.com/sluicemq/sluice/internal/terminal"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/storage"
)

// timeLayout is RFC 3339 to the millisecond, which is what a record keeps.
const timeLayout = "2006-01-02T15:04:05.000Z07:00"

type batchJSON struct {
	File          string               `json:"file"`
	Position      int64                `json:"position"`
	Bytes         int                  `json:"bytes"`
	BaseOffset    record.Offset        `json:"baseOffset"`
	LastOffset    record.Offset        `json:"lastOffset"`
	Count         int32                `json:"count"`
	LeaderEpoch   record.LeaderEpoch   `json:"leaderEpoch"`
	MaxTimestamp  record.Timestamp     `json:"maxTimestamp"`
	Compression   string               `json:"compression"`
	ProducerID    record.ProducerID    `json:"producerId"`
	ProducerEpoch record.ProducerEpoch `json:"producerEpoch"`
	BaseSequence  record.Sequence      `json:"baseSequence"`
	Transactional bool                 `json:"transactional"`
	Control       bool                 `json:"control"`
	Marker        *markerJSON          `json:"marker,omitempty"`
	Records       []json.RawMessage    `json:"records,omitempty"`
}

type markerJSON struct {
	Commit           bool               `json:"commit"`
	CoordinatorEpoch record.LeaderEpoch `json:"coordinatorEpoch"`
}

func newLogDumpCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dump PATH",
		Short: "Print the batches in logs",
		Long: `Print a line for each batch in a broker's data folder, a partition's folder or a
.log file, committed or not. Damage is reported and stepped over, and makes the
exit status 1.`,
		Example: `  sluice log dump /var/lib/sluice --records
  sluice log dump /var/lib/sluice -o json | jq .leaderEpoch`,
		Args: command.Takes("PATH"),
	}
	withRecords := cmd.Flags().Bool("records", false, "print each batch's records too")
	out := command.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		d := dumper{cmd: cmd, out: bufio.NewWriterSize(cmd.OutOrStdout(), command.OutputBufferSize), withRecords: *withRecords}
		show := d.printText
		if *out == command.OutputJSON {
			show = d.printJSON
		}
		return cmp.Or(d.dump(args[0], show), d.out.Flush())
	}
	return cmd
}

// A dumper prints batches. Its writer keeps the first error, so only the last write for a batch is checked.
type dumper struct {
	cmd         *cobra.Command
	out         *bufio.Writer
	withRecords bool
	file        string // of the last batch
	damage      int
}

func (d *dumper) dump(path string, show func(storage.Located) error) error {
	for at, err := range storage.Walk(vfs.OS{}, path) {
		var problem storage.Problem
		if errors.As(err, &problem) {
			err = d.report(problem)
		} else if err == nil {
			err = show(at)
		}
		if err = cmp.Or(err, d.cmd.Context().Err()); err != nil {
			return err
		}
	}
	if d.damage > 0 {
		return errDamage(d.damage)
	}
	return nil
}

func (d *dumper) report(problem storage.Problem) error {
	if !problem.Harmless {
		d.damage++
	}
	err := d.out.Flush() // so that the note stands where the damage is
	command.Notef(d.cmd, "%s", describeProblem(problem))
	return err
}

// records returns those of a batch that are to be printed.
func (d *dumper) records(at storage.Located) iter.Seq[record.Record] {
	return func(yield func(record.Record) bool) {
		if !d.withRecords {
			return
		}
		for r, err := range at.Batch.Records() {
			if err != nil {
				_ = d.report(storage.Problem{File: at.File, Position: at.Position, Cause: err})
			}
			if err != nil || !yield(r) {
				return
			}
		}
	}
}

func (d *dumper) printJSON(at storage.Located) error {
	b := at.Batch
	line := batchJSON{
		File: at.File, Position: at.Position, Bytes: b.Size(), BaseOffset: b.BaseOffset(), LastOffset: b.LastOffset(),
		Count: b.Count(), LeaderEpoch: b.LeaderEpoch(), MaxTimestamp: b.MaxTimestamp(), Compression: b.Compression().String(),
		ProducerID: b.ProducerID(), ProducerEpoch: b.ProducerEpoch(), BaseSequence: b.BaseSequence(),
		Transactional: b.Transactional(), Control: b.Control(),
	}
	if m, ok := b.Marker(); ok {
		line.Marker = &markerJSON{m.Commit, m.CoordinatorEpoch}
	}
	for r := range d.records(at) {
		line.Records = append(line.Records, recordio.AppendStored(nil, r))
	}
	return command.WriteJSON(d.out, line)
}

func (d *dumper) printText(at storage.Located) error {
	if at.File != d.file {
		d.file = at.File
		fmt.Fprintf(d.out, "%s:\n", terminal.Escape(at.File))
	}
	b := at.Batch
	fmt.Fprintf(d.out, "offsets=%d..%d count=%d epoch=%d position=%d bytes=%d compression=%s time=%s",
		b.BaseOffset(), b.LastOffset(), b.Count(), b.LeaderEpoch(), at.Position, b.Size(), b.Compression(), formatTimestamp(b.MaxTimestamp()))
	if b.ProducerID() != record.NoProducerID {
		fmt.Fprintf(d.out, " producer=%d/%d sequence=%d", b.ProducerID(), b.ProducerEpoch(), b.BaseSequence())
	}
	if b.Transactional() {
		fmt.Fprint(d.out, " transactional")
	}
	switch m, ok := b.Marker(); {
	case ok && m.Commit:
		fmt.Fprintf(d.out, " marker=commit coordinator-epoch=%d", m.CoordinatorEpoch)
	case ok:
		fmt.Fprintf(d.out, " marker=abort coordinator-epoch=%d", m.CoordinatorEpoch)
	case b.Control():
		fmt.Fprint(d.out, " control")
	}
	_, err := fmt.Fprintln(d.out)
	for r := range d.records(at) {
		fmt.Fprintf(d.out, "  offset=%d time=%s key=%s value=%s", r.Offset, formatTimestamp(r.Timestamp), quoteBytes(r.Key), quoteBytes(r.Value))
		for _, header := range r.Headers {
			fmt.Fprintf(d.out, " header=%q:%s", header.Key, quoteBytes(header.Value))
		}
		_, err = fmt.Fprintln(d.out)
	}
	return err
}

func formatTimestamp(t record.Timestamp) string {
	if t == record.NoTimestamp {
		return "none"
	}
	return t.Time().UTC().Format(timeLayout)
}

func quoteBytes(data []byte) string {
	if data == nil {
		return "null"
	}
	return strconv.Quote(string(data))
}
