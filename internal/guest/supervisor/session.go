package supervisor

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/dashback/sandbox/internal/guest/frame"
)

// commandLines have the live shell run one command on its own streams.
//
// The command's text comes over the socket, so no syntax error can swallow what follows. The subscript makes
// line numbers count from its start. `&&` keeps the exit code from `set -e` and an ERR trap, which still act
// inside, since eval is called through `builtin`. Closing the input first makes bash save the socket as
// descriptor 10, whatever else is open. The end has a line of its own, since some errors drop the rest of one.
const commandLines = `__dashback_running=y; { \__dashback_begin %d && ((1)); ` +
	`\builtin eval -- "${__dashback_command[LINENO=1,0]}" && { ((1)); } 2>/dev/null; } <&- %s
\__dashback_end "$?"
`

// maxDeletedBytes is how much of deleted files a shell may hold open between commands, when
// nothing counts it against the workspace's limit.
const maxDeletedBytes = 16 << 20

// session is what lasts between a session's commands.
type session struct {
	// live is its shell, or nil. snapshot is what the next Run's new shell starts from.
	live     *liveShell
	snapshot []byte
	lastCode int

	jobs []*job
	// lookAt is when to look for jobs that are over.
	lookAt time.Time
	// jobWasKilled says that the shell is yet to announce it.
	jobWasKilled bool
	// charged is the processor time that commands and jobs have been charged with.
	charged time.Duration

	marks  marks
	tracer tracer
	frozen bool
}

// inSession is what a command has besides, when it runs in the live shell.
type inSession struct {
	// request is sent once the shell has opened the streams.
	request string
	opened  bool
	// yielding says that the worker wants it to become a job.
	yielding bool
	// last is the shell's report after the command, if it made one.
	last *report
}

func (s *supervisor) endShell(l *liveShell) {
	for !l.exited {
		_ = unix.Kill(l.pid, unix.SIGKILL)
		nap(settlePeriod)
		s.reap(unix.WNOHANG)
	}
	l.close()
}

func (s *supervisor) endLiveShell() {
	if s.live != nil {
		s.endShell(s.live)
		s.live = nil
	}
}

// startInSession gives the command to the live shell, or to a new one.
func (c *command) startInSession(run frame.Run) (err error) {
	if run.NewShell {
		if c.live, err = c.startLiveShell(c.snapshot); err != nil {
			return err
		}
	}
	// The announcement goes to the shell's own output, and not to this command's.
	if c.jobWasKilled {
		c.live.run("\\builtin jobs\n")
	}
	c.jobWasKilled = false
	c.shell, c.request = c.live.pid, request(run, c.lastCode)
	c.marks.set(c.shell, c.number)
	redirections := "<%s >|%s 2>|%s"
	if run.TTY { // The shell leads a session that has no terminal, so opening one makes it that session's.
		redirections = "<>%s 1<>%s 2<>%s"
	}
	c.live.run(fmt.Sprintf(commandLines, len(c.request), fmt.Sprintf(redirections, c.paths[0], c.paths[1], c.paths[2])))
	c.thaw()
	_ = unix.Kill(c.shell, unix.SIGCONT) // a job may have stopped it
	return nil
}

// request is the bash source that prepares a command.
func request(run frame.Run, lastCode int) string {
	var b strings.Builder
	fmt.Fprintf(&b, "__dashback_status=%d __dashback_command=%s\n", lastCode, quote(string(run.Script)))
	if len(run.Dir) > 0 {
		fmt.Fprintf(&b, "\\__dashback_visit %s\n", quote(workspace+"/"+string(run.Dir)))
	}
	if run.TTY {
		b.WriteString("\\__dashback_terminal\n")
	}
	for _, entry := range run.Env {
		name, value, _ := strings.Cut(string(entry), "=")
		fmt.Fprintf(&b, "\\__dashback_export %s %s\n", quote(name), quote(value))
	}
	return b.String()
}

func (c *command) handleReport(r *report) {
	switch kind := r.field(fieldKind); {
	case kind == reportFresh && c.live.fresh == nil:
		c.live.fresh = r
		c.live.unlinkScript()
	case kind == reportOpened && !c.opened:
		c.opened = true
		c.fifos.unlink()
		c.closeStdin()
		c.live.send(c.request)
	case kind == reportExiting:
		c.last = r
	case kind == reportEnded:
		c.last = r
		c.end(r.code())
	}
}

// endInSession freezes all processes. The command's are killed if it was stopped, and otherwise left for a job.
// It returns the shell if that job is to have it. It trusts nothing of the shell, which a command may have replaced.
func (c *command) endInSession(run frame.Run) (jobShell *liveShell) {
	l := c.live
	if c.exit.Cause != frame.NotStopped && len(c.jobs) == 0 {
		c.killAll() // quicker, when there are many
	}
	c.freeze()
	for more := true; more; {
		more = l.read(c.buf, c.handleReport)
	}
	c.endJobs(time.Now())

	stopped := !c.opened || c.exit.Cause != frame.NotStopped
	c.exit.NoShell = !c.opened && c.exit.Cause == frame.NotStopped
	c.exit.Yielded = !stopped && !c.ended
	if stopped {
		c.kill(c.number, c.shell)
	} else {
		c.nameLeftovers()
		c.exit.Job = c.exit.Yielded || c.exit.Leftovers != nil
	}
	shell, alive := readProcess(c.shell)
	if alive && !l.exited {
		c.childrenCPU, l.cpu = c.childrenCPU+shell.cpu-l.cpu, shell.cpu
	}
	switch {
	case c.exit.Yielded || c.exit.Job && run.TTY:
		jobShell, c.live = l, nil
	case stopped || run.TTY || !c.surelyFrozen(shell):
		c.endLiveShell()
	}
	if c.opened {
		c.lastCode = c.exit.Code
		c.exit.PeakMemory = max(c.exit.PeakMemory, c.cgroup.memory.read(c.buf))
		c.sendSnapshot(l.fresh, run.SnapshotSum)
	}
	return jobShell
}

func (s *supervisor) surelyFrozen(shell process) bool {
	return s.tracer.holds(shell.pid) && shell.threads == 1
}

// limitDeletedFiles ends a shell that holds too much of them.
func (s *supervisor) limitDeletedFiles() {
	if s.live != nil && holdsDeletedFiles(s.root, s.live.pid, maxDeletedBytes) {
		s.endLiveShell()
	}
}

// sendSnapshot sends it unless the worker has it.
func (c *command) sendSnapshot(fresh *report, workersSum uint64) {
	if c.last == nil || fresh == nil || c.discarded() {
		return
	}
	c.exit.FolderDeleted = c.last.field(fieldDeleted) != ""
	state := snapshot(fresh, c.last)
	c.exit.SnapshotTooLarge = c.last.size > maxReport || len(state) > frame.MaxSnapshot
	if !c.exit.SnapshotTooLarge && frame.Sum(state) != cmp.Or(workersSum, frame.Sum([]byte(snapshotHeader))) {
		c.sendBytes(frame.KindSnapshot, 0, state)
	}
}
