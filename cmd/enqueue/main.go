// Command enqueue runs a bash command in a company's sandbox, much as ssh runs one on a host.
package main

import (
	"context"
	"os"

	"golang.org/x/term"

	"github.com/dashback/sandbox/internal/cli"
	"github.com/dashback/sandbox/internal/redisconn"
)

func main() {
	redisconn.LogToSlog()
	os.Exit(cli.Main(context.Background(), os.Args[1:], cli.Console{
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		StdoutIsTerminal: term.IsTerminal(int(os.Stdout.Fd())),
		StderrIsTerminal: term.IsTerminal(int(os.Stderr.Fd())),
	}))
}
