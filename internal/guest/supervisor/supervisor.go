// Package supervisor is PID 1 of a sandbox container. It runs one command at a time, and leaves the
// container as it found it. In a session it keeps one bash between commands, frozen, with its jobs and the
// temporary files.
//
// It is one loop around poll, on one thread. The container's process limit counts threads, and Go
// aborts when it can't start one, so nothing here may need a new thread while a command runs.
package supervisor

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"time"

	"golang.org/x/sys/unix"

	"github.com/dashback/sandbox/internal/guest/frame"
)

const workspace = frame.Workspace

// largeRun is the size of a command after which memory is handed back at once.
const largeRun = 64 << 10

type supervisor struct {
	link    *link
	self    *self
	cgroup  cgroup
	scratch []scratch
	env     []string
	// root is the workspace, and null is /dev/null.
	root, null int
	// resolver receives DNS queries, or is -1.
	resolver int
	// buf serves every read whose bytes are used at once.
	buf []byte

	poller poller
	// command is nil between commands.
	command   *command
	listeners listeners
	disk      *diskWatch
	// paused says that the processes were stopped for a scan of the disk.
	paused bool
	session
}

// Serve runs commands until the worker hangs up, or the container is no longer fit for one. It must be
// called on the main thread.
func Serve() error {
	// Anywhere else, killing every other process would be a disaster.
	if os.Getpid() != 1 {
		return errors.New("this program only runs as PID 1 of a container that a worker started")
	}
	slowSysmon()
	s, err := newSupervisor()
	if err != nil {
		return err
	}
	if err := s.serve(); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func newSupervisor() (*supervisor, error) {
	s := &supervisor{env: os.Environ(), cgroup: openCgroup("/sys/fs/cgroup"), buf: make([]byte, frame.MaxBody)}
	s.listeners, s.disk, s.tracer, s.marks = listeners{}, unwatched(), newTracer(), findMarks()
	var err error
	if s.self, err = protect(); err != nil {
		return nil, err
	}
	if s.scratch, err = openScratch(); err != nil {
		return nil, err
	}
	s.resolver = openResolver()
	if s.root, err = openDir(unix.AT_FDCWD, workspace); err != nil {
		return nil, fmt.Errorf("open %s: %w", workspace, err)
	}
	if s.null, err = unix.Open(os.DevNull, unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
		return nil, fmt.Errorf("open %s: %w", os.DevNull, err)
	}
	if s.link, err = newLink(); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *supervisor) serve() error {
	for {
		f, err := s.await()
		if err != nil {
			return err
		}
		// Any other is about a command that has ended.
		switch f.Kind {
		case frame.KindSnapshot:
			s.snapshot = bytes.Clone(f.Body)
		case frame.KindFreeze:
			s.freezeForWorker()
		case frame.KindThaw:
			err = s.thawForWorker(f)
		case frame.KindRun:
			err = s.run(f)
		}
		if err != nil {
			return err
		}
	}
}

// await looks after the jobs until a frame comes that isn't for one of them.
func (s *supervisor) await() (frame.Frame, error) {
	for len(s.jobs) > 0 {
		if f, ok, err := s.next(); ok || err != nil {
			return f, err
		}
		if s.tendJobs(time.Now()); len(s.jobs) == 0 {
			break
		}
		if err := errors.Join(s.link.flush(), s.wait(jobTick)); err != nil {
			return frame.Frame{}, err
		}
		s.reap(unix.WNOHANG)
		s.guardDisk(time.Now())
	}
	s.listeners.close()
	s.watchDisk(unwatched())
	if err := s.link.drain(); err != nil {
		return frame.Frame{}, err
	}
	return s.link.await(s.buf)
}

// next is the link's, but hands jobs their frames.
func (s *supervisor) next() (frame.Frame, bool, error) {
	for {
		f, ok, err := s.link.next()
		j := s.job(f.Command)
		if !ok || j == nil {
			return f, ok, err
		}
		j.receive(f)
	}
}

// wait sleeps until something happens, for no longer than limit, and moves the bytes that are ready.
func (s *supervisor) wait(limit time.Duration) (err error) {
	p := &s.poller
	p.add(s.link.r, unix.POLLIN, func() { err = s.link.fill(s.buf) })
	if len(s.link.out) > 0 {
		p.add(s.link.w, unix.POLLOUT, nil)
	}
	for _, j := range s.jobs {
		limit = min(limit, j.watch(p))
	}
	s.watchListeners(p)
	p.add(s.resolver, unix.POLLIN, func() { s.refuseLookUp() })
	if s.disk.watch(p); s.disk.busy() {
		limit = 0
	}
	return errors.Join(p.wait(limit), err)
}

// run ends in io.EOF if the container is no longer fit for a command.
func (s *supervisor) run(f frame.Frame) error {
	var run frame.Run
	if err := json.Unmarshal(f.Body, &run); err != nil {
		return fmt.Errorf("decode a command: %w", err)
	}
	if err := s.execute(f.Command, run); err != nil {
		return err
	}
	s.snapshot = nil
	// The result leaves first, so that cleaning up delays nobody.
	if err := s.link.drain(); err != nil {
		return err
	}
	if err := s.clean(run); err != nil {
		s.link.send(frame.Frame{Kind: frame.KindRetire, Body: []byte(err.Error())})
		return cmp.Or(s.link.drain(), io.EOF)
	}
	if len(f.Body) > largeRun || s.link.shrink() {
		debug.FreeOSMemory()
		s.self.resetPeak()
	}
	return nil
}

// clean undoes what a command left behind, or says why that takes a new container.
func (s *supervisor) clean(run frame.Run) error {
	if run.Session {
		s.limitDeletedFiles()
		return nil // the container serves no one else
	}
	for _, dir := range s.scratch {
		if err := dir.wipe(s.buf); err != nil {
			return fmt.Errorf("wipe %s: %w", dir.path, err)
		}
	}
	for s.refuseLookUp() { // or the next command would be taken for their sender
	}
	if hasIPC() {
		return errors.New("System V IPC objects were left")
	}
	if s.self.changed() {
		return errors.New("the supervisor's limits or scheduling were changed")
	}
	return nil
}
