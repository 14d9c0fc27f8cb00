package supervisor

import (
	"cmp"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/dashback/sandbox/internal/guest/capture"
	"github.com/dashback/sandbox/internal/guest/frame"
)

const (
	// jobTick is how often jobs are looked at when nothing happens.
	jobTick = 100 * time.Millisecond
	// logRate bounds what is sent of a job's output, in bytes a second. Of a flood only the end is.
	logRate = 4 << 20
)

// job is what a session's command left running, until no process of it is left.
type job struct {
	*supervisor
	*streams
	// shell is the one that it took with it, or nil. It stays until the end, since its exit would hang up its terminal.
	shell *liveShell
	// main gives it its exit code. It is 0 once it has.
	main int
	exit frame.Exit
	// toldCode says that the worker has the exit code.
	toldCode bool

	startedAt, deadline, sendAt time.Time
	// killAt is when whatever is left gets KILL. It is zero until the job is being stopped.
	killAt time.Time
	// sent counts the bytes of output that the worker knows of.
	sent   int64
	before totals
}

// becomeJob hands the command's streams and processes to a job. All are frozen, and its own output has been sent.
func (c *command) becomeJob(run frame.Run, shell *liveShell) {
	now := time.Now()
	j := &job{
		supervisor: c.supervisor, streams: c.streams, shell: shell, exit: frame.Exit{NoCode: true},
		startedAt: now, deadline: now.Add(run.JobLifetime), before: c.cgroup.totals(c.buf),
	}
	for _, o := range j.outputs {
		*o = output{id: o.id, r: o.r, w: o.w, tail: capture.Ring{Size: run.JobOutput}}
	}
	if j.main = c.shell; !c.exit.Yielded {
		j.main = c.lastStarted()
		c.tracer.watch(j.main)
	}
	c.jobs = append(c.jobs, j)
}

// lastStarted finds the process that `$!` would name, or else the newest orphan.
func (c *command) lastStarted() int {
	rank := func(p process) int { return slices.Index([]int{1, c.shell}, p.parent) }
	last := process{parent: -1}
	for p := range c.leftovers() {
		if cmp.Or(cmp.Compare(rank(p), rank(last)), cmp.Compare(p.startedAt, last.startedAt), cmp.Compare(p.pid, last.pid)) > 0 {
			last = p
		}
	}
	return last.pid
}

func (s *supervisor) job(number uint32) *job {
	for _, j := range s.jobs {
		if j.number == number {
			return j
		}
	}
	return nil
}

func (j *job) receive(f frame.Frame) {
	switch f.Kind {
	case frame.KindStop:
		j.exit.Cause, j.killAt = cmp.Or(j.exit.Cause, frame.StoppedByWorker), time.Now()
	case frame.KindTerminate:
		j.exit.Cause = cmp.Or(j.exit.Cause, frame.StoppedByWorker)
	default:
		j.channels.receive(f)
	}
}

// watch says how soon the job needs a look.
func (j *job) watch(p *poller) time.Duration {
	j.streams.watch(p)
	if j.shell != nil {
		j.shell.watch(p, j.buf, func(r *report) {
			if r.field(fieldKind) == reportEnded {
				j.takeCode(j.shell.pid, r.code())
			}
		})
	}
	if j.unsent() || !j.killAt.IsZero() {
		return tick
	}
	return jobTick
}

func (j *job) collect(pid, code int) {
	if j.shell != nil && pid == j.shell.pid {
		j.shell.exited = true
	}
	if j.takeCode(pid, code); j.main == 0 {
		j.lookAt = time.Time{} // this may have been its last process
	}
}

func (j *job) takeCode(pid, code int) {
	if pid == j.main {
		j.main, j.exit.Code, j.exit.NoCode, j.lookAt = 0, code, false, time.Time{}
	}
}

func (j *job) unsent() bool { return j.sent < j.outputs[0].written+j.outputs[1].written }

