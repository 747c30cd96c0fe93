package testkit

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

// CodeBlocks returns a page's blocks in one language, so that a test runs what the
// reader copies. The page is named from the checkout's root.
func CodeBlocks(tb testing.TB, page, language string) (blocks []string) {
	tb.Helper()
	text, err := os.ReadFile(filepath.Join(Checkout(), page))
	if err != nil {
		tb.Fatal(err)
	}
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllSubmatch(text, -1) {
		blocks = append(blocks, string(match[1]))
	}
	if len(blocks) == 0 {
		tb.Fatalf("%s has no %s block", page, language)
	}
	return blocks
}
