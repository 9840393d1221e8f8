package records

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/terminal"
)

// interruptGrace is how long records that are on their way may take after Ctrl-C.
const interruptGrace = 3 * time.Second

var errRecordFailed = errors.New("a record failed")

// produceJSON is what became of the records that were read.
type produceJSON struct {
	Written    int64 `json:"written"`
	NotWritten int64 `json:"notWritten"`
	Unknown    int64 `json:"unknown"`
	// Complete is true if the input was read to its end, and every record was written.
	Complete bool `json:"complete"`
	// Transaction is "committed", "aborted" or "unknown" if there was one. All records then count alike.
	Transaction string `json:"transaction,omitempty"`
}

// A tally counts the results of records as they come.
type tally struct {
	written, notWritten, unknown atomic.Int64

	// Only the sender touches these.
	last   origin    // of the last record that was sent
	oldest time.Time // among the timestamps that the input gave

	mu    sync.Mutex
	first failure // the earliest in the input
}

// A failure is a record that was not acknowledged.
type failure struct {
	origin origin
	err    error
}

// An origin is where in the input a record came from.
type origin struct {
	index int64 // among the records that were sent
	file  string
	line  int
}

func (o origin) String() string { return fmt.Sprintf("line %d of %s", o.line, displayName(o.file)) }

func (t *tally) enter(from origin, err error) {
	var failed *client.ProduceError
	switch {
	case err == nil:
		t.written.Add(1)
		return
	case errors.As(err, &failed) && failed.MaybeWritten:
		t.unknown.Add(1)
	default:
		t.notWritten.Add(1)
	}
	if errors.As(err, new(*client.TransactionError)) {
		return // it only went down with another
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.first.err == nil || from.index < t.first.origin.index {
		t.first = failure{from, err}
	}
}

func (p *produceCommand) write(cmd *cobra.Command, topic string, from *source) error {
	c, producer, err := openProducer(cmd, p.cluster, p.settings)
	if err != nil {
		return err
	}
	defer c.Close()

	var results tally
	progress := showWriting(cmd, from, &results)
	stopped := p.send(cmd.Context(), producer, from, &results)
	closeErr := closeProducer(cmd.Context(), producer)
	progress.Stop()
	if errors.Is(stopped, context.Canceled) && from.typed() {
		stopped = nil // for someone who types, Ctrl-C is as good an end as Ctrl-D
		command.Notef(cmd, "")
	}
	defer warnOfExpiry(cmd, c, topic, &results)
	return errors.Join(p.report(cmd, topic, &results, stopped), closeErr)
}

func showWriting(cmd *cobra.Command, from *source, results *tally) *terminal.Progress {
	began, typed := time.Now(), from.typed()
	if typed {
		command.Notef(cmd, "Type a record on each line. Ctrl-D ends.")
	}
	progress := terminal.ShowProgress(cmd.ErrOrStderr(), func() string {
		if typed {
			return ""
		}
		written := results.written.Load()
		status := fmt.Sprintf("%s written, %s a second", terminal.Count(written, "record"),
			terminal.Number(int64(float64(written)/time.Since(began).Seconds())))
		if failed := results.notWritten.Load() + results.unknown.Load(); failed > 0 {
			status += fmt.Sprintf(", %s failed", terminal.Number(failed))
		}
		if from.size > 0 {
			status += fmt.Sprintf(", %d%% of %s read", min(100, 100*from.read.Load()/from.size), terminal.Bytes(from.size))
		}
		return status
	})
	from.note = progress.Println
	return progress
}

// A recordSender is a producer or a transaction.
type recordSender interface {
	SendFunc(ctx context.Context, r client.Record, done func(client.Receipt, error)) error
}

// send hands the records to the producer, and returns why it stopped if that was before the input's end.
func (p *produceCommand) send(ctx context.Context, producer recordSender, from *source, results *tally) error {
	reading, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	index := int64(0)
	for r, err := range p.records(reading, from) {
		if err != nil {
			return cmp.Or(ctx.Err(), err)
		}
		at := origin{index, from.file, from.line}
		index++
		if !r.Time.IsZero() && (results.oldest.IsZero() || r.Time.Before(results.oldest)) {
			results.oldest = r.Time
		}
		err = producer.SendFunc(reading, r, func(_ client.Receipt, err error) {
			if results.enter(at, err); err != nil && p.journal == "" {
				stop(errRecordFailed)
			}
		})
		if errors.Is(err, context.Canceled) && p.journal == "" {
			return cmp.Or(ctx.Err(), errRecordFailed) // the record is no failure: it was never sent
		}
		if results.last = at; err != nil {
			results.enter(at, err)
			// What else keeps a record out of the producer, such as a missing topic, would stop the next one too.
			if p.journal == "" || !errors.Is(err, errcode.MessageTooLarge) {
				return cmp.Or(ctx.Err(), errRecordFailed)
			}
		}
	}
	return nil
}

// closeProducer waits until every record has its result, but only a short while once ctx has ended.
func closeProducer(ctx context.Context, producer *client.Producer) error {
	_ = producer.Flush(ctx) // it fails only when ctx ends
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), interruptGrace)
	defer cancel()
	if err := producer.Close(grace); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return nil // the records that were given up have been counted
}

