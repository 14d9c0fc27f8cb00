package mcpserver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/dashback/sandbox/client"
	"github.com/dashback/sandbox/internal/wire"
	"github.com/dashback/sandbox/tasks"
)

const (
	minTimeoutMS, defaultTimeoutMS, maxTimeoutMS = 1000, 30_000, 120_000

	// An `npm install` changes thousands of paths, which must not flood the model's context.
	listedPaths, listedPathBytes, listedWarnings = 30, 2000, 10

	nothingRan = "Nothing ran, and no files were changed."
	unchanged  = "No files were changed."
	discarded  = "Its changes to files were discarded."
	busy       = "The workspace is busy with other commands. " + nothingRan + " Try again shortly."
)

type bashResult struct {
	Stdout   string         `json:"stdout"`
	Stderr   string         `json:"stderr"`
	ExitCode *int           `json:"exitCode"`
	Changes  *tasks.Changes `json:"changes,omitempty"`
	Warnings []string       `json:"warnings,omitempty"`
}

func (s *server) bash(ctx context.Context, c call) (any, error) {
	args, request := readArguments(c.arguments, "command", "timeout_ms"), s.Template
	request.Command, request.ExpiresAt = args.required("command"), c.expires
	request.TimeoutMS = args.number("timeout_ms", milliseconds, defaultTimeoutMS, minTimeoutMS, s.maxTimeoutMS)
	if args.err != nil {
		return nil, args.err
	}
	reply, err := s.Client.Run(ctx, request, c.queued)
	if err == nil && reply.Status == tasks.StatusTimedOut {
		advice := "Split the work into shorter steps."
		if request.TimeoutMS < s.maxTimeoutMS {
			advice = fmt.Sprintf("Raise timeout_ms (at most %d), or split the work into shorter steps.", s.maxTimeoutMS)
		}
		return nil, stopped(reply, fmt.Sprintf("Execution timed out after %dms.", request.TimeoutMS), fateOfFiles(reply), advice)
	}
	if err := s.failure(reply, err); err != nil {
		return nil, err
	}
	result := bashResult{trimEnd(reply.Stdout), trimEnd(reply.Stderr), reply.ExitCode, summarize(reply.Changes, listedPaths), warnings(reply)}
	if result.Changes != nil && !reply.Committed {
		result.Warnings = append(result.Warnings, "These changes were not saved: the workspace is as it was before.")
	}
	return result, nil
}

// failure tells the model what went wrong, what became of the files, and what to do. Addresses and
// settings are the operator's business, and go to the log.
func (s *server) failure(reply *tasks.Reply, err error) error {
	if err != nil {
		s.Log(err)
	}
	switch {
	case errors.Is(err, client.ErrOutcomeUnknown):
		return errors.New("Contact with the sandbox was lost, so it is unknown whether the command ran. Its changes to files are saved whole or not at all: look at the files before running it again.")
	case errors.Is(err, client.ErrBacklogFull):
		return errors.New(busy)
	case err != nil:
		return errors.New("The sandbox is unavailable. " + nothingRan + " Try once more, and tell the user if it stays unavailable.")
	}
	cause := ""
	if reply.Error != nil && reply.Error.Message != "" {
		first, rest := []rune(reply.Error.Message)[0], string([]rune(reply.Error.Message)[1:])
		cause = string(unicode.ToUpper(first)) + strings.TrimSuffix(rest, ".") + "."
	}
	switch reply.Status {
	case tasks.StatusCompleted:
		return nil
	case tasks.StatusOutOfMemory:
		return stopped(reply, "Execution ran out of memory. "+cause, fateOfFiles(reply))
	case tasks.StatusQuotaExceeded:
		return stopped(reply, "The workspace grew too large. "+cause, discarded)
	case tasks.StatusCancelled:
		return stopped(reply, "Execution was cancelled.", unchanged)
	case tasks.StatusInterrupted:
		return stopped(reply, "Execution was interrupted by a fault in the sandbox.", discarded+" Its network calls may have taken effect, so check before repeating them.")
	case tasks.StatusExpired:
		return errors.New(busy)
	case tasks.StatusRejected:
		return errors.New("The command was refused. " + cause + " " + nothingRan)
	}
	s.Log(errors.New(cause))
	return stopped(reply, "The sandbox failed, through no fault of the command.", unchanged+" Try again.")
}

// stopped describes a command that didn't reach its end, with its output so far.
func stopped(reply *tasks.Reply, headline string, advice ...string) error {
	lines := []string{headline}
	for _, stream := range [][2]string{{"stdout", reply.Stdout}, {"stderr", reply.Stderr}} {
		if text := trimEnd(stream[1]); text != "" {
			lines = append(lines, "<"+stream[0]+">", text, "</"+stream[0]+">")
		}
	}
	lines = append(lines, advice...)
	for _, warning := range warnings(reply) {
		lines = append(lines, "Warning: "+warning)
	}
	return errors.New(strings.Join(lines, "\n"))
}

func fateOfFiles(reply *tasks.Reply) string {
	c, n := reply.Changes, wire.Totals(reply.Changes)
	switch {
	case n == tasks.ChangeTotals{}:
		return unchanged
	case !reply.Committed:
		return discarded
	}
	text := "Its changes so far were saved."
	if n.Created+n.Modified > 0 {
		text += " These files may be incomplete: " + named(slices.Concat(c.Created, c.Modified), n.Created+n.Modified) + "."
	}
	if n.Deleted > 0 {
		text += " Deleted: " + named(c.Deleted, n.Deleted) + "."
	}
	return text
}

func named(paths []string, total int) string {
	var names []string
	for _, p := range firstPaths(paths, listedPaths) {
		names = append(names, asJSON(p))
	}
	if total > len(names) {
		names = append(names, fmt.Sprint(total-len(names), " more"))
	}
	return strings.Join(names, ", ")
}

// summarize cuts the lists short, and gives nil for no changes.
func summarize(c tasks.Changes, most int) *tasks.Changes {
	n := wire.Totals(c)
	if n == (tasks.ChangeTotals{}) {
		return nil
	}
	short := tasks.Changes{Created: firstPaths(c.Created, most), Modified: firstPaths(c.Modified, most), Deleted: firstPaths(c.Deleted, most)}
	if wire.Totals(short) != n {
		short.Totals = &n
	}
	return &short
}

func firstPaths(paths []string, most int) []string {
	bytes := 0
	for i, p := range paths {
		if bytes += len(p); i == most || bytes > listedPathBytes {
			return paths[:i]
		}
	}
	return paths
}

func warnings(reply *tasks.Reply) []string {
	if more := len(reply.Warnings) - listedWarnings; more > 0 {
		return append(reply.Warnings[:listedWarnings:listedWarnings], fmt.Sprint(more, " more warnings were left out."))
	}
	return reply.Warnings
}

func trimEnd(text string) string { return strings.TrimRightFunc(text, unicode.IsSpace) }
