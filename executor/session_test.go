package executor

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dashback/sandbox/internal/guest/frame"
	"github.com/dashback/sandbox/internal/testkit/testenv"
)

// session keeps a sandbox and the last snapshot, as a worker does.
type session struct {
	*company
	sandbox  *Sandbox
	snapshot []byte
}

func newSession(t testing.TB, p *Pool) *session {
	s := &session{company: newCompany(t, p)}
	s.options.Session = true
	s.sandbox = s.acquire()
	t.Cleanup(func() { s.sandbox.Release() })
	return s
}

func (s *session) run(cmd Command) Result {
	s.t.Helper()
	cmd.Timeout, cmd.Snapshot = cmp.Or(cmd.Timeout, hang), s.snapshot
	r, err := s.sandbox.Run(s.t.Context(), cmd)
	must(s.t, err)
	if r.Snapshot != nil {
		s.snapshot = r.Snapshot
	}
	return r
}

func (s *session) play(steps ...step) {
	s.t.Helper()
	for _, step := range steps {
		step.check(s.t, s.run(step.Command))
	}
}

func inNewShell(script, stdout string) step {
	return step{Command: Command{Script: script, NewShell: true}, stdout: stdout}
}

func exits(script string, code int) step {
	return step{Command: Command{Script: script}, code: code, noisy: true}
}

func warns(script, stdout, warning string) step {
	return step{Command: Command{Script: script}, stdout: stdout, warning: warning}
}

// sameShell passes only in the shell that ran markShell, since no snapshot holds the arguments.
var markShell, sameShell, otherShell = prints("set -- live", ""), prints(`echo "$*"`, "live\n"), prints(`echo "$*"`, "\n")

const deletedFolder = "current folder has been deleted"

