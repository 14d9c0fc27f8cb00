package executor

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/dashback/sandbox/internal/frame"
)

// relayed shows containers an empty folder in place of the socket's, which is all that gVisor lets them use.
func relayed(t testing.TB) func(*Config) {
	empty := tempDir(t)
	return func(cfg *Config) {
		cfg.HostPath = func(path string) string {
			if socket, err := os.Lstat(filepath.Join(path, frame.SocketName)); err == nil && socket.Mode().Type() == os.ModeSocket {
				return empty
			}
			return path
		}
	}
}

func TestPromisesHoldOverTheSocketAndOverTheAttachStream(t *testing.T) {
	t.Parallel()
	// The socket's path is too long for an address.
	deep := func(cfg *Config) { cfg.SpareDir = filepath.Join(cfg.SpareDir, strings.Repeat("d", 120)) }
	for direct, change := range map[bool]func(*Config){true: deep, false: relayed(t)} {
		t.Run(fmt.Sprint("direct=", direct), func(t *testing.T) {
			t.Parallel()
			c := newCompany(t, newPool(t, change))
			s := c.acquire()
			held := s.container
			s.Release()
			if got := held.conn != held.attached; got != direct {
				t.Fatalf("direct: %v", got)
			}
			input := bytes.Repeat([]byte("0123456789abcde\n"), 1<<16)
			if r := c.run(Command{Script: "cat; exit 7", Stdin: input}); r.Stdout != string(input) || r.ExitCode == nil || *r.ExitCode != 7 {
				t.Error(describe(r))
			}
			c.expect(`ls -A . `+frame.SocketDir+`; touch `+frame.SocketDir+` 2>&1 | grep -c Read-only; ls /proc/self/fd | xargs`,
				".:\n\n"+frame.SocketDir+":\n1\n0 1 2 3\n")

			killFromOutside(t, c)

			// A container whose attach stream is cut removes itself, as after its worker's death.
			s = c.acquire()
			defer s.Release()
			must(t, s.container.attached.Close())
			eventually(t, "no container is left", func() bool { return len(containersOf(t, c.pool.label)) == 0 })
			r, err := s.Run(t.Context(), Command{Script: "echo next"})
			must(t, err)
			step{stdout: "next\n"}.check(t, r)

			s.Release()
			must(t, c.pool.Close())
			if left, err := os.ReadDir(c.pool.cfg.SpareDir); err != nil || len(left) > 0 {
				t.Error(left, err)
			}
		})
	}
}

// A company must be able to free a full disk with a command.
func TestContainerStartsWhenNothingCanBeWrittenForIt(t *testing.T) {
	t.Parallel()
	p := newPool(t, nil)
	must(t, os.Rename(p.cfg.SpareDir, p.cfg.SpareDir+".away"))
	newCompany(t, p).expect("getent hosts host.docker.internal | xargs", "127.0.0.1 host.docker.internal\n")
}
