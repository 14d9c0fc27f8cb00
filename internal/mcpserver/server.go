// Package mcpserver offers one company's sandbox to a model, over the Model Context Protocol.
package mcpserver

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/dashback/sandbox/client"
	"github.com/dashback/sandbox/internal/producer"
	"github.com/dashback/sandbox/internal/version"
	"github.com/dashback/sandbox/internal/wire"
	"github.com/dashback/sandbox/tasks"
)

// defaultOutputBytes, for each stream, suits a model's context.
const defaultOutputBytes = 30_000

// Config holds all that the model can't choose.
type Config struct {
	Client *client.Client
	// Template is every command's request, less the command and its timeout.
	Template tasks.Request
	// QueueWait is how long a call may wait for its turn.
	QueueWait time.Duration
	// Info tells the model what is installed and what the limits are. It may be empty.
	Info producer.Info
	// Log receives the causes that the model is not told. Calls may overlap.
	Log func(error)
}

type server struct {
	Config
	maxTimeoutMS int64
	stopping     context.Context
	order        order
}

// Serve answers until in or ctx ends. Either cancels the calls in progress.
func Serve(ctx context.Context, config Config, in io.Reader, out io.Writer) error {
	s := &server{Config: config, stopping: ctx}
	limits := s.Info.Limits
	s.maxTimeoutMS = min(cmp.Or(limits.MaxTimeoutMS, maxTimeoutMS), maxTimeoutMS)
	s.Template.MaxOutputBytes = min(cmp.Or(s.Template.MaxOutputBytes, defaultOutputBytes), cmp.Or(limits.MaxOutputBytes, 1<<20))
	s.Template.Stream = false

	tools := mcp.NewServer(&mcp.Implementation{Name: "dashback-sandbox", Version: version.String()}, nil)
	tools.AddTool(s.bashTool(), s.handler(s.bash))
	tools.AddTool(historyTool, s.handler(s.history))
	tools.AddTool(undoTool, s.handler(s.undo))
	stdio := &mcp.IOTransport{Reader: io.NopCloser(in), Writer: nopCloser{out}}
	if err := tools.Run(ctx, orderedTransport{stdio, &s.order}); ctx.Err() == nil && !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

type nopCloser struct{ io.Writer }

func (nopCloser) Close() error { return nil }

// call is one use of a tool, whose turn has come.
type call struct {
	arguments []byte
	expires   time.Time
	// queued must be passed to the client, to let the next call go.
	queued client.WaitOption
}

// handler gives a tool's error to the model as a result, which it can act on.
func (s *server) handler(tool func(context.Context, call) (any, error)) mcp.ToolHandler {
	return func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(s.stopping, cancel)()
		if err := s.order.wait(ctx, request.ID); err != nil {
			return nil, err
		}
		value, err := tool(ctx, call{
			arguments: request.Params.Arguments,
			expires:   time.Now().Add(s.QueueWait),
			queued:    client.OnQueued(func(client.Ticket) { s.order.leave(request.ID) }),
		})
		if err != nil {
			return &mcp.CallToolResult{IsError: true, Content: []mcp.Content{&mcp.TextContent{Text: err.Error()}}}, nil
		}
		return &mcp.CallToolResult{StructuredContent: value, Content: []mcp.Content{&mcp.TextContent{Text: asJSON(value)}}}, nil
	}
}

// asJSON takes only this package's results, which can always be encoded.
func asJSON(value any) string {
	text, _ := wire.JSON(value)
	return string(text)
}