var sessionCases = map[string][]step{
	"temporary files outlast commands and shells": {
		prints(`touch /tmp/a ~/b /dev/shm/c`, ""),
		inNewShell(`ls -A /tmp /dev/shm | xargs; ls ~`, "/dev/shm: c /tmp: a\nb\nworkspace\n"),
	},
	"no syntax error wedges or ends the shell": {
		markShell, exits(`echo 'open`, 2), exits(`if true; then`, 2), exits(`}`, 2), exits("true; shift 1 2", 1), exits(`echo $((1/0))`, 1),
		{Command: Command{Script: "cat <<END\nopen"}, stdout: "open\n", noisy: true},
		prints(`echo tail\`, "tail\\\n"), prints("", ""), exits("-x", 127), exits("break; return", 2), sameShell,
	},
	"errors count lines from the command's start": {
		prints("true\ntrue", ""),
		{Command: Command{Script: "true\nnosuch"}, code: 127, stderr: "bash: line 2: nosuch: command not found\n"},
	},
	"any bytes and any length reach the shell": {
		prints("export LC_ALL=C; printf %s '\x01\x7f\xffé\r\\' | od -An -tx1", " 01 7f ff c3 a9 0d 5c\n"),
		prints("unset LC_ALL; wc -c <<'END'\n"+strings.Repeat("é'", 300_000)+"\nEND", "900001\n"),
	},
	"strict and tracing options end with their command": {
		markShell, prints(`set -euo pipefail; test -e nothing && echo found; true`, ""),
		exits(`set -e; test -e nothing && echo found`, 1),
		{Command: Command{Script: `set -x; : a`}, stderr: "++ : a\n"},
		prints(`false; echo "on$nothing"; shopt -qo pipefail`, "on\n"), sameShell,
	},
	"the shell's end keeps its state": {
		exits(`cd /tmp; a=1; exit 3`, 3), prints(`echo $? $PWD $a`, "3 /tmp 1\n"),
		exits(`a=2; set -e; false; a=no`, 1), prints(`echo $a`, "2\n"),
		exits(`a=3; : "${nothing?}"`, 1), prints(`echo $a`, "3\n"),
		exits(`b=(1 2); f() { local a=no IFS=, b c=no; g; }; g() { local a=never; d=4; exit 5; }; f`, 5),
		prints(`echo $a "${b[*]}" ${c-unset} $d`, "3 1 2 unset 4\n"),
		exits(`declare -A map=([k]=v); sparse=([3]=x) empty=; declare -n ref=a; readonly fixed=1; f() { local ref=no; exit 6; }; f`, 6),
		prints(`echo ${map[k]} ${sparse[3]} ${empty+set} $ref ${fixed@a}`, "v x set 3 r\n"),
	},
	"the last snapshot serves when the shell could write none": {
		prints(`a=1`, ""), prints(`a=2; exec echo replaced`, "replaced\n"), exits(`a+=3; kill -9 $$`, 137),
		prints(`a+=4; trap 'echo bye' EXIT`, ""), prints(`a+=5; exit`, "bye\n"), prints(`echo $a`, "14\n"),
	},
	"a command may redefine anything": {
		markShell,
		prints(`for n in $(compgen -b); do [[ $n == @(echo|eval) ]] || eval "function $n { echo wrong; }"; done; eval() { :; }; PATH= IFS=x`, ""),
		sameShell, inNewShell(`cd; echo "$IFS$PATH"`, "wrong\nx\n"),
	},
	"a command may alias anything, and use every option and low descriptor": {
		markShell, prints(`exec 3>three 4<&0 5>&1 6>&2 7>&3 8>&3 9>&3 200>lock; set -aCf; shopt -s nocasematch nullglob`, ""),
		prints(`alias builtin=false eval=false printf=false :=false; echo kept >&9`, ""),
		prints(`exec >/dev/null 2>&1 </dev/zero; echo lost`, ""),
		prints(`cat three -; env | grep -c dashback_; true`, "kept\n0\n"), sameShell,
		inNewShell(`echo $-; alias :`, "afhmBC\nalias :='false'\n"),
	},
	"a shell that can't go on is replaced": {
		prints(`a=1`, ""), prints(`ulimit -n 5`, ""), prints(`echo $a`, "1\n"),
		{Command: Command{Script: `exec 10<&-`, Stdin: []byte("touch ran\n")}}, prints(`ls; echo $a`, "1\n"),
	},
	"traps fire for the command's own lines": {
		prints(`trap 'echo failed' ERR`, ""), {Command: Command{Script: `false`}, code: 1, stdout: "failed\n"}, prints(`echo $?`, "1\n"),
	},
	"input is each command's own": {
		{Command: Command{Script: `read -r a`, Stdin: []byte("first\necho unread\n")}}, prints(`cat; echo $a`, "first\n"),
		{Command: Command{Script: `cat; cat /dev/stdin; test -p /dev/stdin`, Stdin: []byte("in")}, stdout: "in"},
		{Command: Command{Script: `sha256sum`, Stdin: make([]byte, 4<<20)}, stdout: fmt.Sprintf("%x  -\n", sha256.Sum256(make([]byte, 4<<20)))},
		{Command: Command{Script: `ls /proc/self/fd | xargs; echo e >/dev/stderr`, Stdin: make([]byte, 4<<20)}, stdout: "0 1 2 3\n", stderr: "e\n"},
	},
	"a request's variables and folder end with it": {
		prints(`mkdir a b; cd a; plain=old; export shared=old`, ""),
		{
			Command: Command{Script: `printenv plain shared new; echo ${PWD##*/}; cd /; new+=x; kept=1`, Dir: "b", Env: map[string]string{"plain": "1", "shared": "2", "new": "'$3"}},
			stdout:  "1\n2\n'$3\nb\n",
		},
		prints(`echo $plain ${new-unset} $kept ${PWD##*/} ${OLDPWD##*/}; printenv plain shared; true`, "old unset 1 a workspace\nold\n"),
		{Command: Command{Script: `readonly new`, Env: map[string]string{"new": "1"}}}, prints(`echo ${new-unset}`, "unset\n"),
	},
	"background processes end with their command, in silence": {
		markShell,
		warns(`sleep 1000 & setsid sleep 1000 & until (($(pgrep -cx sleep) >= 2)); do :; done`, "", `"sleep"`),
		prints(`ps -e -o comm=; jobs; wait`, "sandbox-init\nbash\nps\n"),
		{Command: Command{Script: `perl -e 'exit if fork; while (1) { exit if fork }'`}, anyWarning: true},
		prints(`ps -e -o comm=`, "sandbox-init\nbash\nps\n"),
	},
	"a timeout ends the shell and not the session": {
		prints(`a=1; touch /tmp/f`, ""),
		{Command: Command{Script: `trap '' TERM; echo so far; sleep 1000`, Timeout: time.Second}, end: TimedOut, stdout: "so far\n"},
		prints(`pgrep sleep; echo $a /tmp/*`, "1 /tmp/f\n"),
	},
	"the limits act as without a session": {
		markShell,
		{Command: Command{Script: `seq 100000`, MaxOutput: 8}, pattern: `^1\n2\n\n.*omitted.*\n000\n$`, omitted: 588895},
		{Command: Command{Script: `tail /dev/zero`}, end: OutOfMemory, code: 137, noisy: true}, sameShell,
		{Command: Command{Script: `a=1; cat /dev/zero >f`, Disk: Disk{Limit: Space{MiB, 100}}}, end: DiskLimit},
		prints(`rm f; echo ${a-unset}`, "unset\n"),
	},
	"a shell can't keep deleted files out of the disk limit's sight": {
		markShell, prints(`exec 3>small; rm small; echo >&3`, ""), sameShell,
		prints(`exec 3>large; rm large; head -c 20M /dev/zero >&3`, ""), otherShell,
	},
	"a new shell stays out of other folders when its own is gone": {
		prints(`touch precious; mkdir -p a/b; cd a/b`, ""), warns(`rm -r ~/workspace/a`, "", deletedFolder),
		{Command: Command{Script: `rm -rf ./* ../* ../../*; echo $PWD`, NewShell: true}, stdout: frame.Workspace + "/a/b\n", warning: deletedFolder},
		{Command: Command{Script: `ls`, Dir: "."}, stdout: "precious\n", warning: deletedFolder},
		prints(`cd ~/workspace; ls -A . /dev/shm | xargs`, ".: precious /dev/shm:\n"),
	},
	"the shell follows a folder that is moved": {
		prints(`mkdir a; cd a; touch f; mv ../a ../b; mkdir ../a`, ""), prints(`ls`, "f\n"), inNewShell(`ls; echo ${PWD##*/}`, "f\nb\n"),
	},
	"a function that bash misprints is refused, and costs no other": {
		prints("a() { echo a; }; z() { cat <<END\n}\nz\nEND\n}; m() { if cat <<END\ntext\nEND\nthen echo 1; echo 2; fi; }", ""),
		inNewShell(`a; z; m 2>&1 | grep -Ec '^1$|define it again'`, "a\n}\nz\n1\n"),
	},
	"a state that is too large is not saved": {
		prints(`a=1`, ""), warns(`a=2; printf -v big %1100000s`, "", "over 1.0 MiB"), warns(`echo $a`, "2\n", "over 1.0 MiB"),
		inNewShell(`echo $a; printf -v big %900000s`, "1\n"), inNewShell(`echo ${#big}`, "900000\n"),
	},
}

func TestSessionsGiveTheRightResults(t *testing.T) {
	t.Parallel()
	for name, steps := range sessionCases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			newSession(t, sharedPool(t)).play(steps...)
		})
	}
}

