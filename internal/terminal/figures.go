package terminal

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
)

// Number returns n with commas between its thousands.
func Number[N ~int | ~int32 | ~int64](n N) string { return humanize.Comma(int64(n)) }

// Count returns n with its noun, as in "1 record" and "1,200 records".
func Count[N ~int | ~int32 | ~int64](n N, noun string) string {
	switch {
	case n == 1:
	case len(noun) > 1 && noun[len(noun)-2:] == "ch":
		noun += "es"
	default:
		noun += "s"
	}
	return Number(n) + " " + noun
}

// Bytes returns a size, as in "1.5 MiB".
func Bytes(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }

// Duration returns d to about three digits, as in "0.42 ms" and "12.0 s".
func Duration(d time.Duration) string {
	switch ms := d.Seconds() * 1000; {
	case d < 10*time.Millisecond:
		return fmt.Sprintf("%.2f ms", ms)
	case d < 100*time.Millisecond:
		return fmt.Sprintf("%.1f ms", ms)
	case d < time.Second:
		return fmt.Sprintf("%.0f ms", ms)
	default:
		return fmt.Sprintf("%.1f s", d.Seconds())
	}
}
