package timeline

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// ParseMoment reads a duration before now (15m, 2d), the last time that the
// clock showed a time of day, or a date with or without a time. A time with no
// offset is in now's zone.
func ParseMoment(text string, now time.Time) (time.Time, error) {
	lower := strings.ToLower(strings.TrimSpace(text))
	if ago, err := time.ParseDuration(lower); err == nil && ago >= 0 {
		return now.Add(-ago), nil
	}
	if digits, ok := strings.CutSuffix(lower, "d"); ok {
		if days, err := strconv.ParseUint(digits, 10, 14); err == nil {
			return now.AddDate(0, 0, -int(days)), nil
		}
	}
	upper := strings.Replace(strings.ToUpper(lower), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, upper, now.Location()); err == nil {
			return t, nil
		}
	}
	for _, layout := range []string{time.TimeOnly, "15:04"} {
		if clock, err := time.Parse(layout, upper); err == nil {
			t := time.Date(now.Year(), now.Month(), now.Day(), clock.Hour(), clock.Minute(), clock.Second(), 0, now.Location())
			if t.After(now) {
				t = t.AddDate(0, 0, -1)
			}
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%.40q is not a time", text)
}
