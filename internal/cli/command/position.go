package command

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/recordio"
)

// A PositionFlag takes a place in a partition.
type PositionFlag struct {
	Text     string
	Position client.Position
	now      func() time.Time
}

// AddPositionFlag gives cmd a flag that takes a position. Its text stays empty if it has no default and is not given.
func AddPositionFlag(cmd *cobra.Command, name, byDefault, usage string) *PositionFlag {
	p := &PositionFlag{now: time.Now}
	_ = p.Set(byDefault) // no default is no position
	cmd.Flags().Var(p, name, usage+": earliest, latest, an offset, an RFC 3339 time, or a duration ago such as 15m or 2d")
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions([]string{"earliest", "latest"}, cobra.ShellCompDirectiveNoFileComp))
	return p
}

// Type is what the help calls the value.
func (p *PositionFlag) Type() string { return "position" }

func (p *PositionFlag) String() string { return p.Text }

// Set takes one use of the flag.
func (p *PositionFlag) Set(text string) error {
	p.Text = text
	offset, offsetErr := strconv.ParseUint(text, 10, 63)
	at, timeErr := recordio.ParseTime(text, p.now().Location())
	ago, isAgo := parseAgo(text)
	switch {
	case text == "earliest":
		p.Position = client.Earliest()
	case text == "latest":
		p.Position = client.Latest()
	case offsetErr == nil:
		p.Position = client.AtOffset(client.Offset(offset))
	case timeErr == nil:
		p.Position = client.AtTime(at)
	case isAgo:
		p.Position = client.AtTime(p.now().Add(-ago))
	default:
		return errors.New("give earliest, latest, an offset from 0 up, a time like 2026-03-01T09:30:00Z, or a duration ago like 15m")
	}
	return nil
}

// parseAgo reads a duration, or a number of days such as 2d. A minus before it, or "ago" after it, changes nothing.
func parseAgo(text string) (time.Duration, bool) {
	text = strings.TrimSuffix(strings.TrimPrefix(text, "-"), " ago")
	if days, ok := strings.CutSuffix(text, "d"); ok {
		const hoursADay = 24
		count, err := strconv.ParseUint(days, 10, 16)
		return time.Duration(count) * hoursADay * time.Hour, err == nil
	}
	ago, err := time.ParseDuration(text)
	return ago, err == nil && ago > 0
}
