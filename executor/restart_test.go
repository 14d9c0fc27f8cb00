package executor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	dockercontainer "github.com/docker/docker/api/types/container"
	dockerimage "github.com/docker/docker/api/types/image"
	"github.com/docker/docker/client"
	"github.com/docker/docker/pkg/jsonmessage"

	"github.com/dashback/sandbox/internal/frame"
)

// engine is a Docker engine of one test's own, in a network namespace of its own.
type engine struct {
	t       *testing.T
	dir     string
	docker  *client.Client
	process *exec.Cmd
}

func asRoot(args ...string) *exec.Cmd {
	if os.Geteuid() != 0 {
		args = append([]string{"sudo", "-n"}, args...)
	}
	return exec.Command(args[0], args[1:]...)
}

func newEngine(t *testing.T) *engine {
	dir, err := os.MkdirTemp("", "engine") // short, for the sockets' sake
	must(t, err)
	e := &engine{t: t, dir: dir}
	e.docker, err = connect("unix://" + dir + "/docker.sock")
	must(t, errors.Join(err, os.WriteFile(dir+"/config.json", []byte("{}"), 0o644)))
	t.Cleanup(func() {
		if e.process == nil {
			e.start() // which clears away what a killed one left
		}
		e.stop("TERM")
		_ = e.docker.Close()
		// An engine that was killed leaves these mounted.
		_ = asRoot("umount", "--lazy", dir+"/data", dir+"/run/netns/default").Run()
		must(t, asRoot("rm", "-rf", "--one-file-system", dir).Run())
	})
	e.start()
	return e
}

func (e *engine) start() {
	name := filepath.Base(e.dir)
	e.process = asRoot("unshare", "--net", "dockerd", "--host", e.docker.DaemonHost(), "--group", fmt.Sprint(os.Getegid()),
		"--config-file", e.dir+"/config.json", "--data-root", e.dir+"/data", "--exec-root", e.dir+"/run", "--pidfile", e.dir+"/pid",
		"--containerd-namespace", name, "--containerd-plugins-namespace", name+"-plugins", "--bridge", "none", "--iptables=false")
	log, err := os.Create(e.dir + "/log")
	must(e.t, err)
	defer log.Close()
	e.process.Stderr = log
	must(e.t, e.process.Start())
	defer func() {
		if text, _ := os.ReadFile(log.Name()); e.t.Failed() {
			e.t.Logf("this test needs dockerd, and root or sudo; its log:\n%s", text)
		}
	}()
	eventually(e.t, "the private engine answers", func() bool {
		_, err := e.docker.Info(context.Background())
		return err == nil
	})
}

func (e *engine) stop(signal string) {
	pid, err := os.ReadFile(e.dir + "/pid")
	if err := errors.Join(err, asRoot("kill", "-"+signal, strings.TrimSpace(string(pid))).Run()); err != nil {
		e.t.Error(err)
		return
	}
	_ = e.process.Wait()
	e.process = nil
}

// importSmallImage gives the engine just enough of the sandbox image, which is slow to copy whole.
func (e *engine) importSmallImage() {
	t, c := e.t, newCompany(e.t, sharedPool(e.t))
	c.sh(`programs="/bin/bash /bin/cat /bin/sleep"
		tar -chf root.tar /usr/local/bin/sandbox-init $programs $(ldd $programs | grep -o '/lib[^ ]*' | sort -u)`)
	archive, err := os.Open(filepath.Join(c.dir, "root.tar"))
	must(t, err)
	defer archive.Close()
	progress, err := e.docker.ImageImport(t.Context(), dockerimage.ImportSource{Source: archive, SourceName: "-"}, "small:1", dockerimage.ImportOptions{
		Changes: []string{"USER " + c.pool.user(), fmt.Sprintf("LABEL %s=%d", protocolLabel, frame.Version)},
	})
	must(t, err)
	defer progress.Close()
	must(t, jsonmessage.DisplayJSONMessagesStream(progress, io.Discard, 0, false, nil))
}

func TestEngineRestartIsAnErrorAndThePoolRecovers(t *testing.T) {
	t.Parallel()
	e := newEngine(t)
	e.importSmallImage()
	p := newPool(t, func(cfg *Config) { cfg.dockerHost, cfg.Image, cfg.Spares = e.docker.DaemonHost(), "small:1", 1 })
	busy, idle := newCompany(t, p), newCompany(t, p)
	for _, signal := range []string{"TERM", "KILL"} {
		idle.sh("echo kept >f")
		stopped := make(chan struct{})
		r, err := busy.try(Command{Script: "echo up; sleep 1000", OnOutput: onFirstOutput(func() {
			go func() { e.stop(signal); close(stopped) }()
		})})
		if err == nil || errors.Is(err, ErrNotStarted) || signal == "KILL" && !errors.Is(err, errMayBeRunning) {
			t.Fatalf("after %s: %v, %s", signal, err, describe(r))
		}
		<-stopped
		if err := p.Check(t.Context()); err == nil || !strings.Contains(err.Error(), "can't be reached") {
			t.Errorf("Check with no engine: %v", err)
		}
		if _, err := p.Acquire(t.Context(), busy.dir, Options{}); err == nil {
			t.Fatal("Acquire succeeded with no engine")
		}

		e.start()
		must(t, p.Check(t.Context()))
		idle.expect("cat f", "kept\n")
		busy.expect("echo again", "again\n")
	}
	awaitSpares(t, p)
	eventually(t, "only two warm containers and a spare are left", func() bool {
		list, err := e.docker.ContainerList(t.Context(), dockercontainer.ListOptions{All: true})
		return err == nil && len(list) == 3
	})
}
