package executor

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
)

// hasTools checks that each name in the image's label is a program or a Python package.
func hasTools(p *Pool) step {
	return prints(python(`import importlib.metadata, shutil, sys
for name in sys.argv[1:]: shutil.which(name) or importlib.metadata.version(name)`)+" "+strings.Join(p.Tools(), " "), "")
}

func TestTheUsualToolsWorkAsTyped(t *testing.T) {
	t.Parallel()
	const noNetwork = `"registry.invalid" could not be looked up: the command has no network`
	c := newCompany(t, sharedPool(t))
	for name, s := range map[string]step{
		"pytest in a virtual environment": prints(`python3 -m venv --system-site-packages /var/tmp/env && . /var/tmp/env/bin/activate && type -p pip
			echo 'def test_sum(): assert 1 + 1 == 2' >test_sum.py; python -m pytest -q | grep -o '1 passed'`, "/var/tmp/env/bin/pip\n1 passed\n"),
		"git and names in any script": prints(`git init -q r; cd r; touch 請求書.txt; git add .; git diff --cached --name-only`, "請求書.txt\n"),
		"archives": prints(`echo text >f; for kind in gz bz2 xz zst; do tar caf f.tar.$kind f && tar xOf f.tar.$kind; done
			7z a -psecret f.7z f >/dev/null && 7z x -psecret -so f.7z`, strings.Repeat("text\n", 5)),
		"the locale, from its archive": prints(`word=é; echo ${#word} ${word^}; grep -o '/usr/lib/locale/.*' /proc/$$/maps | sort -u`,
			"1 É\n/usr/lib/locale/locale-archive\n"),
		"the usual timer slack":           prints(`cat /proc/self/timerslack_ns`, "50000\n"),
		"npm's list before any install":   prints(`npm ls -g`, "/home/agent/.local/lib\n└── (empty)\n\n"),
		"a pipe that sort spills to /tmp": prints(`seq -f %099g 1000000 | sort -S 10M | wc -c`, "100000000\n"),
		"pandas from pip prints whole rows": prints(`mkdir pandas; echo 'class options:
    class display: max_columns = 0' >pandas/__init__.py; `+python(`import pandas; print(pandas.options.display.max_columns)`), "None\n"),
		// Their own retries would take 8 and 70 seconds.
		"pip with no network": warns(`pip install -i https://registry.invalid/ x 2>&1 | grep -c 'Retrying.*name resolution'`, "2\n", noNetwork),
		"npm with no network": warns(`timeout 60 npm install -g --registry https://registry.invalid/ x 2>&1 | grep -c 'code EAI_AGAIN'`, "1\n", noNetwork),
		"the container's own names": prints(python(`import socket
for name in "localhost", "0.0.0.0", socket.gethostname(): socket.getaddrinfo(name, 80); socket.getfqdn(name)`), ""),
	} {
		t.Run(name, func(t *testing.T) { s.check(t, c.in(t).run(s.Command)) })
	}
}

func TestUnzipReadsTheNamesThatWindowsWrites(t *testing.T) {
	t.Parallel()
	c := newCompany(t, sharedPool(t))
	for _, z := range []struct {
		encoding             encoding.Encoding
		name, options, guess string
	}{
		{encoding.Nop, "Müller/請求.txt", "", ""},
		{charmap.CodePage850, `Geschäft\Übersicht.txt`, "", "cp850"},
		{japanese.ShiftJIS, "請求書/見積もりの一覧表.txt", "", "cp932"},
		{charmap.CodePage852, "Łódź.txt", "-O cp852", ""},
	} {
		name, err := z.encoding.NewEncoder().String(z.name)
		must(t, err)
		var archive bytes.Buffer
		w := zip.NewWriter(&archive)
		file, err := w.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Deflate})
		must(t, err)
		_, err = io.WriteString(file, "text\n")
		must(t, errors.Join(err, w.Close()))
		r := c.run(Command{Stdin: archive.Bytes(), Script: `cd /tmp; cat >a.zip; unzip -q -d out ` + z.options + ` a.zip && cd out && grep -r text`})
		if r.Stdout != strings.ReplaceAll(z.name, `\`, "/")+":text\n" || !strings.Contains(r.Stderr, z.guess) || (r.Stderr == "") != (z.guess == "") {
			t.Errorf("%s: %s", z.name, describe(r))
		}
	}
	c.expect(`echo text >f; zip -q a.zip f; unzip -p a f; unzip f 2>/dev/null >&2; echo $?`, "text\n9\n")
}

func TestAFailedLookUpIsExplainedForItsNetworkAndItsCommandAlone(t *testing.T) {
	t.Parallel()
	const lookUp = `curl -s http://host.invalid; echo $?`
	withGateway := warns(lookUp, "6\n", "only the API or the proxy")
	withGateway.Listen = map[int]func(context.Context, net.Conn){3128: func(context.Context, net.Conn) {}}
	newSession(t, sharedPool(t)).play(warns(lookUp, "6\n", "has no network"), prints("true", ""), withGateway)
}
