package enqueue

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/dashback/sandbox/tasks"
)

func (a *app) watchCommand() *cobra.Command {
	r := tasks.ChangesRequest{After: tasks.AfterNow}
	var all, noFollow bool
	cmd := &cobra.Command{
		Use:     "watch --company ID",
		Short:   "Print changes to the company's files as they happen",
		Example: "  enqueue watch --company acme\n  enqueue watch --company acme --all --no-follow --json",
		Args:    a.checkArgs(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if r.CompanyID = a.company; all {
				r.After = ""
			}
			return a.withConnection(cmd.Context(), func(ctx context.Context, conn connection) error {
				var err error
				if r.After, err = a.printChanges(ctx, conn, r); err == nil && !noFollow {
					r.After, err = a.followChanges(ctx, conn, r)
				}
				if err == nil || ctx.Err() != nil && r.After != "" && r.After != tasks.AfterNow {
					a.say("to go on from here, add --after %s", r.After)
				}
				if ctx.Err() != nil {
					a.exitCode, err = exitCancelled, nil
				}
				return err
			})
		},
	}
	flags := cmd.Flags()
	flags.Func("after", "start after this `cursor` (default now)", nonEmpty(&r.After))
	flags.BoolVar(&all, "all", false, "start with the oldest change that is kept")
	flags.BoolVar(&noFollow, "no-follow", false, "exit after the changes so far")
	flags.BoolVar(&a.json, "json", false, "print each event as a line of JSON, with its cursor")
	cmd.MarkFlagsMutuallyExclusive("after", "all")
	return cmd
}

// printChanges prints those so far. Like followChanges, it gives the cursor that it got to, after an error too.
func (a *app) printChanges(ctx context.Context, conn connection, r tasks.ChangesRequest) (cursor string, err error) {
	for {
		page, err := conn.Changes(ctx, r)
		for i := 0; err == nil && i < len(page.Events); i++ {
			err = a.printEvent(page.Events[i])
		}
		if err != nil {
			return r.After, err
		}
		if r.After = page.Cursor; !page.More {
			return r.After, nil
		}
	}
}

func (a *app) followChanges(ctx context.Context, conn connection, r tasks.ChangesRequest) (cursor string, err error) {
	a.say("watching %s; Ctrl-C stops", r.CompanyID)
	cursor = r.After
	for event, err := range conn.Watch(ctx, r) {
		if err == nil {
			err = a.printEvent(event)
		}
		if err != nil {
			return cursor, err
		}
		cursor = event.Cursor
	}
	return cursor, nil
}

func (a *app) printEvent(e tasks.ChangeEvent) error {
	if a.json {
		return cmp.Or(a.printJSON(e), a.writeErr)
	}
	by := cmp.Or(e.CommandID, "the host")
	if e.UserID != "" {
		by += ", user " + e.UserID
	}
	if e.Session != "" {
		by += ", session " + e.Session
	}
	a.print(escapeControls(fmt.Sprintf("%s  %-8s  %s  (%s)", e.At.Local().Format(time.DateTime), e.Change, e.Path, by), "") + "\n")
	return a.writeErr
}
