package cli

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
)

// A positiveDuration is a flag that takes a duration above zero.
type positiveDuration struct{ value *time.Duration }

func (d positiveDuration) Type() string { return "duration" }

func (d positiveDuration) String() string {
	if *d.value == 0 {
		return ""
	}
	return d.value.String()
}

func (d positiveDuration) Set(text string) error {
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

// atLeast returns a flag for a number from least up to what fits in 32 bits.
func atLeast[N ~int | ~int32 | ~int64](least N, value *N) number[N] {
	return number[N]{value, least, math.MaxInt32}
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

// A pair is one KEY=VALUE.
type pair struct{ key, value string }

// A pairs is a flag that takes KEY=VALUE, any number of times. A value may hold commas.
type pairs []pair

func (p *pairs) Type() string { return "KEY=VALUE" }

func (p *pairs) String() string { return "" }

func (p *pairs) Set(text string) error {
	key, value, ok := strings.Cut(text, "=")
	if !ok || key == "" {
		return errors.New("write it as KEY=VALUE")
	}
	*p = append(*p, pair{key, value})
	return nil
}

// settings returns the last value that was given for each key.
func (p *pairs) settings() map[string]string {
	settings := make(map[string]string, len(*p))
	for _, setting := range *p {
		settings[setting.key] = setting.value
	}
	return settings
}

// A partitionList is a flag that takes partition numbers, with commas between them or by being repeated.
type partitionList []client.Partition

func (l *partitionList) Type() string { return "N,..." }

func (l *partitionList) String() string { return "" }

func (l *partitionList) Set(text string) error {
	for part := range strings.SplitSeq(text, ",") {
		var partition client.Partition
		if err := atLeast(0, &partition).Set(strings.TrimSpace(part)); err != nil {
			return err
		}
		if !slices.Contains(*l, partition) {
			*l = append(*l, partition)
		}
	}
	return nil
}

// exclusive returns a usage error if flag was given together with one of others.
func exclusive(cmd *cobra.Command, flag string, others ...string) error {
	for _, other := range others {
		if cmd.Flags().Changed(flag) && cmd.Flags().Changed(other) {
			return usagef("--%s and --%s cannot be used together", flag, other)
		}
	}
	return nil
}