func TestSnapshotComesOnlyWithAChangeAndHoldsNothingOfARequest(t *testing.T) {
	t.Parallel()
	s := newSession(t, sharedPool(t))
	secret := map[string]string{"TOKEN": "secret", "PATH": "/secret:/bin"}
	for _, c := range []struct {
		Command
		changes bool
	}{
		{Command{Script: "mkdir secret"}, false},
		{Command{Script: "a=(1 2); f() { :; }; alias l=ls"}, true},
		{Command{Script: `echo $RANDOM $SECONDS $BASHPID; [[ a =~ a ]]; false | true; f; set -eu`}, false},
		{Command{Script: "[[ $TOKEN =~ .* ]]; : $TOKEN", Env: secret, Dir: "secret"}, false},
		{Command{Script: "true", NewShell: true}, false},
		{Command{Script: "g() { exit; }; g", Env: secret}, true},
		{Command{Script: "unset a f g; unalias l"}, true},
		{Command{Script: "exit"}, false},
	} {
		if r := s.run(c.Command); (r.Snapshot != nil) != c.changes || strings.Contains(string(r.Snapshot), "secret") {
			t.Errorf("%s gave the snapshot %q", c.Script, r.Snapshot)
		}
	}
}

func TestSnapshotIsUsedOnlyWithoutALiveShell(t *testing.T) {
	t.Parallel()
	s := newSession(t, sharedPool(t))
	s.play(prints("a=kept", ""))
	kept := s.snapshot
	s.play(prints("a=discarded", ""))
	s.snapshot = kept
	s.play(prints("echo $a", "discarded\n"))

	// A NewShell holds even if its own command never starts.
	s.snapshot = kept
	if _, err := s.sandbox.Run(t.Context(), Command{NewShell: true, Dir: "/"}); !errors.Is(err, ErrBadDir) {
		t.Error(err)
	}
	s.play(prints("echo $a", "kept\n"))

	s.snapshot = []byte("exit")
	s.play(step{Command: Command{Script: "echo ran", NewShell: true}, stdout: "ran\n", warning: "could not be loaded"}, inNewShell("true", ""))
}

