package client

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/dashback/sandbox/tasks"
)

// outputReader passes on a command's output: first what the worker streams, then the rest from the
// reply. A nil one does nothing.
type outputReader struct {
	key  string
	emit func(tasks.Chunk)

	next           int64
	attempt        int
	stdout, stderr strings.Builder
}

// read passes on the new chunks. A failure loses nothing, since the reply has them too.
func (r *outputReader) read(ctx context.Context, c *Client) {
	if r == nil {
		return
	}
	from := r.next
	items, _ := interruptible(ctx, c, func(ctx context.Context) ([]string, error) {
		return c.rdb.LRange(ctx, r.key, from, -1).Result()
	})
	for _, item := range items {
		r.next++
		var chunk tasks.Chunk
		if json.Unmarshal([]byte(item), &chunk) != nil || chunk.Attempt < r.attempt {
			continue
		}
		if chunk.Attempt > r.attempt {
			r.startOver(chunk.Attempt)
		}
		r.pass(chunk.Stream, chunk.Text)
	}
}

func (r *outputReader) finish(reply *tasks.Reply) {
	if r == nil {
		return
	}
	if reply.Attempts != r.attempt || !strings.HasPrefix(reply.Stdout, r.stdout.String()) || !strings.HasPrefix(reply.Stderr, r.stderr.String()) {
		r.startOver(max(reply.Attempts, r.attempt+1))
	}
	r.pass("stdout", reply.Stdout[r.stdout.Len():])
	r.pass("stderr", reply.Stderr[r.stderr.Len():])
}

func (r *outputReader) startOver(attempt int) {
	r.attempt = attempt
	r.stdout.Reset()
	r.stderr.Reset()
}

func (r *outputReader) pass(stream, text string) {
	switch {
	case text == "":
		return
	case stream == "stdout":
		r.stdout.WriteString(text)
	case stream == "stderr":
		r.stderr.WriteString(text)
	default:
		return
	}
	r.emit(tasks.Chunk{Attempt: r.attempt, Stream: stream, Text: text})
}
