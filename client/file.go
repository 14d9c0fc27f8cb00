package client

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"

	"github.com/dashback/sandbox/tasks"
)

// maxEditBytes bounds what EditFile holds in memory.
const maxEditBytes = 16 << 20

// ListFiles gives a page of a folder, by path, and a cursor unless that is the last page.
//
// Like every call on files, it gives a value or an error. Where a worker has refused the call, errors.As finds a
// *tasks.Error whose Code says why.
func (c *Client) ListFiles(ctx context.Context, request tasks.FileListRequest) (entries []tasks.FileEntry, nextCursor string, err error) {
	reply, err := orRefusal(c.read(ctx, prepare(tasks.TypeFileList, &request, request.CompanyID, &request.V, &request.ID)))
	if err != nil {
		return nil, "", err
	}
	return reply.Entries, reply.NextCursor, nil
}

// StatFile describes a file with its hash, a folder or a link.
func (c *Client) StatFile(ctx context.Context, request tasks.FileStatRequest) (*tasks.FileEntry, error) {
	reply, err := orRefusal(c.read(ctx, prepare(tasks.TypeFileStat, &request, request.CompanyID, &request.V, &request.ID)))
	if err != nil {
		return nil, err
	}
	return reply.Entry, nil
}

// ReadFile gives a file's content, or a range of it. Use OpenFile for one that may be large.
func (c *Client) ReadFile(ctx context.Context, request tasks.FileReadRequest) ([]byte, error) {
	content, _, err := c.OpenFile(ctx, request)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(content)
}

// OpenFile is ReadFile in pieces, which are fetched under ctx as they are needed. They are all of one version: if
// that is replaced meanwhile, reading fails with the code "changed". Nothing needs closing.
func (c *Client) OpenFile(ctx context.Context, request tasks.FileReadRequest) (io.Reader, *tasks.FileEntry, error) {
	d := &download{fetch: func(cursor string) (*tasks.Reply, error) {
		request.Cursor = cursor
		return orRefusal(c.read(ctx, prepare(tasks.TypeFileRead, &request, request.CompanyID, &request.V, &request.ID)))
	}}
	first, err := d.fetch(request.Cursor)
	if err != nil {
		return nil, nil, err
	}
	d.piece, d.cursor = first.Content, first.NextCursor
	return d, first.Entry, nil
}

type download struct {
	fetch  func(cursor string) (*tasks.Reply, error)
	piece  []byte
	cursor string
}

func (d *download) Read(p []byte) (int, error) {
	for len(d.piece) == 0 {
		if d.cursor == "" {
			return 0, io.EOF
		}
		reply, err := d.fetch(d.cursor)
		if err != nil {
			return 0, err
		}
		d.piece, d.cursor = reply.Content, reply.NextCursor
	}
	n := copy(p, d.piece)
	d.piece = d.piece[n:]
	return n, nil
}

// WriteFile makes or replaces a file with the request's Content, of any size. It is a command in the history, and
// waits as Run does. The reply is a completed one's, and its ID is what Undo takes.
func (c *Client) WriteFile(ctx context.Context, request tasks.FileWriteRequest, options ...WaitOption) (*tasks.Reply, error) {
	return c.WriteFileFrom(ctx, request, bytes.NewReader(request.Content), options...)
}

// WriteFileFrom is WriteFile with what a reader gives. If that fails, nothing is written. Content of over
// tasks.MaxPieceBytes is sent first, and the write only then takes its place in line.
func (c *Client) WriteFileFrom(ctx context.Context, request tasks.FileWriteRequest, content io.Reader, options ...WaitOption) (*tasks.Reply, error) {
	start, err := io.ReadAll(io.LimitReader(content, tasks.MaxPieceBytes+1))
	if err != nil {
		return nil, fmt.Errorf("read the content, so nothing was written: %w", err)
	}
	if len(start) > tasks.MaxPieceBytes {
		return c.writeInPieces(ctx, request, io.MultiReader(bytes.NewReader(start), content), options)
	}
	request.Content = start
	return c.change(ctx, prepare(tasks.TypeFileWrite, &request, request.CompanyID, &request.V, &request.ID), options)
}

// EditFile reads the file that the request names, of at most 16 MiB, and writes it back with newText in the one place
// that has oldText. The code is CodeNoMatch or CodeManyMatches otherwise, and CodeChanged if it was written in between.
// Its ID can't make it safe to repeat, since the second call reads what the first has left.
func (c *Client) EditFile(ctx context.Context, request tasks.FileWriteRequest, oldText, newText string, options ...WaitOption) (*tasks.Reply, error) {
	content, entry, err := c.OpenFile(ctx, tasks.FileReadRequest{
		CompanyID: request.CompanyID, UserID: request.UserID, Session: request.Session, Draft: request.Draft, Access: request.Access, Path: request.Path,
	})
	if err != nil {
		return nil, err
	}
	if err := checkSize("the file to edit", int(entry.Size), maxEditBytes); err != nil {
		return nil, err
	}
	before, err := io.ReadAll(content)
	if err != nil {
		return nil, err
	}
	at, hash := bytes.Index(before, []byte(oldText)), fmt.Sprintf("%x", sha256.Sum256(before))
	switch {
	case request.IfMatch != "" && request.IfMatch != hash:
		return nil, &tasks.Error{Code: tasks.CodeChanged, Message: fmt.Sprintf("%q no longer has the hash in if_match; read it again", entry.Path)}
	case at < 0:
		return nil, &tasks.Error{Code: tasks.CodeNoMatch, Message: fmt.Sprintf("the text to replace is not in %q", entry.Path)}
	case at != bytes.LastIndex(before, []byte(oldText)):
		return nil, &tasks.Error{Code: tasks.CodeManyMatches, Message: fmt.Sprintf("the text to replace is in %q more than once; give more of what is around it", entry.Path)}
	}
	request.Content, request.IfMatch = bytes.Replace(before, []byte(oldText), []byte(newText), 1), hash
	return c.WriteFile(ctx, request, options...)
}

// MoveFile gives a file, a link or a folder another path. It is like WriteFile otherwise.
func (c *Client) MoveFile(ctx context.Context, request tasks.FileMoveRequest, options ...WaitOption) (*tasks.Reply, error) {
	return c.change(ctx, prepare(tasks.TypeFileMove, &request, request.CompanyID, &request.V, &request.ID), options)
}

// RemoveFile removes a file, a link, or a folder with all that is in it. It is like WriteFile otherwise.
func (c *Client) RemoveFile(ctx context.Context, request tasks.FileRemoveRequest, options ...WaitOption) (*tasks.Reply, error) {
	return c.change(ctx, prepare(tasks.TypeFileRemove, &request, request.CompanyID, &request.V, &request.ID), options)
}

func (c *Client) change(ctx context.Context, out *outgoing, options []WaitOption) (*tasks.Reply, error) {
	reply, err := orRefusal(c.roundTrip(ctx, out, newCallbacks(options)))
	if refusal, ok := errors.AsType[*tasks.Error](err); ok && refusal.Code == string(tasks.StatusCancelled) && ctx.Err() != nil {
		err = out.ticket().wrap(fmt.Errorf("%w (%w)", refusal, ctx.Err()))
	}
	return reply, err
}

// orRefusal turns a reply that has an error into that error.
func orRefusal(reply *tasks.Reply, err error) (*tasks.Reply, error) {
	if err == nil && reply.Error != nil {
		return nil, Ticket{CompanyID: reply.CompanyID, ID: reply.ID, Hash: reply.Hash}.wrap(reply.Error)
	}
	return reply, err
}