func TestCancelInASessionGoesBackToTheSnapshot(t *testing.T) {
	t.Parallel()
	s := newSession(t, sharedPool(t))
	s.play(prints("a=1", ""))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	r, err := s.sandbox.Run(ctx, Command{Script: `a=2; echo so far; sleep 1000`, Snapshot: s.snapshot, Timeout: hang, OnOutput: onFirstOutput(cancel)})
	if err != nil || r.End != Cancelled || r.Stdout != "so far\n" || r.Snapshot != nil {
		t.Error(err, describe(r))
	}
	s.play(prints("pgrep sleep; echo $a", "1\n"))
}

func TestListenersInASessionServeOneCommandOnly(t *testing.T) {
	t.Parallel()
	hello := listeners{4208: func(_ context.Context, conn net.Conn) { _, _ = conn.Write([]byte("hello")) }}
	served := step{Command: Command{Script: "cat </dev/tcp/127.0.0.1/4208; exec 3</dev/tcp/127.0.0.1/4208", Listen: hello}, stdout: "hello"}
	newSession(t, sharedPool(t)).play(served, exits("cat </dev/tcp/127.0.0.1/4208", 1), served)
}

func TestTheCallerMayReplaceOrDeleteTheShellsFolder(t *testing.T) {
	t.Parallel()
	s := newSession(t, sharedPool(t))
	folder := filepath.Join(s.dir, "a")
	s.play(markShell, prints("touch precious; mkdir a; cd a", ""))
	must(t, errors.Join(os.Remove(folder), os.MkdirAll(filepath.Join(folder, "new"), 0o755)))
	s.play(prints("ls; echo $OLDPWD", "new\n"+frame.Workspace+"\n"))
	must(t, os.RemoveAll(folder))
	s.play(warns("rm -f ./*", "", deletedFolder), prints("cd ..; ls", "precious\n"), sameShell)
}

func TestNothingOfASessionRunsBetweenCommands(t *testing.T) {
	t.Parallel()
	// Each takes the shell's place, reports the command's end as the shell would, and goes on writing.
	const forge = `import ctypes, os, signal, struct, threading
def write():
    while True: os.write(log, b".")
log = os.open("log", os.O_WRONLY | os.O_CREAT)
%s
os.write(1, b"ended\0007" + bytes(9)); write()`
	for name, trick := range map[string]string{
		"a thread": `threading.Thread(target=write).start()`,
		"a timer that sends SIGCONT": `libc, timer = ctypes.CDLL(None), ctypes.c_void_p()
assert libc.timer_create(1, struct.pack("Qii48x", 0, signal.SIGCONT, 0), ctypes.byref(timer)) == 0
assert libc.timer_settime(timer, 0, struct.pack("4q", 0, 10**5, 0, 10**5), None) == 0`,
		"a child":        `os.fork() or write()`,
		"being untraced": `ctypes.CDLL(None).prctl(4, 0)`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSession(t, sharedPool(t))
			s.play(step{Command: Command{Script: "exec " + python(fmt.Sprintf(forge, trick)) + " >&10"}, code: 7, anyWarning: true})
			size := func() int64 {
				log, err := os.Stat(filepath.Join(s.dir, "log"))
				must(t, err)
				return log.Size()
			}
			before := size()
			// The listing also gives a writer its chance.
			top, err := dockerOf(t, s.pool).ContainerTop(t.Context(), s.name, []string{"-o", "pid,stat"})
			must(t, err)
			running := slices.DeleteFunc(top.Processes, func(p []string) bool { return strings.ContainsAny(p[1][:1], "tZ") })
			if len(running) != 1 {
				t.Errorf("these run, where only the supervisor should: %v", running)
			}
			if after := size(); after != before {
				t.Errorf("the file grew from %d to %d bytes", before, after)
			}
		})
	}
}