// report prints the count. Stopped is why the input was not read to its end, if it was not.
func (p *produceCommand) report(cmd *cobra.Command, topic string, results *tally, stopped error) error {
	counts := produceJSON{Written: results.written.Load(), NotWritten: results.notWritten.Load(), Unknown: results.unknown.Load()}
	counts.Complete = stopped == nil && results.first.err == nil
	var printErr error
	if *p.out == command.OutputJSON {
		printErr = command.PrintJSON(cmd, counts)
	}
	switch {
	case results.first.err != nil:
		return p.explainFailure(results.first, results.last, counts, stopped)
	case stopped != nil:
		return p.explainStop(counts, stopped)
	case *p.out == command.OutputJSON:
		return printErr
	}
	summary := "Wrote " + terminal.Count(counts.Written, "record") + toTopic(topic)
	if p.settings["acks"] == "0" {
		summary = strings.Replace(summary, "Wrote", "Sent", 1) + ", with no acknowledgement"
	}
	command.Notef(cmd, "%s.", summary)
	return nil
}

// toTopic ends a sentence with where records went, unless each had a topic of its own.
func toTopic(topic string) string {
	if topic == "" {
		return ""
	}
	return " to " + topic
}

// explainStop is for input that ended too soon, with every record before that written.
func (p *produceCommand) explainStop(counts produceJSON, stopped error) error {
	if errors.Is(stopped, context.Canceled) {
		stopped = errors.New("interrupted before the end of the input")
	}
	if counts.Written == 0 {
		return fmt.Errorf("%w\n0 records were written", stopped)
	}
	return fmt.Errorf("%w\n%s already written; add --skip %d to go on from there",
		stopped, were(counts.Written, "record"), p.skip+counts.Written)
}

func (p *produceCommand) explainFailure(first failure, last origin, counts produceJSON, stopped error) error {
	cause := first.err.Error()
	if counts.Written+counts.Unknown > 0 { // the SDK speaks of one record
		cause = strings.Replace(cause, "Nothing was written.", "The record was not written.", 1)
	}
	lines := []string{cause, fmt.Sprintf("%s written, %s certainly not written, %s unknown. The first to fail is from %s.",
		terminal.Count(counts.Written, "record"), terminal.Number(counts.NotWritten), terminal.Number(counts.Unknown), first.origin)}
	if errors.Is(stopped, errRecordFailed) || errors.Is(stopped, context.Canceled) {
		lines = append(lines, fmt.Sprintf("Any records after %s were not sent.", last))
	} else if stopped != nil {
		lines = append(lines, fmt.Sprintf("The input also stopped early: %v.", stopped))
	}
	if p.journal != "" {
		lines = append(lines, "To send the failed records again: sluice produce --replay "+command.ShellWord(p.journal))
	} else if counts.Written == first.origin.index && counts.Unknown == 0 && p.skip+counts.Written > 0 {
		lines = append(lines, fmt.Sprintf("Once the cause is gone, add --skip %d to go on from there.", p.skip+counts.Written))
	}
	return retoldError{first.err, strings.Join(lines, "\n")}
}

// A retoldError has its cause's identity, and other words.
type retoldError struct {
	cause error
	text  string
}

func (e retoldError) Error() string { return e.text }

func (e retoldError) Unwrap() error { return e.cause }

// were returns a count with its noun and verb, as in "1 record was".
func were(count int64, noun string) string {
	if count == 1 {
		return terminal.Count(count, noun) + " was"
	}
	return terminal.Count(count, noun) + " were"
}
