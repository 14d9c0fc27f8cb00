package queue

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/dashback/sandbox/internal/platform/backoff"
	"github.com/dashback/sandbox/tasks"
)

// Ending is a request that will not run, or not run again.
type Ending struct {
	// Task has no Body when the request is invalid or huge, or asynq's own tools deleted its task.
	Task tasks.Task
	// Error is nil for a request that was sent again. That ends only if it has an outcome already.
	Error    *tasks.Error
	Attempts int
	Waited   time.Duration
	// CutOff is as in Turn.
	CutOff bool
	// OutOfLine is set for a task that has no place in any line.
	OutOfLine bool
}

// ender answers cancelled, expired, rejected and given-up requests. It takes no slot, so they are answered
// promptly however busy the workers are.
func (q *Queue) ender(ctx context.Context, s Service) {
	var pause backoff.Pause
	for {
		select {
		case <-q.due:
		case <-ctx.Done():
			return
		}
		if err := q.endAllDue(ctx, s); err == nil {
			pause = backoff.Pause{}
		} else if pause.Wait(ctx) {
			q.cfg.Logger.Warn("could not end a request yet", "error", err)
		}
	}
}

func (q *Queue) endAllDue(ctx context.Context, s Service) error {
	for s.CanEnd() {
		answer, err := q.run(ctx, dueScript).StringSlice()
		if errors.Is(err, redis.Nil) {
			return nil
		}
		var d due
		if err == nil {
			err = json.Unmarshal([]byte(answer[0]), &d)
		}
		if err != nil {
			return err
		}
		e := Ending{Error: d.explain(), Attempts: d.Attempts, Waited: micros(d.Waited), CutOff: d.CutOff}
		e.Task, _ = tasks.Parse(d.Type, payloadOf([]byte(answer[1])), tasks.Limits{})
		e.Task.CompanyID, e.Task.ID, e.Task.Hash = d.Company, d.ID, d.Hash
		e.Task.Session = cmp.Or(e.Task.Session, d.Session)
		if err := s.End(ctx, e); err != nil {
			return err
		}
	}
	return nil
}

// due is what due.lua says of a request.
type due struct {
	Company, Session, ID, Type, Hash string
	Reason, Obstacle, Detail         string
	Attempts                         int
	Waited                           int64 `json:",string"`
	CutOff                           bool
}

func (d due) explain() *tasks.Error {
	reason, detail := d.Reason, d.Detail
	message := detail
	switch reason {
	case "":
		return nil
	case string(tasks.StatusCancelled):
		return Cancelled(detail).Reply()
	case string(tasks.StatusExpired):
		message = d.explainExpiry()
	case tasks.CodeWorkerLost:
		message = fmt.Sprintf("the request was given up after %s attempts that failed or lost their worker; "+
			"no changes were kept; check the workers' logs", detail)
	case tasks.CodeBacklogFull:
		message = "the company's backlog is at its limit of " + detail + "; send it again with a new id when earlier requests have finished"
	}
	return &tasks.Error{Code: reason, Message: message}
}

func (d due) explainExpiry() string {
	cause := map[string]string{
		"unready": "no worker was ready: " + d.Detail,
		"paused":  "an operator has paused the queue",
		"setback": "workers had to put the company's work off: " + d.Detail,
		"line":    "the company's other commands had not finished",
		"slot":    "no worker was free in time",
		"late":    "that time had passed by Redis's clock when it arrived",
	}[d.Obstacle]
	if d.Attempts > 0 {
		if d.Obstacle == "slot" {
			cause = "it lost its worker"
		}
		return "expires_at passed before the request could start again, because " + cause + "; no changes were kept; send it again with a new id"
	}
	return "the request waited past expires_at and did not run, because " + cause + "; send it again with a new id"
}

// payloadOf finds the payload in asynq's TaskMessage, whose Go type is private.
func payloadOf(message []byte) []byte {
	const payloadField = 2
	for len(message) > 0 {
		field, kind, n := protowire.ConsumeField(message)
		if n < 0 {
			break
		}
		if field == payloadField && kind == protowire.BytesType {
			payload, _ := protowire.ConsumeBytes(message[protowire.SizeTag(field):])
			return payload
		}
		message = message[n:]
	}
	return nil
}
