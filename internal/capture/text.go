package capture

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// Text joins a stream's head and tail into valid UTF-8. Each invalid byte becomes U+FFFD.
type Text struct {
	text strings.Builder
	// partial is the start of a character that the head has not yet finished.
	partial []byte
	head    int
	tail    []byte
}

// AddHead takes the next bytes of the head, and returns the text that they add.
func (t *Text) AddHead(p []byte) string {
	t.head += len(p)
	if len(t.partial) > 0 {
		p = append(t.partial, p...)
	}
	whole := len(p) - unfinished(p)
	t.partial = append([]byte(nil), p[whole:]...)
	return t.add(p[:whole])
}

// AddTail takes the next bytes of the tail.
func (t *Text) AddTail(p []byte) { t.tail = append(t.tail, p...) }

// Sizes counts the bytes given to AddHead and to AddTail.
func (t *Text) Sizes() (head, tail int) { return t.head, len(t.tail) }

// Finish completes the text of a stream that was written bytes long. If nothing was left out, rest is
// the text that follows what AddHead returned.
func (t *Text) Finish(written int64) (text, rest string, cut bool) {
	missing := written - int64(t.head+len(t.tail))
	if missing <= 0 {
		rest = t.add(append(t.partial, t.tail...))
		return t.text.String(), rest, false
	}
	torn := 0
	for torn < min(len(t.tail), utf8.UTFMax-1) && !utf8.RuneStart(t.tail[torn]) {
		torn++
	}
	fmt.Fprintf(&t.text, "\n[... %d bytes omitted ...]\n", missing+int64(len(t.partial)+torn))
	t.add(t.tail[torn:])
	return t.text.String(), "", true
}

func (t *Text) add(p []byte) string {
	start := t.text.Len()
	if utf8.Valid(p) {
		t.text.Write(p)
	} else {
		for _, r := range string(p) {
			t.text.WriteRune(r)
		}
	}
	return t.text.String()[start:]
}

// unfinished counts the bytes at the end of p that more bytes could make into a character.
func unfinished(p []byte) int {
	for n := 1; n < utf8.UTFMax && n <= len(p); n++ {
		if end := p[len(p)-n:]; utf8.RuneStart(end[0]) {
			if utf8.FullRune(end) {
				return 0
			}
			return n
		}
	}
	return 0
}
