package duration

import "testing"

func TestTheTwoLargestUnitsAreShown(t *testing.T) {
	for ms, want := range map[int64]string{
		-5: "0s", 0: "0s", 250: "250ms", 1590: "1.5s", 59_999: "59s", 60_000: "1m", 300_900: "5m",
		547_000: "9m07s", 3_600_000: "1h", 3_900_000: "1h05m", 90_000_000: "1d01h",
	} {
		if got := Millis(ms); got != want {
			t.Errorf("Millis(%d) = %q, want %q", ms, got, want)
		}
	}
}
