package enqueue

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"regexp"
	"strings"

	"github.com/dashback/sandbox/internal/testkit/testenv"
	"github.com/dashback/sandbox/tasks"
)

func testWatch(u user) {
	u.run("--id", "first", "--user", "ann", "touch $'a\\nb'").want(u.T, 0, "", "")
	past := u.sub("watch", "--all", "--no-follow")
	if !regexp.MustCompile(`\A[\d :-]+created   a\\\S+b  \(first, user ann\)\n\z`).MatchString(past.stdout) || past.code != 0 {
		u.Fatalf("got %+v", past)
	}
	_, cursor, _ := strings.Cut(strings.TrimSpace(past.stderr), "--after ")

	ctx, interrupt := context.WithCancel(u.Context())
	defer interrupt()
	output, stdout := io.Pipe()
	var stderr bytes.Buffer
	exit := make(chan int, 1)
	go func() {
		defer stdout.Close()
		exit <- Main(ctx, append([]string{"watch", "--json", "--after", cursor}, u.flags...), Console{Stdout: stdout, Stderr: &stderr})
	}()
	var event tasks.ChangeEvent
	lines := bufio.NewScanner(output)
	for _, name := range []string{"second", "third"} {
		u.run("touch", name).want(u.T, 0, "", "")
		if !lines.Scan() || json.Unmarshal(lines.Bytes(), &event) != nil || event.Path != name {
			u.Fatalf("got %q, want an event for %s", lines.Text(), name)
		}
	}
	interrupt()
	if code := testenv.Receive(u, exit, "the end of watch"); code != exitCancelled || !strings.Contains(stderr.String(), "--after "+event.Cursor) {
		u.Errorf("got exit %d and %q", code, stderr.String())
	}
	u.sub("watch", "--no-follow").want(u.T, 0, "", "--after "+event.Cursor)
	u.sub("watch", "--after", "nonsense").want(u.T, exitFailed, "", "cursor")
	if since, until := u.sub("history", "--since", "1h").stdout, u.sub("history", "--until", "1h").stdout; !strings.Contains(since, "first") || strings.Contains(until, "first") {
		u.Errorf("the last hour has %q, and the time before it %q", since, until)
	}
}
