package mcpserver

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/redis/go-redis/v9"

	"github.com/dashback/sandbox/internal/producer"
	"github.com/dashback/sandbox/internal/redisconn"
	"github.com/dashback/sandbox/tasks"
)

// ReadInfo fetches what the queue's workers say of themselves. It gives up soon, since an MCP client
// allows a server little time to start.
func ReadInfo(ctx context.Context, rdb *redis.Client, queue string) (info producer.Info, err error) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	data, err := rdb.Get(ctx, producer.Key(queue, "info")).Bytes()
	if errors.Is(err, redis.Nil) {
		return info, fmt.Errorf("no worker has announced itself on queue %q, so the tool's description lacks the programs and limits", queue)
	} else if err != nil {
		return info, redisconn.Explain(rdb, err)
	}
	err = json.Unmarshal(data, &info)
	return info, err
}

type properties map[string]map[string]string

func object(p properties, required ...string) map[string]any {
	return map[string]any{"type": "object", "properties": p, "required": append([]string{}, required...), "additionalProperties": false}
}

// What a model is told here is what the npm package's tool tells it.
var (
	aboutNetwork = map[tasks.Network]string{
		tasks.NetworkNone:   "There is no network, so nothing can be downloaded or installed from a registry.",
		tasks.NetworkAPI:    "The only network access is the Dashback API at $DASHBACK_API_URL; calls to it are authenticated for you.",
		tasks.NetworkEgress: "Only hosts on an allow-list can be reached, through the HTTP proxy that is set in the environment.",
		tasks.NetworkBridge: "Only services at host.docker.internal can be reached; $DASHBACK_TOKEN is the Dashback API's bearer token.",
	}
	aboutCommit = map[tasks.Commit]string{
		tasks.CommitAlways:    "Files there are saved after every call, even one that fails, and other tools see them.",
		tasks.CommitOnSuccess: "Changes to its files are saved only when the command exits with 0, and other tools then see them.",
		tasks.CommitNever:     "Every call is a dry run: changes to files are listed and then discarded.",
	}
)

func (s *server) bashTool() *mcp.Tool {
	return &mcp.Tool{
		Name:        "bash_execute",
		Description: s.describeBash(),
		Annotations: &mcp.ToolAnnotations{
			DestructiveHint: new(s.Template.Commit != tasks.CommitNever),
			OpenWorldHint:   new(cmp.Or(s.Template.Network, tasks.NetworkNone) != tasks.NetworkNone),
		},
		InputSchema: object(properties{
			"command": {"type": "string", "description": "Bash source to run. It may have many lines, with pipes and here-documents."},
			"timeout_ms": {"type": "integer", "description": fmt.Sprintf("How long the command may run, in milliseconds: %d by default, %d at most.",
				min(defaultTimeoutMS, s.maxTimeoutMS), s.maxTimeoutMS)},
		}, "command"),
	}
}

func (s *server) describeBash() string {
	installed := "Use `command -v NAME` to see whether a program is installed."
	if len(s.Info.Tools) > 0 {
		installed = "Installed: " + strings.Join(s.Info.Tools, ", ") + "."
	}
	lines := []string{
		"Runs a bash command in a Linux sandbox and returns its stdout, stderr and exit code, and the files it changed.",
		"Each call starts a new shell in the company's workspace, /home/agent/workspace. " + aboutCommit[cmp.Or(s.Template.Commit, tasks.CommitAlways)],
		"Nothing else lasts between calls: not variables, the current folder, /tmp or background processes, so start a server and use it within one call. Calls made together run one at a time, in order.",
		installed,
		"There is no root access, terminal or interactive input. " + aboutNetwork[cmp.Or(s.Template.Network, tasks.NetworkNone)],
	}
	if s.Template.Cwd != "" {
		lines = append(lines, fmt.Sprintf("The shell's current folder is at first %q.", s.Template.Cwd))
	}
	if l := s.Info.Limits; l.MemoryBytes > 0 {
		lines = append(lines, fmt.Sprintf("Limits: %s of memory, %g CPU, %d processes and threads, %s in /tmp; the workspace holds %s in %d entries, %s a file.",
			size(l.MemoryBytes), l.CPUs, l.PIDs, size(l.TmpBytes), size(l.WorkspaceBytes), l.WorkspaceEntries, size(l.FileBytes)))
	}
	return strings.Join(lines, "\n") + fmt.Sprintf("\nBeyond %d bytes, a stream keeps only its start and end; write long output to a file and search it.", s.Template.MaxOutputBytes)
}

func size(bytes int64) string { return strings.Replace(humanize.IBytes(uint64(bytes)), ".0 ", " ", 1) }
