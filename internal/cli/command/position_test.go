package command

import (
	"testing"
	"time"

	"github.com/sluicemq/sluice/client"
)

func TestPositions(t *testing.T) {
	now := time.Date(2026, 3, 10, 12, 0, 0, 0, time.FixedZone("", 3600))
	for text, want := range map[string]client.Position{
		"earliest":             client.Earliest(),
		"latest":               client.Latest(),
		"0":                    client.AtOffset(0),
		"1500":                 client.AtOffset(1500),
		"15m":                  client.AtTime(now.Add(-15 * time.Minute)),
		"-1h30m":               client.AtTime(now.Add(-90 * time.Minute)),
		"2d":                   client.AtTime(now.Add(-48 * time.Hour)),
		"2026-03-10T11:00:00Z": client.AtTime(now),
		"2026-03-10 12:00":     client.AtTime(now),
	} {
		flag := PositionFlag{now: func() time.Time { return now }}
		if err := flag.Set(text); err != nil || flag.Position != want {
			t.Errorf("%q gave %v, %v; want %v", text, flag.Position, err, want)
		}
	}
}
