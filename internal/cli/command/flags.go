package command

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sluicemq/sluice/client"
)

type duration struct{ value *time.Duration }

// PositiveDuration returns a flag that takes a duration above zero.
func PositiveDuration(value *time.Duration) pflag.Value { return duration{value} }

func (d duration) Type() string { return "duration" }

func (d duration) String() string {
	if *d.value == 0 {
		return ""
	}
	return d.value.String()
}

func (d duration) Set(text string) error {
	parsed, err := time.ParseDuration(text)
	if err != nil || parsed <= 0 {
		return errors.New("give a duration above zero, with its unit, such as 500ms, 30s or 2m")
	}
	*d.value = parsed
	return nil
}

// A number is a flag that takes a whole number in a range. A value below the range stands for "not given".
type number[N ~int | ~int32 | ~int64] struct {
	value       *N
	least, most N
}

// Between returns a flag for a number from least to most.
func Between[N ~int | ~int32 | ~int64](least, most N, value *N) pflag.Value {
	return number[N]{value, least, most}
}

// AtLeast returns a flag for a number from least up to what fits in 32 bits.
func AtLeast[N ~int | ~int32 | ~int64](least N, value *N) pflag.Value {
	return Between(least, math.MaxInt32, value)
}

func (n number[N]) Type() string { return "N" }

func (n number[N]) String() string {
	if *n.value < n.least {
		return ""
	}
	return strconv.FormatInt(int64(*n.value), 10)
}

func (n number[N]) Set(text string) error {
	parsed, err := strconv.ParseInt(text, 10, 64)
	if err != nil || parsed < int64(n.least) || parsed > int64(n.most) {
		return fmt.Errorf("give a whole number from %d to %d", n.least, n.most)
	}
	*n.value = N(parsed)
	return nil
}

// A Pair is one KEY=VALUE.
type Pair struct{ Key, Value string }

// A Pairs is a flag that takes KEY=VALUE, any number of times. A value may hold commas.
type Pairs []Pair

// Type is what the help calls the value.
func (p *Pairs) Type() string { return "KEY=VALUE" }

func (p *Pairs) String() string { return "" }

// Set takes one use of the flag.
func (p *Pairs) Set(text string) error {
	key, value, ok := strings.Cut(text, "=")
	if !ok || key == "" {
		return errors.New("write it as KEY=VALUE")
	}
	*p = append(*p, Pair{key, value})
	return nil
}

// Settings returns the last value that was given for each key.
func (p *Pairs) Settings() map[string]string {
	settings := make(map[string]string, len(*p))
	for _, setting := range *p {
		settings[setting.Key] = setting.Value
	}
	return settings
}

// A PartitionList is a flag that takes partition numbers, with commas between them or by being repeated.
type PartitionList []client.Partition

// Type is what the help calls the value.
func (l *PartitionList) Type() string { return "N,..." }

func (l *PartitionList) String() string { return "" }

// Set takes one use of the flag.
func (l *PartitionList) Set(text string) error {
	for part := range strings.SplitSeq(text, ",") {
		var partition client.Partition
		if err := AtLeast(0, &partition).Set(strings.TrimSpace(part)); err != nil {
			return err
		}
		if !slices.Contains(*l, partition) {
			*l = append(*l, partition)
		}
	}
	return nil
}

// Exclusive returns a usage error if flag was given together with one of others.
func Exclusive(cmd *cobra.Command, flag string, others ...string) error {
	for _, other := range others {
		if cmd.Flags().Changed(flag) && cmd.Flags().Changed(other) {
			return Usagef("--%s and --%s cannot be used together", flag, other)
		}
	}
	return nil
}

// StandardStream in place of a file's name is standard input or output.
const StandardStream = "-"
