package tasks

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

const escapeMark = "\uFFFD"

// EscapePath gives the form that a file name has in JSON and in tables. A byte that isn't valid UTF-8
// becomes U+FFFD and two upper-case hex digits. A real U+FFFD that would read as such an escape has
// its own three bytes escaped. Every other name stays as it is.
func EscapePath(raw string) string {
	if !strings.ContainsRune(raw, utf8.RuneError) {
		return raw
	}
	var b strings.Builder
	for len(raw) > 0 {
		r, size := utf8.DecodeRuneInString(raw)
		if _, ambiguous := escapedByte(raw); ambiguous || r == utf8.RuneError && size == 1 {
			for i := range size {
				fmt.Fprintf(&b, "%s%02X", escapeMark, raw[i])
			}
		} else {
			b.WriteString(raw[:size])
		}
		raw = raw[size:]
	}
	return b.String()
}

// UnescapePath reverses EscapePath.
func UnescapePath(escaped string) string {
	if !strings.Contains(escaped, escapeMark) {
		return escaped
	}
	var b strings.Builder
	for len(escaped) > 0 {
		c, ok := escapedByte(escaped)
		size := len(escapeMark) + 2
		if !ok {
			c, size = escaped[0], 1
		}
		b.WriteByte(c)
		escaped = escaped[size:]
	}
	return b.String()
}

// escapedByte reads an escape at the start of s. ASCII is never escaped, so none can hide a slash.
func escapedByte(s string) (byte, bool) {
	rest, ok := strings.CutPrefix(s, escapeMark)
	if !ok || len(rest) < 2 || rest[:2] != strings.ToUpper(rest[:2]) {
		return 0, false
	}
	n, err := strconv.ParseUint(rest[:2], 16, 8)
	return byte(n), err == nil && n >= utf8.RuneSelf
}
