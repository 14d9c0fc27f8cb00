package executor

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dashback/sandbox/internal/guest/frame"
)

// maxNamed bounds the lists in warnings.
const maxNamed = 5

var errNoJobs = errors.New("nothing runs between commands, so start a server and use it in one command, or end with `wait`")

// result interprets the supervisor's answer.
func (x *exchange) result(limits Limits) (Result, error) {
	exit := x.exit
	switch refused := x.refused; {
	case refused != nil && refused.BadDir:
		return Result{}, notStarted{fmt.Errorf("%.200q is %w: %.200s", x.cmd.Dir, ErrBadDir, refused.Reason)}
	case refused != nil:
		return Result{}, fmt.Errorf("%w: %.200q", ErrNotStarted, refused.Reason)
	case exit.NotExecuted != "":
		return Result{}, fmt.Errorf("%w: bash could not be executed: %.200q", ErrNotStarted, exit.NotExecuted)
	case exit.NoShell:
		return Result{}, errNoShell
	}
	r := Result{CPU: exit.CPU, PeakMemory: Size(exit.PeakMemory), Duration: exit.Duration, Snapshot: x.snapshot}
	x.finishOutput(&r, exit.Written)
	if r.End = endOf(exit.Cause); r.End == Exited {
		r.ExitCode = &exit.Code
		// Beside jobs, the kill may have been theirs.
		if exit.OOMKills > 0 && exit.Code != 0 && (!x.besideJobs || exit.Code == killedCode) {
			r.End = OutOfMemory
		}
	}
	if exit.Yielded {
		r.End, r.ExitCode = Yielded, nil
	}
	r.Warnings = warnings(exit, r.End, limits)
	if exit.LookedUp != "" {
		r.Warnings = append(r.Warnings, lookUpWarning(exit.LookedUp, x.run))
	}
	x.settleLeftovers(&r)
	if allowed := x.run.Traffic; exit.Cause == frame.StoppedByTraffic {
		r.Warnings = append(r.Warnings, fmt.Sprintf("the command was killed for passing the network limit of %s or %d connections",
			Size(allowed.Bytes), allowed.Connections))
	}
	return r, nil
}

func endOf(cause frame.Cause) End {
	switch cause {
	case frame.StoppedByTimeout:
		return TimedOut
	case frame.StoppedByWorker:
		return Cancelled
	case frame.StoppedByDisk:
		return DiskLimit
	}
	return Exited
}

// settleLeftovers keeps what the command left running as a job if that is allowed, and otherwise says why not.
func (x *exchange) settleLeftovers(r *Result) {
	if x.notYielded != nil {
		r.Warnings = append(r.Warnings, "the command did not yield: "+x.notYielded.Error())
	}
	why := errNoJobs
	if x.job != nil {
		if why = x.admit(); why == nil {
			r.Job = x.job
			return
		}
		x.job.Kill()
		x.job.Wait()
	}
	if len(x.exit.Leftovers) > 0 {
		r.Warnings = append(r.Warnings, fmt.Sprintf("background processes were killed when the command ended (%s); %v", countNames(x.exit.Leftovers), why))
	}
}

// partialResult makes a result from what arrived before the container ended.
func (x *exchange) partialResult(end End, warning string) Result {
	r := Result{End: end, Warnings: []string{warning}}
	var written [2]int64
	for i := range written {
		head, tail := x.text[i].Sizes()
		written[i] = int64(head + tail)
		// More than the head was likely written, and was still in the container.
		r.Truncated = r.Truncated || head > 0 && head == x.run.HeadSize()
	}
	x.finishOutput(&r, written)
	return r
}

func (x *exchange) finishOutput(r *Result, written [2]int64) {
	r.StdoutBytes, r.StderrBytes = written[0], written[1]
	for i, field := range []*string{&r.Stdout, &r.Stderr} {
		text, rest, cut := x.text[i].Finish(written[i])
		*field, r.Truncated = text, r.Truncated || cut
		x.emit(streams[i], rest)
	}
}

func warnings(exit frame.Exit, end End, limits Limits) []string {
	var list []string
	if exit.OOMKills > 0 && end != OutOfMemory {
		list = append(list, fmt.Sprintf("a process was killed because the memory limit of %s was reached", limits.Memory))
	}
	if temp := Size(exit.TempBytes); temp > limits.Memory/4 {
		list = append(list, fmt.Sprintf("files in /tmp and the other temporary folders took %s of the memory; put large files in the workspace", temp))
	}
	if exit.TempDeleted {
		list = append(list, "the files in /tmp and the other temporary folders had taken all the memory, and were deleted before this command")
	}
	if exit.ForksRefused > 0 {
		list = append(list, fmt.Sprintf("the limit of %d processes and threads was reached, so some could not start; run fewer at once", limits.PIDs))
	}
	for _, dir := range []string{"/tmp", "/var/tmp", "/dev/shm", "/home/agent", "/home/agent/.cache"} {
		if slices.Contains(exit.Full, dir) {
			list = append(list, fmt.Sprintf("%s filled up: it holds %s; put large files in the workspace", dir, limits.Tmpfs))
		}
	}
	if exit.FolderDeleted {
		list = append(list, "the shell's current folder has been deleted; `cd` to another by its full path, such as "+frame.Workspace)
	}
	if exit.SnapshotTooLarge {
		list = append(list, fmt.Sprintf(
			"the shell's variables and functions come to over %s, so its state isn't saved and a new shell would start from an earlier one; unset the large ones",
			Size(frame.MaxSnapshot)))
	}
	return list
}

// lookUpWarning says why a host could not be found.
func lookUpWarning(host string, run frame.Run) string {
	why := "the command has no network, so nothing can be downloaded or installed from a registry"
	if len(run.Ports) > 0 || run.Traffic != (frame.Traffic{}) {
		why = "the sandbox has no DNS, and reaches only the API or the proxy that its environment names"
	}
	return fmt.Sprintf("the host %.80q could not be looked up: %s", host, why)
}

// countNames sums up process names, which the command chose.
func countNames(names []string) string {
	counts := map[string]int{}
	for _, name := range names {
		counts[fmt.Sprintf("%.16q", name)]++
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		if len(parts) == maxNamed {
			parts = append(parts, "and more")
			break
		}
		if n := counts[name]; n > 1 {
			name = fmt.Sprintf("%d of %s", n, name)
		}
		parts = append(parts, name)
	}
	return strings.Join(parts, ", ")
}
