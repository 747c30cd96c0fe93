// Package duration writes lengths of time for people to read. It imports
// nothing from this module.
package duration

import (
	"fmt"
	"time"
)

// Format writes d with its two largest units, such as 9m07s, and leaves out the
// second if it is zero. It rounds down.
func Format(d time.Duration) string {
	const day = 24 * time.Hour
	pair := func(large, small time.Duration, largeUnit, smallUnit string) string {
		if d%large < small {
			return fmt.Sprintf("%d%s", d/large, largeUnit)
		}
		return fmt.Sprintf("%d%s%02d%s", d/large, largeUnit, d%large/small, smallUnit)
	}
	switch {
	case d >= day:
		return pair(day, time.Hour, "d", "h")
	case d >= time.Hour:
		return pair(time.Hour, time.Minute, "h", "m")
	case d >= time.Minute:
		return pair(time.Minute, time.Second, "m", "s")
	case d >= 10*time.Second:
		return d.Truncate(time.Second).String()
	case d >= time.Second:
		return d.Truncate(100 * time.Millisecond).String()
	}
	return max(d, 0).Truncate(time.Millisecond).String()
}

// Millis is Format for a number of milliseconds.
func Millis(ms int64) string { return Format(time.Duration(ms) * time.Millisecond) }