func (j *job) sendLogs(now time.Time) {
	size := j.outputs[0].sendLog(j.route) + j.outputs[1].sendLog(j.route)
	j.sent = j.outputs[0].written + j.outputs[1].written
	j.sendAt = now.Add(max(tick, time.Duration(size)*time.Second/logRate))
}

// over says whether the job has no work left, or no more time for it.
func (j *job) over(now time.Time) bool {
	if !j.killAt.IsZero() && !now.Before(j.killAt) {
		return true
	}
	idleShell := 0
	if j.shell != nil && j.main != j.shell.pid {
		idleShell = j.shell.pid
	}
	return !signal(j.processesOf(j.number, idleShell))
}

// tendJobs does what is due for them, during commands and between them.
func (s *supervisor) tendJobs(now time.Time) {
	look := !now.Before(s.lookAt)
	for _, j := range s.jobs {
		// A worker that doesn't read must not make output pile up here.
		if j.unsent() && !now.Before(j.sendAt) && len(s.link.out) < frame.MaxBody {
			j.sendLogs(now)
		}
		if !now.Before(j.deadline) {
			j.exit.Cause = cmp.Or(j.exit.Cause, frame.StoppedByTimeout)
		}
		// A frozen job couldn't use its grace.
		if j.exit.Cause != frame.NotStopped && j.killAt.IsZero() && !s.frozen {
			j.killAt = now.Add(frame.JobGrace)
			signal(j.processesOf(j.number, 0), unix.SIGTERM, unix.SIGCONT)
		}
		look = look || !j.killAt.IsZero() && !now.Before(j.killAt)
	}
	if !look || len(s.jobs) == 0 {
		return
	}
	s.lookAt = now.Add(jobTick)
	if slices.ContainsFunc(s.jobs, func(j *job) bool { return j.over(now) }) {
		// Only a listing of frozen processes is sure to be whole.
		wasFrozen := s.frozen
		s.freeze()
		if s.endJobs(now); !wasFrozen && (len(s.jobs) > 0 || s.command != nil) {
			s.thaw()
		}
	}
	memory := s.cgroup.memory.read(s.buf)
	for _, j := range s.jobs {
		j.fifos.wakeReaders()
		j.exit.PeakMemory = max(j.exit.PeakMemory, memory)
		if j.main == 0 && !j.toldCode && !j.exit.NoCode {
			j.toldCode = true
			j.send(frame.Number(frame.KindCode, 0, j.exit.Code))
		}
	}
}

// endJobs ends those that are over. All processes are frozen.
func (s *supervisor) endJobs(now time.Time) {
	for _, j := range slices.Clone(s.jobs) {
		if j.over(now) {
			j.end(now)
			s.jobs = slices.DeleteFunc(s.jobs, func(other *job) bool { return other == j })
			if len(s.jobs) == 0 && s.command == nil && s.live != nil {
				if shell, _ := readProcess(s.live.pid); !s.surelyFrozen(shell) {
					s.endLiveShell()
				}
				s.limitDeletedFiles()
			}
		}
	}
}

func (j *job) end(now time.Time) {
	j.kill(j.number, 0)
	if j.shell != nil {
		j.endShell(j.shell)
	}
	if j.command == nil {
		j.chargeJobs()
	}
	for _, o := range j.outputs {
		o.drain(j.buf)
	}
	j.sendLogs(now)
	j.exit.Duration, j.exit.OOMKills = now.Sub(j.startedAt), j.cgroup.totals(j.buf).oomKills-j.before.oomKills
	j.send(frame.JSON(frame.KindExit, j.exit))
	j.close()
	j.jobWasKilled = j.jobWasKilled || j.exit.Code > 128 || j.exit.Cause != frame.NotStopped
}

// chargeJobs shares out among the jobs the processor time that was used since the last command.
func (s *supervisor) chargeJobs() {
	if len(s.jobs) == 0 {
		return
	}
	used := s.cgroup.totals(s.buf).cpu
	for _, j := range s.jobs {
		j.exit.CPU += (used - s.charged) / time.Duration(len(s.jobs))
	}
	s.charged = used
}
