package recordio

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/record"
)

// Fractions of a second need no place in these: time.Parse takes them after any seconds.
var (
	localLayouts = []string{"2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly}
	zoneLayouts  = []string{"Z07:00", "Z0700", "Z07"}
)

var unixTime = regexp.MustCompile(`^([0-9]+)(?:\.([0-9]+))?$`)

// ParseTimestamp reads an ISO 8601 time or a Unix time. A time that names no zone is in zone, and is refused if
// that is nil.
func ParseTimestamp(text string, zone *time.Location) (record.Timestamp, error) {
	text = strings.TrimSpace(text)
	if parts := unixTime.FindStringSubmatch(text); parts != nil {
		return parseUnixTime(parts[1], parts[2])
	}
	t, err := ParseTime(text, zone)
	if err != nil {
		return 0, err
	}
	if t.Before(time.UnixMilli(0)) {
		return 0, fmt.Errorf("%s is before 1970, the earliest time that a record can have", excerpt(text))
	}
	return record.TimestampOf(t), nil
}

// ParseTime reads an ISO 8601 time, with a T or a space after the date. A time that names no zone is in zone, and
// is refused if that is nil.
func ParseTime(text string, zone *time.Location) (time.Time, error) {
	iso := strings.Replace(strings.ToUpper(text), " ", "T", 1)
	iso = strings.NewReplacer(" UTC", "Z", " +", "+", " -", "-").Replace(iso)
	for _, local := range localLayouts {
		for _, offset := range zoneLayouts {
			if t, err := time.Parse(local+offset, iso); err == nil {
				return t, nil
			}
		}
		if _, err := time.Parse(local, iso); err != nil {
			continue
		}
		if zone == nil {
			return time.Time{}, fmt.Errorf("%s names no time zone; give one, such as --time-zone UTC", excerpt(text))
		}
		return time.ParseInLocation(local, iso, zone)
	}
	return time.Time{}, fmt.Errorf("%s is not a time like 2026-03-01T09:30:00Z", excerpt(text))
}

// parseUnixTime tells seconds, milliseconds, microseconds and nanoseconds apart by their number of digits, which
// works for the years 1973 to 2286.
func parseUnixTime(whole, fraction string) (record.Timestamp, error) {
	for _, mostDigits := range []int{10, 13, 16, 19} {
		if len(whole) != mostDigits && len(whole) != mostDigits-1 {
			continue
		}
		const millisecondDigits = 13
		digits := whole + fraction + "000"
		ms, err := strconv.ParseInt(digits[:len(whole)+millisecondDigits-mostDigits], 10, 64)
		return record.Timestamp(ms), err
	}
	return 0, fmt.Errorf("cannot tell what unit of time %s is in; write it like 2026-03-01T09:30:00Z", excerpt(whole))
}
