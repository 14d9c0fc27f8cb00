package executor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/dashback/sandbox/internal/guest/capture"
	"github.com/dashback/sandbox/internal/guest/frame"
)

// The supervisor is given this long to act, and then its container is destroyed.
const (
	startTimeout = 20 * time.Second
	timeoutGrace = time.Second
	cancelGrace  = 500 * time.Millisecond
)

var errImpossible = errors.New("an impossible result")

var streams = [2]Stream{Stdout, Stderr}

// exchange is the worker's side of one command. The container's reader fills it in, trusting nothing,
// and Run looks only after done or the container's gone is closed.
type exchange struct {
	container *container
	cmd       Command
	run       frame.Run
	channels  *channels
	sentAt    time.Time

	started, done chan struct{}
	text          [2]capture.Text
	snapshot      []byte
	refused       *frame.Refused
	exit          frame.Exit

	// number is 0 without a session. job is what the command has become.
	number     uint32
	job        *Job
	besideJobs bool
	// admitted says that it may become one, and notYielded why it didn't when it was time to.
	admitted   bool
	notYielded error
}

// begin sends the command in the background, so that a container that doesn't read can't block Run.
func begin(ctx context.Context, c *container, cmd Command, run frame.Run) *exchange {
	x := &exchange{container: c, cmd: cmd, run: run, sentAt: time.Now(), started: make(chan struct{}), done: make(chan struct{})}
	if run.Session {
		c.commands++
		x.number, x.besideJobs = c.commands, c.jobs.any()
		c.thawedAt.Store(nil)
	}
	// A job keeps this function, and mustn't keep the command's output with it.
	number := x.number
	x.channels = newChannels(ctx, func(f frame.Frame) { f.Command = number; c.send(f) }, cmd.Listen)
	c.current.Store(x)
	x.channels.wg.Go(func() {
		if run.NewShell && len(cmd.Snapshot) > 0 {
			c.send(frame.Frame{Kind: frame.KindSnapshot, Body: cmd.Snapshot})
		}
		x.channels.send(frame.JSON(frame.KindRun, run))
		if run.Stdin {
			x.channels.feed(cmd.Stdin, cmd.inputStaysOpen())
		}
	})
	return x
}

// await returns when the command is answered, the container is gone, or the supervisor is overdue.
// In the last case it says what the supervisor failed to do, unless that was to start the command.
func (x *exchange) await(ctx context.Context) (overdue End) {
	// Processes that must be frozen or killed one by one take longer.
	var slack time.Duration
	if x.besideJobs {
		slack = frame.FreezeTime
	}
	timer := time.NewTimer(startTimeout)
	defer timer.Stop()
	started, cancelled := x.started, ctx.Done()
	var yield <-chan time.Time
	for {
		select {
		case <-x.done:
			return ""
		case <-x.container.gone:
			return ""
		case <-timer.C:
			return overdue
		case <-started:
			if started = nil; overdue == "" {
				overdue = TimedOut
				timer.Reset(x.run.Timeout + timeoutGrace + slack)
			}
			if terms := x.cmd.Job; terms != nil && terms.Yield > 0 {
				yield = time.After(terms.Yield)
			}
		case <-yield:
			if x.notYielded = x.admit(); x.notYielded == nil {
				x.tell(frame.KindYield)
				timer.Reset(timeoutGrace + frame.FreezeTime)
			}
		case <-cancelled:
			cancelled, overdue = nil, Cancelled
			timer.Reset(cancelGrace + slack)
		}
		// A Stop must not overtake its Run.
		if started == nil && overdue == Cancelled {
			yield = nil
			x.tell(frame.KindStop)
		}
	}
}

func (x *exchange) tell(kind frame.Kind) {
	x.channels.wg.Go(func() { x.channels.send(frame.Frame{Kind: kind}) })
}

// admit asks whether the command may become a job.
func (x *exchange) admit() (err error) {
	switch terms := x.cmd.Job; {
	case terms == nil:
		return errNoJobs
	case !x.admitted && terms.Admit != nil:
		err = terms.Admit()
	}
	x.admitted = err == nil
	return err
}

func (x *exchange) receive(f frame.Frame) error {
	if !closed(x.started) {
		switch f.Kind {
		case frame.KindStarted:
			close(x.started)
			return nil
		case frame.KindRefused:
			x.refused = &frame.Refused{}
			return x.end(json.Unmarshal(f.Body, x.refused))
		}
		return fmt.Errorf("frame of kind %d before the command started", f.Kind)
	}
	switch f.Kind {
	case frame.KindHead, frame.KindTail:
		return x.output(f)
	case frame.KindSnapshot:
		if !x.run.Session || len(x.snapshot)+len(f.Body) > frame.MaxSnapshot {
			return errors.New("more of a snapshot than was allowed")
		}
		x.snapshot = append(x.snapshot, f.Body...)
		return nil
	case frame.KindExit:
		return x.end(x.takeExit(f.Body))
	}
	return x.channels.receive(f)
}

func (x *exchange) end(err error) error {
	if err == nil {
		x.container.current.Store(nil)
		close(x.done)
	}
	return err
}

func (x *exchange) output(f frame.Frame) error {
	if f.ID != frame.Stdout && f.ID != frame.Stderr {
		return fmt.Errorf("output on stream %d", f.ID)
	}
	i := f.ID - frame.Stdout
	head, tail := x.text[i].Sizes()
	switch {
	case f.Kind == frame.KindHead && head+len(f.Body) <= x.run.HeadSize():
		x.emit(streams[i], x.text[i].AddHead(f.Body))
	case f.Kind == frame.KindTail && tail+len(f.Body) <= x.run.MaxOutput-x.run.HeadSize():
		x.text[i].AddTail(f.Body)
	default:
		return errors.New("more output than was allowed")
	}
	return nil
}

func (x *exchange) emit(stream Stream, text string) {
	if text != "" && x.cmd.OnOutput != nil {
		x.cmd.OnOutput(stream, text)
	}
}

func decodeExit(body []byte) (exit frame.Exit, err error) {
	if err := json.Unmarshal(body, &exit); err != nil {
		return exit, err
	}
	if uint(exit.Code) > 255 || exit.Cause < frame.NotStopped || exit.Cause > frame.StoppedByTraffic ||
		exit.Duration < 0 || exit.CPU < 0 || exit.PeakMemory < 0 {
		return exit, errImpossible
	}
	return exit, nil
}

func (x *exchange) takeExit(body []byte) error {
	exit, err := decodeExit(body)
	if err != nil {
		return err
	}
	possible := (x.run.Session || !exit.NoShell && !exit.FolderDeleted && !exit.SnapshotTooLarge && !exit.Job) &&
		(exit.Job || !exit.Yielded) && (!exit.Job || exit.Cause == frame.NotStopped && !exit.NoShell && exit.NotExecuted == "")
	for i, written := range exit.Written {
		head, tail := x.text[i].Sizes()
		possible = possible && written >= int64(head+tail)
	}
	if !possible {
		return errImpossible
	}
	if x.exit = exit; exit.Job {
		x.job = x.becomeJob()
	}
	return nil
}
