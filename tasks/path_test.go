package tasks_test

import (
	"encoding/hex"
	"flag"
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/dashback/sandbox/tasks"
)

func TestMain(m *testing.M) {
	// Flags are parsed later, so -rapid.seed still overrides this.
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "3000")
	os.Exit(m.Run())
}

// awkwardNames are built from the pieces that the escape itself uses.
var awkwardNames = rapid.Custom(func(t *rapid.T) string {
	pieces := []string{"\uFFFD", "\xef", "\xbf", "\xbd", "\xff", "\xc3", "\xa9", "é", "F", "f", "8", "0", "2", "E", "/", ".", "+", "_", "\x00"}
	return strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 12).Draw(t, "pieces"), "")
})

func checkEscape(t interface{ Fatalf(string, ...any) }, raw string) {
	escaped := tasks.EscapePath(raw)
	if !utf8.ValidString(escaped) {
		t.Fatalf("EscapePath(%q) = %q, which is not UTF-8", raw, escaped)
	}
	if back := tasks.UnescapePath(escaped); back != raw {
		t.Fatalf("%q came back as %q, through %q", raw, back, escaped)
	}
	if !strings.ContainsRune(raw, utf8.RuneError) && escaped != raw {
		t.Fatalf("the ordinary name %q became %q", raw, escaped)
	}
	names := strings.Split(raw, "/")
	for i := range names {
		names[i] = tasks.EscapePath(names[i])
	}
	if joined := strings.Join(names, "/"); joined != escaped {
		t.Fatalf("%q is %q as a whole, but %q name by name", raw, escaped, joined)
	}
}

func TestEveryNameSurvivesTheEscape(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { checkEscape(t, awkwardNames.Draw(t, "raw")) })
}

func TestNoEscapeHidesASlashADotOrANul(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := awkwardNames.Draw(t, "text")
		for _, c := range []string{"/", ".", "\x00"} {
			if raw := tasks.UnescapePath(text); strings.Count(raw, c) != strings.Count(text, c) {
				t.Fatalf("UnescapePath(%q) = %q", text, raw)
			}
		}
	})
}

func FuzzEscapePath(f *testing.F) {
	f.Add("a/\xff\uFFFDFF")
	f.Fuzz(func(t *testing.T, raw string) { checkEscape(t, raw) })
}

func TestPathsEscapeAsTheSharedVectorsSay(t *testing.T) {
	for _, v := range readVectors[struct {
		RawHex  string `json:"raw_hex"`
		Escaped string
	}](t, "paths.json") {
		raw, err := hex.DecodeString(v.RawHex)
		if got := tasks.EscapePath(string(raw)); err != nil || got != v.Escaped {
			t.Errorf("EscapePath(%q) = %q, want %q (%v)", raw, got, v.Escaped, err)
		}
	}
}
