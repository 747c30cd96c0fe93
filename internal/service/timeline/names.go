package timeline

import (
	"fmt"
	"sort"
	"unicode"

	"golang.org/x/text/width"

	"github.com/leasefence/leasefence/api"
)

// keptHolders bounds what a Printer remembers, since it may follow for days.
const keptHolders = 100_000

// names fits holders into their column. No two of them share a short form.
type names struct {
	short map[string]string
	uses  map[string]int
}

// fit returns what the column shows for a holder and, the first time that this
// is not its name, a line that says so.
func (n *names) fit(holder string) (shown, legend string) {
	name := api.Printable(holder)
	if columns(name) <= widestColumn {
		return name, ""
	}
	if shown, known := n.short[holder]; known {
		return shown, ""
	}
	if n.short == nil || len(n.short) >= keptHolders {
		n.short, n.uses = map[string]string{}, map[string]int{}
	}
	// The end of a default name, the work tree, tells the most.
	shown = elide(name, 12, 22)
	if n.uses[shown]++; n.uses[shown] > 1 {
		shown += fmt.Sprintf("#%d", n.uses[shown])
	}
	n.short[holder] = shown
	return shown, fmt.Sprintf("%s is %s\n", shown, name)
}

// elide keeps so many columns of each end of a text that is wider than both.
func elide(text string, head, tail int) string {
	runes := []rune(text)
	end := sort.Search(len(runes), func(i int) bool { return columns(string(runes[:i+1])) > head })
	start := sort.Search(len(runes), func(i int) bool { return columns(string(runes[i:])) <= tail })
	return string(runes[:end]) + "…" + string(runes[start:])
}

// columns is how wide text is on a terminal.
func columns(text string) (n int) {
	for _, r := range text {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.In(r, unicode.Mn, unicode.Me):
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			n += 2
		default:
			n++
		}
	}
	return n
}