func TestNothingCrossesBetweenSessions(t *testing.T) {
	t.Parallel()
	first := newSession(t, sharedPool(t))
	beside := newSession(t, first.pool)
	look := func(t *testing.T, s *session) {
		for name, step := range map[string]step{
			"process":        prints(`ps -e -o comm=`, "sandbox-init\nbash\nps\n"),
			"port":           exits(`: </dev/tcp/127.0.0.1/8000`, 1),
			"variable":       prints(`echo ${mine-unset}; grep -ls mine=1 /proc/*/environ; true`, "unset\n"),
			"temporary file": prints(`find /tmp ~ /dev/shm -name mine`, ""),
		} {
			t.Run(name, func(t *testing.T) { step.check(t, s.run(step.Command)) })
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	up, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		_, _ = first.sandbox.Run(ctx, Command{
			Script: `export mine=1; touch {/tmp,~,~/.cache,/dev/shm}/mine; ` + python(`import signal, socket
s = socket.create_server(("127.0.0.1", 8000)); print(); signal.pause()`),
			Timeout: hang, OnOutput: onFirstOutput(func() { close(up) }),
		})
	}()
	select {
	case <-up:
	case <-done:
		t.Error("the server ended")
	}
	t.Run("beside it", func(t *testing.T) { look(t, beside) })
	cancel()
	<-done
	first.sandbox.Release()
	first.sandbox = first.acquire()
	t.Run("after it on its folder", func(t *testing.T) { look(t, first) })
}

func TestSessionHasAContainerOfItsOwnForAsLongAsItLikes(t *testing.T) {
	t.Parallel()
	p := newPool(t, func(cfg *Config) { cfg.MaxWarm = 1 })
	c := newCompany(t, p)
	c.sh("touch file")
	warm := c.name
	c.options.Session = true
	s := &session{company: c, sandbox: c.acquire()}
	if c.name == warm || p.Warm(c.dir) || p.Stats().busy != 0 {
		t.Errorf("it got %s after %s, and the pool has %+v", c.name, warm, p.Stats())
	}
	s.play(markShell)
	p.mu.Lock()
	s.sandbox.container.since = time.Time{}
	p.expire()
	p.mu.Unlock()
	if s.play(sameShell); !s.sandbox.Alive() {
		t.Error("it isn't alive")
	}

	s.sandbox.Release()
	must(t, os.Rename(c.dir, c.dir+"-renamed"))
	c.dir += "-renamed"
	next := &session{company: c, sandbox: c.acquire()}
	next.play(otherShell, prints("ls", "file\n"))
	if next.sandbox.Release(); s.sandbox.Alive() {
		t.Error("it is alive after Release")
	}
	testenv.Await(t, "every container is removed", func() bool { return len(containersOf(t, p.label)) == 0 })
}

func TestSessionWhoseContainerIsLostGoesOnFromItsSnapshot(t *testing.T) {
	t.Parallel()
	s := newSession(t, sharedPool(t))
	s.play(prints("a=1; touch /tmp/f", ""))
	must(t, dockerOf(t, s.pool).ContainerKill(t.Context(), s.name, "KILL"))
	testenv.Await(t, "the loss is noticed", func() bool { return !s.sandbox.Alive() })
	s.play(warns("echo $a; ls /tmp", "1\n", "container was lost"), prints("echo $a", "1\n"))
}

func TestBadSessionsAreRefused(t *testing.T) {
	t.Parallel()
	s := newSession(t, sharedPool(t))
	for _, cmd := range []Command{{Env: map[string]string{"a-b": ""}}, {Snapshot: make([]byte, frame.MaxSnapshot+1)}} {
		if _, err := s.sandbox.Run(t.Context(), cmd); !errors.Is(err, ErrBadCommand) || !errors.Is(err, ErrNotStarted) {
			t.Error(err)
		}
	}
	if _, err := s.pool.Acquire(t.Context(), newCompany(t, s.pool).dir, Options{Session: true, Bridge: true}); err == nil {
		t.Error("a session got a bridge")
	}
}

func TestImageWithoutSessionsServesAllElse(t *testing.T) {
	t.Parallel()
	old := deriveImage(t, testenv.Name("test"), "LABEL "+sessionsLabel+`=""`)
	c := newCompany(t, newPool(t, func(cfg *Config) { cfg.Image = old }))
	if _, err := c.pool.Acquire(t.Context(), c.dir, Options{Session: true}); !errors.Is(err, ErrNoSessions) || !strings.Contains(err.Error(), "rebuild") {
		t.Error(err)
	}
	c.expect("echo hi", "hi\n")
}
