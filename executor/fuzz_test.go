package executor

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"testing/iotest"
	"time"
	"unicode/utf8"

	"github.com/dashback/sandbox/internal/guest/frame"
)

const fuzzOutput = 16

type discardConn struct{ net.Conn }

func (discardConn) Write(p []byte) (int, error)      { return len(p), nil }
func (discardConn) SetWriteDeadline(time.Time) error { return nil }

// replay plays a container's output to a running command, and says why the reader stopped.
func replay(t *testing.T, output []byte, o Options) (*exchange, error) {
	c := &container{conn: discardConn{}, frames: iotest.HalfReader(bytes.NewReader(output))}
	cmd := Command{MaxOutput: fuzzOutput, Listen: listeners{80: func(ctx context.Context, _ net.Conn) { <-ctx.Done() }}}
	run, err := cmd.encode(o)
	must(t, err)
	x := begin(t.Context(), c, cmd, run)
	defer x.channels.close()
	defer c.jobs.loseAll()
	return x, c.read()
}

func encode(frames ...frame.Frame) (b []byte) {
	for _, f := range frames {
		b = f.Append(b)
	}
	return b
}

func violations() map[string][]byte {
	started := frame.Frame{Kind: frame.KindStarted}
	head := frame.Frame{Kind: frame.KindHead, ID: frame.Stdout, Body: []byte("12345")}
	tail := frame.Frame{Kind: frame.KindTail, ID: frame.Stderr, Body: []byte("12345")}
	open := frame.Number(frame.KindOpen, frame.FirstConn, 80)
	data := frame.Frame{Kind: frame.KindData, ID: frame.Stdin, Body: make([]byte, frame.MaxBody)}
	snapshot := frame.Frame{Kind: frame.KindSnapshot, Body: make([]byte, frame.MaxBody)}
	crowd := []frame.Frame{started}
	for i := range uint32(frame.MaxConns + 1) {
		crowd = append(crowd, frame.Number(frame.KindOpen, frame.FirstConn+i, 80))
	}
	return map[string][]byte{
		"a result with no start":       encode(frame.JSON(frame.KindExit, frame.Exit{})),
		"retiring after a start":       encode(started, frame.Frame{Kind: frame.KindRetire}),
		"refusing after a start":       encode(started, frame.JSON(frame.KindRefused, frame.Refused{})),
		"too long a head":              encode(started, head, head),
		"too long a tail":              encode(started, tail, tail),
		"a third stream":               encode(started, frame.Frame{Kind: frame.KindHead, ID: 3}),
		"an impossible exit code":      encode(started, frame.JSON(frame.KindExit, frame.Exit{Code: -1})),
		"less written than sent":       encode(started, head, frame.JSON(frame.KindExit, frame.Exit{})),
		"a port that isn't served":     encode(started, frame.Number(frame.KindOpen, frame.FirstConn, 81)),
		"one connection twice":         encode(started, open, open),
		"too many connections":         encode(crowd...),
		"data past the window":         encode(started, data, data, data),
		"credit that wasn't earned":    encode(started, open, frame.Number(frame.KindAck, frame.FirstConn, 1)),
		"a snapshot with no start":     encode(snapshot),
		"too large a snapshot":         append(encode(started), bytes.Repeat(encode(snapshot), frame.MaxSnapshot/frame.MaxBody+1)...),
		"a snapshot without a session": encode(started, snapshot),
		"no shell without a session":   encode(started, frame.JSON(frame.KindExit, frame.Exit{NoShell: true})),
		"a job without a session":      encode(started, frame.JSON(frame.KindExit, frame.Exit{Job: true})),
		"a yield without a job":        encode(started, frame.JSON(frame.KindExit, frame.Exit{Yielded: true})),
		"a log before a job":           encode(started, frame.Frame{Kind: frame.KindLog, ID: frame.Stdout, Body: make([]byte, 9)}),
		"open files unasked":           encode(started, frame.Frame{Kind: frame.KindOpenFile}),
		"a huge frame":                 append(encode(started), byte(frame.KindHead), 0, 0, 0, 1, 255, 255, 255, 255),
	}
}

func TestSupervisorThatBreaksTheProtocolIsNotBelieved(t *testing.T) {
	for name, output := range violations() {
		for _, session := range []bool{false, !strings.HasSuffix(name, "without a session")} {
			x, err := replay(t, output, Options{Session: session})
			if closed(x.done) || errors.Is(err, io.EOF) || errors.Is(err, errRetired) {
				t.Errorf("%s was accepted: %v", name, err)
			}
		}
	}
}

func FuzzContainerOutput(f *testing.F) {
	for _, output := range violations() {
		f.Add(output[:min(len(output), 1000)], false)
	}
	f.Add(encode(frame.Frame{Kind: frame.KindStarted}, frame.Frame{Kind: frame.KindHead, ID: frame.Stdout, Body: []byte("h\xe2")},
		frame.JSON(frame.KindExit, frame.Exit{Code: 1, Written: [2]int64{99, 0}, OOMKills: 1, Leftovers: []string{"\n"}, Full: []string{"/tmp"}})), false)
	f.Add(encode(frame.Frame{Kind: frame.KindStarted}, frame.Frame{Kind: frame.KindSnapshot, Body: []byte("\xff\x00")},
		frame.JSON(frame.KindExit, frame.Exit{FolderDeleted: true, SnapshotTooLarge: true})), true)
	f.Fuzz(func(t *testing.T, output []byte, session bool) {
		x, _ := replay(t, output, Options{Session: session})
		var r Result
		if closed(x.done) {
			r, _ = x.result(Limits{})
		} else {
			r = x.partialResult(TimedOut, "")
		}
		const marker = 50
		warnings := strings.Join(r.Warnings, "")
		if !utf8.ValidString(r.Stdout) || !utf8.ValidString(r.Stderr) || max(len(r.Stdout), len(r.Stderr)) > 3*fuzzOutput+marker ||
			len(warnings) > 3000 || strings.Contains(warnings, "\n") || r.ExitCode != nil && uint(*r.ExitCode) > 255 ||
			len(r.Snapshot) > frame.MaxSnapshot || r.Snapshot != nil && !session {
			t.Error(describe(r))
		}
	})
}
