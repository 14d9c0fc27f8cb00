package testenv

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/dashback/sandbox/internal/redistest"
)

// Server is a Postgres or Docker engine of one test's own, which it may stop and start again.
type Server struct {
	URL string

	t     testing.TB
	args  []string
	log   string
	ready string
	stop  syscall.Signal
	cmd   *exec.Cmd
}

// OwnPostgres starts a Postgres whose Stop is a crash.
func OwnPostgres(t testing.TB) *Server {
	t.Helper()
	bin, as := "", []string(nil)
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin"); len(found) > 0 {
		bin = slices.Max(found)
	}
	if os.Getuid() == 0 {
		as = []string{"unshare", "--map-user=65534", "--map-group=65534"}
	}
	dir := filepath.Join(t.TempDir(), "data")
	_, port, _ := net.SplitHostPort(redistest.FreeAddr(t))
	run(t, append(as, filepath.Join(bin, "initdb"), "-D", dir, "-U", "sandbox", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")...)
	args := append(as, filepath.Join(bin, "postgres"), "-D", dir, "-h", "127.0.0.1", "-p", port, "-k", "")
	url := "postgres://sandbox@127.0.0.1:" + port + "/postgres?sslmode=disable"
	return startServer(t, url, "database system is ready to accept connections", syscall.SIGQUIT, args)
}

// OwnEngine starts a Docker engine with a copy of the image. It needs root. The engine has a network
// namespace to itself, so that it can't touch another's bridge.
func OwnEngine(t testing.TB, image string) *Server {
	t.Helper()
	dir, err := os.MkdirTemp("", "engine") // A test's own folder has too long a name for sockets.
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	if err := os.WriteFile(dir+"/config", []byte("{}"), 0o600); err != nil {
		t.Fatal(err)
	}
	url, name := "unix://"+dir+"/socket", filepath.Base(dir)
	s := startServer(t, url, "API listen on", syscall.SIGTERM, []string{
		"unshare", "--net", "--mount", "dockerd", "--config-file", dir + "/config", "--host", url, "--data-root", dir + "/data",
		"--exec-root", dir + "/run", "--pidfile", dir + "/pid", "--bridge=none", "--iptables=false", "--shutdown-timeout=1",
		"--containerd-namespace", name, "--containerd-plugins-namespace", name + "-plugins",
	})
	run(t, "bash", "-o", "pipefail", "-c", `DOCKER_HOST=$1 docker save "$3" | DOCKER_HOST=$2 docker load`, "", DockerHost(t), url, image)
	return s
}

func startServer(t testing.TB, url, ready string, stop syscall.Signal, args []string) *Server {
	t.Helper()
	s := &Server{URL: url, t: t, args: args, log: filepath.Join(t.TempDir(), "log"), ready: ready, stop: stop}
	t.Cleanup(s.Stop)
	s.Restart()
	return s
}

// Restart starts a stopped server on its old data and address, and waits until it answers.
func (s *Server) Restart() {
	s.t.Helper()
	log, err := os.Create(s.log)
	if err != nil {
		s.t.Fatal(err)
	}
	defer log.Close()
	cmd := exec.Command(s.args[0], s.args[1:]...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	s.cmd = cmd
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		said, _ := os.ReadFile(s.log)
		if strings.Contains(string(said), s.ready) {
			return
		}
		if time.Now().After(deadline) {
			s.t.Fatalf("%s did not start:\n%s", s.args, said)
		}
	}
}

// Stop ends the server, and waits for that.
func (s *Server) Stop() {
	if s.cmd != nil {
		_ = s.cmd.Process.Signal(s.stop)
		_ = s.cmd.Wait()
		s.cmd = nil
	}
}

func run(t testing.TB, args ...string) {
	t.Helper()
	if out, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", args, err, out)
	}
}
