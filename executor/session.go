package executor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"

	"github.com/dashback/sandbox/internal/guest/frame"
)

// errNoShell means that the command wasn't started, because the session's shell had ended.
var errNoShell = errors.New("the session's shell ended first")

// roomForShell is the memory that a session's temporary files must leave, or not even `rm` could start.
const roomForShell = 16 * MiB

// shellName matches the variables that a running bash can export.
var shellName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// Alive says whether the sandbox still has its container, on its folder. It makes no call to the engine.
func (s *Sandbox) Alive() bool {
	c := s.container
	if c == nil || closed(c.gone) {
		return false
	}
	folder, err := os.Lstat(s.dir)
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	return err == nil && !c.retiring && os.SameFile(c.folder, folder)
}

// prepareSession refuses a session that can't be served, and otherwise ends its folder's warm container.
func (p *Pool) prepareSession(s *Sandbox) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case s.options.Ephemeral:
		return errors.New("a session's container can't be ephemeral or on a bridge")
	case !s.profile.image.sessions:
		return ErrNoSessions
	}
	p.dropWarm(s.dir)
	return nil
}

// runInSession tries the live shell, then a new one from the snapshot, and last a new one without it.
func (s *Sandbox) runInSession(ctx context.Context, cmd Command, run frame.Run) (r Result, err error) {
	c := s.container
	if !c.sessions {
		return Result{}, notStarted{ErrNoSessions}
	}
	run.TempLimit = int64(c.profile.Limits.Memory - roomForShell)
	var warnings []string
	if s.shellIn != nil && s.shellIn != c {
		warnings = append(warnings, "the session's container was lost, so its temporary files are gone")
	}
	err = errNoShell
	if s.shellIn == c && !s.shellOutdated {
		r, err = s.attempt(ctx, cmd, run)
	}
	if run.NewShell = true; errors.Is(err, errNoShell) {
		r, err = s.attempt(ctx, cmd, run)
	}
	if errors.Is(err, errNoShell) && len(cmd.Snapshot) > 0 {
		cmd.Snapshot = nil
		warnings = append(warnings, "the shell's saved state could not be loaded, so the command ran in a fresh shell at the top of the workspace")
		r, err = s.attempt(ctx, cmd, run)
	}
	if errors.Is(err, errNoShell) {
		return Result{}, fmt.Errorf("%w: %w", ErrNotStarted, err)
	}
	if err == nil {
		s.shellIn, s.shellOutdated = c, false
		r.Warnings = append(warnings, r.Warnings...)
	}
	return r, err
}

func checkForSession(cmd Command) error {
	if Size(len(cmd.Snapshot)) > frame.MaxSnapshot {
		return fmt.Errorf("%w: the snapshot is over %s", ErrBadCommand, Size(frame.MaxSnapshot))
	}
	for name := range cmd.Env {
		if !shellName.MatchString(name) {
			return fmt.Errorf("%w: in a session, a variable's name must be one that bash accepts, and %.100q isn't", ErrBadCommand, name)
		}
	}
	return nil
}
